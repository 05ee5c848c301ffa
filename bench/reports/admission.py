"""One admission among 100 tasks on 64 modelled PUs, timed in the core alone."""

import statistics
import subprocess

from live import ROOT
from report import Effort, Row, Target

CASES = {
    "Equal deadlines": [],
    "Deadlines from 0.2 to 1 s": ["mixed"],
    "The same, and all share a saturated memory": ["mixed", "sharing"],
}


def measure(title: str, rounds: int) -> Row:
    command = [str(ROOT / "build/bench/bench-admission"), *CASES[title]]
    played = [map(float, subprocess.check_output(command, timeout=600).split()) for _ in range(rounds)]
    median, tail = (1e6 * statistics.median(figures) for figures in zip(*played, strict=True))
    return {
        "Tasks": title,
        "Median, us": median,
        "99th percentile, us": tail,
        "Target": Target(most=20).verdict(tail),
    }


def run(effort: Effort) -> list[Row]:
    return [measure(title, effort.rounds) for title in CASES]
