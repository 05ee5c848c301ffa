"""A JPEG to its boxes through Canopy, by direct calls, and in a Python loop: in turns, all on one core."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice, permutations
from pathlib import Path
from statistics import median

from live import CANOPY, ROOT, VISION, Json
from PIL import Image
from report import Effort, Row, Target
from subjects import BENCH, canopy_tree
from support.retrainings import fastestdet, yolox
from support.wheels import wheels_folder

DRIVER = ROOT / "build/bench/bench-frame"
STILLS = 6
PATHS = {"submit": "A client's run", "stream": "A stream"}
SLOT = 2.5  # for each subject's frame, in times of the direct calls
LEAST_AGREEMENT = 0.8


@contextmanager
def on_one_core() -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(allowed)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Talker:
    """A program that speaks in lines of JSON, until the stack ends."""

    def __init__(self, stack: ExitStack, *command: object) -> None:
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        stack.enter_context(self.process)
        stack.callback(self.process.terminate)

    def hear(self) -> Json:
        line = self.process.stdout.readline() if self.process.stdout else None
        if not line:
            raise SystemExit(f"{self.process.args!r} failed")
        heard: Json = json.loads(line)
        return heard

    def detect(self, file: Path) -> Json:
        if self.process.stdin:
            os.write(self.process.stdin.fileno(), bytes(file) + b"\n")
        return self.hear()


def python_loop() -> list[object]:
    # `./dev reference` empties PYTHONPATH.
    query = "import sys; print(sys.executable, end='')"
    python = subprocess.check_output([ROOT / "dev", "reference", "python", "-c", query], text=True)
    opencv = wheels_folder("opencv-python-headless==5.0.*")
    return ["env", f"PYTHONPATH={opencv}", python, BENCH / "peers/onnxruntime_loop.py"]


def play(card: Path, folder: Path, frames: int) -> dict[str, list[Json]]:
    """Each subject's answers. After each frame of the stream, the others take the same file in turn.

    They are evenly spaced, so that each starts on a core that has been idle.
    """
    files = sorted(folder.iterdir())
    with ExitStack() as stack:
        loop = python_loop()
        stack.enter_context(on_one_core())
        subjects = {
            "direct": Talker(stack, DRIVER, "direct", card),
            "python": Talker(stack, *loop, card, VISION / "models/coco_classes.txt"),
        }
        subjects["python"].detect(files[0])
        slot = SLOT * median(subjects["direct"].detect(file)["seconds"] for file in files)
        rate = 1 / (4 * slot)
        stream = {"name": "s", "source": str(folder), "student": str(card), "rate": rate, "deadline": "10s"}
        stack.enter_context(canopy_tree(second_node=False, streams=[stream]))
        subjects["submit"] = Talker(stack, DRIVER, "submit", card)
        subjects["submit"].detect(files[0])
        watch = Talker(stack, CANOPY, "watch", "--node", "near", "--json")
        answers: dict[str, list[Json]] = {name: [] for name in (*subjects, "stream")}
        for order in islice(cycle(permutations(subjects)), STILLS + frames):
            frame = watch.hear()
            if frame["outcome"] != "ok":
                raise SystemExit(f"a frame of the stream is {frame['outcome']}: {frame['reason']}")
            answers["stream"].append({"seconds": frame["latency_s"], "found": frame["outputs"]["detect"]})
            for place, name in enumerate(order, 1):
                time.sleep(max(0, frame["captured"] + place * slot - time.time()))
                answers[name].append(subjects[name].detect(files[frame["frame"] % STILLS]))
    return {name: each[STILLS:] for name, each in answers.items()}


def overlap(first: Sequence[float], second: Sequence[float]) -> float:
    across, down = (
        max(0, min(first[i] + first[i + 2], second[i] + second[i + 2]) - max(first[i], second[i]))
        for i in (0, 1)
    )
    return across * down / (first[2] * first[3] + second[2] * second[3] - across * down)


def twins(ours: list[Json], theirs: list[Json], least: float) -> list[bool]:
    """Whether each box of either side is on the other too, with the `least` overlap."""
    return [
        any(
            box["label"] == other["label"] and overlap(box["xywh"], other["xywh"]) > least for other in others
        )
        for pair in zip(ours, theirs, strict=True)
        for boxes, others in permutations(answer["found"]["boxes"] for answer in pair)
        for box in boxes
    ]


def compare(setting: Row, answers: dict[str, list[Json]]) -> list[Row]:
    def milliseconds(name: str) -> float:
        return 1e3 * median(float(answer["seconds"]) for answer in answers[name])

    def ratio(name: str, other: str) -> float:
        pairs = zip(answers[name], answers[other], strict=True)
        return median(float(ours["seconds"] / theirs["seconds"]) for ours, theirs in pairs)

    if not all(all(twins(answers[name], answers["direct"], 0.99)) for name in PATHS):
        raise SystemExit(f"{setting}: Canopy's boxes are not those of the direct calls")
    # The decoders and the resizing differ in their rounding.
    same = twins(answers["direct"][:STILLS], answers["python"][:STILLS], 0.9)
    if not same or sum(same) < LEAST_AGREEMENT * len(same):
        raise SystemExit(f"{setting}: only {sum(same)} of {len(same)} boxes are found in both C++ and Python")
    return [
        {
            **setting,
            "Path": title,
            "Canopy, ms": milliseconds(name),
            "Direct, ms": milliseconds("direct"),
            "Python, ms": milliseconds("python"),
            "Over direct": f"{ratio(name, 'direct'):.3f}",
            "Target": Target(most=1.05).verdict(ratio(name, "direct")),
            "Over Python": f"{ratio(name, 'python'):.3f}",
            "Its target": Target(most=1).verdict(ratio(name, "python")),
            "Boxes that Python shares": f"{sum(same)} of {len(same)}",
        }
        for name, title in PATHS.items()
    ]


def write_stills(folder: Path) -> dict[str, Path]:
    """Folders by the size of their frames: the data set's own files, and the same enlarged."""
    sizes = {size: folder / size for size in ("640x360", "1920x1080")}
    small, large = sizes.values()
    small.mkdir()
    large.mkdir()
    for index, still in enumerate(sorted((VISION / "bdd100k/day/images").iterdir())[:STILLS]):
        (small / f"{index}.jpg").symlink_to(still)
        Image.open(still).resize((1920, 1080), Image.Resampling.BICUBIC).save(
            large / f"{index}.jpg", quality=85
        )
    return sizes


def run(effort: Effort) -> list[Row]:
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as name:
        card, sizes = Path(name, "card.json"), write_stills(Path(name))
        for title, model in {"FastestDet": fastestdet(), "YOLOX-Nano": yolox("416x416")}.items():
            card.write_text(json.dumps(model))
            for size, folder in sizes.items():
                rows += compare(
                    {"Model": title, "Frame": size}, play(card, folder, 12 if effort.quick else 96)
                )
    return rows
