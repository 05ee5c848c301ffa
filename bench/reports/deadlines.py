"""Whether admitted frames are on time: under overload, and beside a retraining."""

import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from live import VISION, Tree, live_tree
from report import Effort, Row

CPUS = sorted(os.sched_getaffinity(0))[:2]
FRAME = {"deadline": "100ms", "tasks": [{"id": name, "kind": "spin", "time": "1ms"} for name in "abc"]}
RETRAINING = {
    "tasks": [
        {
            "id": "sample",
            "kind": "sample_frames",
            "params": {"source": str(VISION / "clips/car-detection.mp4")},
        },
        {
            "id": "retrain",
            "kind": "retrain",
            "after": "sample",
            "params": {
                "student": {"file": str(VISION / "models/fastestdet_352.onnx"), "head": "fastestdet"},
                "teacher": {"file": str(VISION / "models/yolox_nano_416.onnx"), "head": "yolox"},
                "epochs": 1000,
                "min_score": 0.1,
            },
        },
    ]
}


def busy_and_stolen_seconds() -> tuple[float, float]:
    user, nice, system, *_, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system) / 100, stolen / 100


@contextmanager
def retraining(tree: Tree) -> Iterator[None]:
    training = tree.submit(RETRAINING, "node")
    try:
        time.sleep(6)  # by which time it has its labels
        yield
        if training.process.poll() is not None:
            raise RuntimeError(f"the retraining ended early: {training.runs()}")
    finally:
        training.process.send_signal(signal.SIGINT)
        training.process.wait()


def serve(sensors: int, retrains: bool, seconds: int) -> tuple[Counter[str], float, float]:
    """The outcomes, and how many cores were busy, and were taken by other virtual machines."""
    with live_tree([{"name": "node", "cpus": CPUS}]) as tree, retraining(tree) if retrains else nullcontext():
        before = busy_and_stolen_seconds()
        runs = tree.submit(FRAME, "node", sensors * 10 * seconds, sensors * 10).runs()
        busy, stolen = (
            (now - then) / seconds for now, then in zip(busy_and_stolen_seconds(), before, strict=True)
        )
        return Counter(run["outcome"] for run in runs), busy, stolen


def run(effort: Effort) -> list[Row]:
    cases = [(100, False), (100, True), (54, True), (30, True)]
    if not VISION.exists():
        print(f"retraining is left out: it needs {VISION}", file=sys.stderr)
        cases = cases[:1]
    rounds = [
        [serve(*case, effort.sensor_seconds) for case in cases] for _ in range(1 if effort.quick else 2)
    ]
    rows: list[Row] = []
    for (sensors, retrains), results in zip(cases, zip(*rounds, strict=True), strict=True):
        outcomes = sum((counts for counts, _, _ in results), Counter[str]())
        rows.append(
            {
                "sensors": sensors,
                "beside": "a retraining" if retrains else "nothing",
                "frames": outcomes.total(),
                "on_time": outcomes["ok"] / outcomes.total(),
                "late": outcomes["late"],
                "on_time_of_admitted": outcomes["ok"] / (outcomes.total() - outcomes["refused"]),
                "busy_cores": sum(busy for _, busy, _ in results) / len(results),
                "stolen_cores": sum(stolen for _, _, stolen in results) / len(results),
            }
        )
    return rows
