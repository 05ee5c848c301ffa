"""The systems that the benchmarks compare. Each measurement starts its system afresh, on loopback."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from live import CANOPY, ROOT, live_tree

BENCH = ROOT / "bench"
DRIVER = ROOT / "build/bench/bench-driver"
IDLE_WORKLOADS = ("memory", "idle-cpu")
IDLE_SECONDS = 5


def figure_from(*command: object) -> float:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, timeout=600, check=True)
    return float(done.stdout.splitlines()[-1])


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def cpu_seconds(pid: int) -> float:
    threads = [folder / "schedstat" for folder in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def idle_cost(workload: str, pids: list[int]) -> float:
    """Of the process that takes most: bytes of `memory`, or for `idle-cpu` its share of a core."""
    time.sleep(2)
    if workload == "memory":
        return max(map(resident_bytes, pids))
    before = {pid: cpu_seconds(pid) for pid in pids}
    time.sleep(IDLE_SECONDS)
    return max(cpu_seconds(pid) - before[pid] for pid in pids) / IDLE_SECONDS


@contextmanager
def canopy_tree(second_node: bool, **keys: object) -> Iterator[None]:
    nodes = [{"name": "far"}, {"name": "near", "parent": "far"}] if second_node else [{"name": "near"}]
    with live_tree([{**node, **keys} for node in nodes]) as tree:
        os.environ["CANOPY_HOME"] = str(tree.home)
        yield


def measure_canopy(mode: str, workload: str, *numbers: int) -> float:
    started = time.monotonic()
    with canopy_tree(second_node=workload in ("second-node", "megabyte", *IDLE_WORKLOADS)):
        if workload not in ("start", *IDLE_WORKLOADS):
            return figure_from(DRIVER, mode, workload, *numbers)
        figure_from(DRIVER, mode, "first")
        if workload == "start":
            return time.monotonic() - started
        status = json.loads(subprocess.check_output([CANOPY, "status", "--node", "far", "--json"]))
        return idle_cost(workload, [node["pid"] for node in status["nodes"]])


def measure(subject: str, workload: str, *numbers: int) -> float:
    if subject == "dask":
        return figure_from("env", "-C", BENCH, sys.executable, "-m", "peers.dask_driver", workload, *numbers)
    if subject == "python":
        driver = BENCH / "python_driver.py"
        with canopy_tree(second_node=workload in ("second-node", "megabyte"), python=str(driver)):
            return figure_from(sys.executable, driver, workload, *numbers)
    if subject == "zeromq":
        return figure_from(DRIVER, subject, workload, *numbers)
    return measure_canopy(subject, workload, *numbers)
