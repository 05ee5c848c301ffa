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


def figure_from(*command: object) -> float:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, timeout=600, check=True)
    return float(done.stdout)


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@contextmanager
def canopy_tree(second_node: bool, **keys: object) -> Iterator[None]:
    nodes = [{"name": "far"}, {"name": "near", "parent": "far"}] if second_node else [{"name": "near"}]
    with live_tree([{**node, **keys} for node in nodes]) as tree:
        os.environ["CANOPY_HOME"] = str(tree.home)
        yield


def measure_canopy(mode: str, workload: str, *numbers: int) -> float:
    started = time.monotonic()
    with canopy_tree(second_node=workload in ("second-node", "megabyte", "memory")):
        if workload not in ("start", "memory"):
            return figure_from(DRIVER, mode, workload, *numbers)
        figure_from(DRIVER, mode, "first")
        if workload == "start":
            return time.monotonic() - started
        time.sleep(2)
        status = json.loads(subprocess.check_output([CANOPY, "status", "--node", "far", "--json"]))
        return max(resident_bytes(node["pid"]) for node in status["nodes"])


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
