"""The systems that the benchmarks compare. Each measurement starts its system afresh, on loopback."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CANOPY = BENCH.parent / "build/bin/canopy"
DRIVER = BENCH.parent / "build/bench/bench-driver"


def figure_from(*command: object) -> float:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, timeout=600, check=True)
    return float(done.stdout)


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@contextmanager
def canopy_tree(second_node: bool) -> Iterator[None]:
    nodes = [{"name": "far"}, {"name": "near", "parent": "far"}] if second_node else [{"name": "near"}]
    with tempfile.TemporaryDirectory() as home:
        os.environ["CANOPY_HOME"] = home
        topology, log = Path(home, "topology.json"), Path(home, "log")
        topology.write_text(json.dumps({"nodes": nodes}))
        with (
            log.open("w") as errors,
            subprocess.Popen([CANOPY, "up", topology], stdout=subprocess.PIPE, stderr=errors) as up,
        ):
            try:
                if up.stdout is None or up.stdout.readline() != b"ready\n":
                    raise RuntimeError(log.read_text())
                yield
            finally:
                up.terminate()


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
        return figure_from(sys.executable, BENCH / "dask_driver.py", workload, *numbers)
    if subject == "zeromq":
        return figure_from(DRIVER, subject, workload, *numbers)
    return measure_canopy(subject, workload, *numbers)
