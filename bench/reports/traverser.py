"""The Traverser beside SimGrid, on the same generated graphs."""

import math
import os
import statistics
import subprocess
from pathlib import Path

from live import ROOT
from report import Effort, Row, Target
from system_peers import peer_driver


def seconds_and_makespan(program: Path, tasks: int) -> tuple[float, float]:
    # Otherwise SimGrid's symbols would be bound while it is timed.
    environment = os.environ | {"LD_BIND_NOW": "1"}
    seconds, makespan = subprocess.check_output([program, str(tasks)], env=environment, timeout=600).split()
    return float(seconds), float(makespan)


def compare(tasks: int, rounds: int) -> Row:
    programs = (ROOT / "build/bench/bench-traverser", peer_driver("simgrid"))
    played = [[seconds_and_makespan(program, tasks) for program in programs] for _ in range(rounds)]
    ours, theirs = (statistics.median(each[side][0] for each in played) for side in (0, 1))
    makespan, their_makespan = (figures[1] for figures in played[0])
    if not math.isclose(makespan, their_makespan, rel_tol=0.01):
        raise RuntimeError(f"the makespans of {tasks} tasks differ: {makespan} and {their_makespan}")
    return {
        "Tasks": f"{tasks:,}",
        "Traverser, ms": 1e3 * ours,
        "A task, us": 1e6 * ours / tasks,
        "SimGrid, ms": 1e3 * theirs,
        "Ratio": theirs / ours,
        "Target": Target(least=10).verdict(theirs / ours),
        "Makespan, s": f"{makespan:.6f}",
        "SimGrid's, s": f"{their_makespan:.6f}",
    }


def run(effort: Effort) -> list[Row]:
    # A short run is the more easily disturbed, so it is repeated more.
    repeats = {1_000: 15, 10_000: 5} | ({} if effort.quick else {100_000: 1})
    return [compare(tasks, times * effort.rounds) for tasks, times in repeats.items()]
