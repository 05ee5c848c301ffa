"""Real retrainings on the night frames of BDD100K, for the benchmarks of the profiler and of the pool."""

import json
import random
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from live import ROOT, VISION

PROFILER = ROOT / "build/bench/evolution/bench-profiler"
Task = dict[str, Any]


def fastestdet(size: str = "352x352") -> Task:
    return {"file": str(VISION / "models/fastestdet_352.onnx"), "head": "fastestdet", "size": size}


def yolox(size: str) -> Task:
    return {"file": str(VISION / "models/yolox_nano_416.onnx"), "head": "yolox", "size": size}


@cache
def night_frames() -> list[str]:
    folder = VISION / "bdd100k/night"
    images = json.loads((folder / "annotations.json").read_text())["images"]
    return sorted(
        str(folder / "images" / Path(each["file_name"]).name) for each in images if each["split"] == "adapt"
    )


def ask_profiler(mode: str, *documents: object) -> list[Task]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.json") for index in range(len(documents))]
        for file, document in zip(files, documents, strict=True):
            file.write_text(json.dumps(document))
        lines = subprocess.check_output([PROFILER, mode, *files]).splitlines()
    return [json.loads(line) for line in lines]


def train(task: Task, seed: int) -> Task:
    """The task with what it took, in a process of its own."""
    images = random.Random(seed).sample(night_frames(), task["frames"])
    return task | ask_profiler("train", task | {"images": images})[0]


def predict(fitted: Sequence[Task], tested: Sequence[Task]) -> list[Task]:
    return ask_profiler("predict", fitted, tested)
