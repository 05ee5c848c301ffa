"""Canopy beside plain PyTorch: the same student, frames and saved labels, each on one thread."""

from statistics import mean

from live import ROOT, VISION
from report import Effort, Row
from support.retraining_runs import (
    STUDENT,
    Lesson,
    accuracy,
    adapt_frames,
    card,
    lesson,
    student_card,
    timed,
)


def plain_pytorch(night: Lesson, seed: int) -> tuple[float, float, float]:
    """Car AP, and the CPU seconds of the whole process and of its training loop."""
    program = [ROOT / "dev", "reference", "python", ROOT / "bench/peers/plain_pytorch.py"]
    classes = VISION / "models/coco_classes.txt"
    done, seconds = timed(*program, STUDENT, night.frames, night.labels, classes, night.out, seed)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return accuracy(card("peer", night.out, "fastestdet"))["car"], seconds, float(done.stdout.split()[-1])


def run(effort: Effort) -> list[Row]:
    before = accuracy(student_card())["car"]
    theirs, ours = [], []
    with lesson("yolox", adapt_frames("night")) as night:
        for seed in range(1 if effort.quick else 3):
            theirs.append(plain_pytorch(night, seed))
            _, seconds = night.retrain(seed)
            ours.append((accuracy(night.out)["car"], seconds))
    their_ap, their_seconds, loop = map(mean, zip(*theirs, strict=True))
    our_ap, our_seconds = map(mean, zip(*ours, strict=True))
    return [
        {
            "trainer": "plain PyTorch",
            "car AP gain": their_ap - before,
            "CPU s": their_seconds,
            "loop alone": loop,
        },
        {"trainer": "Canopy", "car AP gain": our_ap - before, "CPU s": our_seconds},
    ]
