"""What each part of the evolution adds, on generated streams of stills that turn from day to night.

The triggers, samples and retrainings are real. The timeline is computed from them: the old model serves
until the first request after the change has been sent, labelled, trained on and answered.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any

from report import Effort, Row
from support.drift_runs import experiments
from support.retraining_runs import (
    MODEL,
    STUDENT,
    accuracy,
    adapt_frames,
    lesson,
    student_card,
    teacher_card,
    timed,
)

RATE = 10  # frames a second
HORIZON = 2400 / RATE
# Bytes a second, up and down, as AdaEvo measured them.
EDGE = (11.25e6, 10.61e6)
CLOUD = (0.85e6, 0.67e6)


@dataclass(frozen=True)
class Variant:
    name: str
    trigger: str = "Canopy"
    options: tuple[str, ...] = ()
    link: tuple[float, float] = EDGE


VARIANTS = [
    Variant("the defaults, which freeze nothing"),
    Variant("trigger A5", "A5"),
    Variant("trigger A6", "A6"),
    Variant("trigger A7", "A7"),
    Variant("fixed sampling", "fixed sampling"),
    Variant("the first stage frozen", options=("--freeze", "15")),
    Variant("the paper's freezing", options=("--compression-aware",)),
    Variant("no filtering", options=("--min-score", "0.05")),
    Variant("the paper's filter", options=("--min-score", "0.5")),
    Variant("cloud-speed link", link=CLOUD),
]


@dataclass(frozen=True)
class Attempt:
    car: float | None  # None if the model did not go live
    seconds: float


@cache
def attempt(frames: tuple[Path, ...], options: tuple[str, ...], seed: int) -> Attempt:
    with lesson("yolox", frames) as sample:
        report, seconds = sample.retrain(seed, *options)
        return Attempt(accuracy(sample.out)["car"] if report["verdict"] == "better" else None, seconds)


def run(effort: Effort) -> list[Row]:
    seeds = 1 if effort.quick else 3
    lines: list[Any] = [
        line for line in experiments({"samples": seeds, "rivals": 20}) if line["drift"] == "sudden"
    ]
    before = accuracy(student_card())["car"]
    some = adapt_frames("night")[:60]
    labelling = timed(MODEL, "detect", teacher_card("yolox"), *some)[1] / len(some)

    rows: list[Row] = [{"variant": "no evolution", "AP after": before, "mean AP": before}]
    for variant in VARIANTS:
        *samples, figures = (line for line in lines if line["variant"] == variant.trigger)
        attempts = [
            attempt(tuple(map(Path, sample["files"])), variant.options, sample["seed"]) for sample in samples
        ]
        transfer = figures["MB"] * 1e6 / variant.link[0] + STUDENT.stat().st_size / variant.link[1]
        work = mean(one.seconds for one in attempts) + labelling * figures["frames"]
        wait = figures["ready"] / RATE
        after = mean(before if one.car is None else one.car for one in attempts)
        rows.append(
            {
                "variant": variant.name,
                "frames": figures["frames"],
                "went live": f"{sum(one.car is not None for one in attempts)} of {seeds}",
                "request s": wait,
                "transfer s": transfer,
                "work CPU s": work,
                "AP after": after,
                "mean AP": after - (after - before) * min(1, (wait + transfer + work) / HORIZON),
                "needless": figures["needless_night"],
            }
        )
    return rows
