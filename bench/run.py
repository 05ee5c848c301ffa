"""Runs the benchmarks, with the subjects interleaved. docs/performance.md has the method."""

import argparse
import importlib
import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from report import Effort, Row, Target, print_rows, print_table, rounded
from subjects import measure

SUBJECTS = {
    "canopy": "Canopy",
    "background": "Canopy, no deadline",
    "python": "Canopy, Python",
    "dask": "Dask",
    "zeromq": "Bare ZeroMQ",
}
EVERY_SUBJECT = tuple(SUBJECTS)
POSSIBLE_SENSORS = len(os.sched_getaffinity(0)) * 100 // 3
Figures = dict[str, float]


@dataclass(frozen=True)
class Benchmark:
    title: str
    run: Callable[[Effort], Figures]
    scale: float
    unit: str


def medians(workload: str, subjects: tuple[str, ...] = EVERY_SUBJECT) -> Callable[[Effort], Figures]:
    def run(effort: Effort) -> Figures:
        rounds = [{subject: measure(subject, workload) for subject in subjects} for _ in range(effort.rounds)]
        return {subject: statistics.median(figures[subject] for figures in rounds) for subject in subjects}

    return run


def most_sensors(subject: str, effort: Effort) -> int:
    def serves(sensors: int, seconds: int) -> bool:
        share = measure(subject, "sensors", sensors, seconds)
        print(f"  {subject}: {share:.1%} on time with {sensors} sensors for {seconds} s", file=sys.stderr)
        return share >= 0.99

    def serves_in_most_rounds(sensors: int) -> bool:
        verdicts: list[bool] = []
        while max(verdicts.count(True), verdicts.count(False)) <= effort.rounds // 2:
            verdicts.append(serves(sensors, effort.sensor_seconds))
        return verdicts[-1]

    # Short runs find the edge, and only full ones count.
    served, too_many = 0, POSSIBLE_SENSORS + 1
    while too_many - served > 1:
        middle = (served + too_many) // 2
        served, too_many = (middle, too_many) if serves(middle, 3) else (served, middle)
    while served > 0 and not serves_in_most_rounds(served):
        served -= 1
    return served


def sensors(effort: Effort) -> Figures:
    return {subject: most_sensors(subject, effort) for subject in ("canopy", "python", "dask", "zeromq")}


def overload(effort: Effort) -> Figures:
    return {
        subject: measure(subject, "sensors", 100, effort.sensor_seconds)
        for subject in ("canopy", "python", "dask", "zeromq")
    }


BENCHMARKS = {
    "round-trip": Benchmark("Empty task, submit to result", medians("round-trip"), 1e6, " us"),
    "round-trip-p99": Benchmark(
        "Its 99th percentile", medians("round-trip-p99", ("canopy", "zeromq")), 1e6, " us"
    ),
    "second-node": Benchmark("The same on a second node", medians("second-node"), 1e6, " us"),
    "independent": Benchmark("10,000 independent empty tasks", medians("independent"), 1, "/s"),
    "chain": Benchmark("Chain of 1,000", medians("chain"), 1e3, " ms"),
    "megabyte": Benchmark("1 MB to a second node and back", medians("megabyte"), 1e3, " ms"),
    "memory": Benchmark("Idle memory of a node (RSS)", medians("memory", ("canopy", "dask")), 1e-6, " MB"),
    "idle-cpu": Benchmark("Its share of a core", medians("idle-cpu", ("canopy", "dask")), 100, "%"),
    "start": Benchmark("Start to first result", medians("start", ("canopy", "dask")), 1e3, " ms"),
    "sensors": Benchmark("Sensors served", sensors, 1, ""),
    "overload": Benchmark("Frames on time with 100 sensors", overload, 100, "%"),
}


@dataclass(frozen=True)
class Goal:
    """Canopy's figure in a benchmark, divided by a unit or by a subject's figure in a benchmark."""

    title: str
    benchmark: str
    divisor: float | tuple[str, str]
    target: Target


GOALS = [
    Goal("Round trip, over bare ZeroMQ's", "round-trip", ("round-trip", "zeromq"), Target(most=1.5)),
    Goal("With one more hop, over the same", "second-node", ("round-trip", "zeromq"), Target(most=3)),
    Goal("99th percentile, over the median", "round-trip-p99", ("round-trip", "canopy"), Target(most=3)),
    Goal("Empty tasks a second", "independent", 1, Target(least=200_000)),
    Goal("1 MB and back, over Dask's time", "megabyte", ("megabyte", "dask"), Target(most=0.5)),
    Goal("Idle memory, MB", "memory", 1e6, Target(most=15)),
    Goal("Idle share of a core, %", "idle-cpu", 0.01, Target(most=0.5)),
    Goal("Start to first result, ms", "start", 1e-3, Target(most=100)),
    Goal("Sensors, of those possible", "sensors", POSSIBLE_SENSORS, Target(least=60 / 66)),
]
REPORTS = sorted(module.stem for module in Path(__file__).with_name("reports").glob("*.py"))


def cell(benchmark: Benchmark, figure: float | None) -> str:
    return "" if figure is None else rounded(figure * benchmark.scale) + benchmark.unit


def judge(results: dict[str, Figures]) -> list[Row]:
    """The goals whose benchmarks have run."""
    rows: list[Row] = []
    for goal in GOALS:
        by = goal.divisor
        divisor = results.get(by[0], {}).get(by[1]) if isinstance(by, tuple) else by
        if goal.benchmark in results and divisor:
            figure = results[goal.benchmark]["canopy"] / divisor
            rows.append({"Canopy's": goal.title, "Measured": figure, "Target": goal.target.verdict(figure)})
    return rows


def show(name: str, rows: list[Row], as_json: bool) -> None:
    if as_json:
        for row in rows:
            print(json.dumps({"name": name, **row}), flush=True)
    elif rows:
        print_rows(rows)


def compare_with_peers(names: list[str], effort: Effort, as_json: bool) -> None:
    results, rows = {}, []
    for name in names:
        print(f"{name}...", file=sys.stderr)
        benchmark = BENCHMARKS[name]
        figures = results[name] = benchmark.run(effort)
        rows.append([benchmark.title, *(cell(benchmark, figures.get(subject)) for subject in SUBJECTS)])
        if as_json:
            print(json.dumps({"name": name, **figures}), flush=True)
    if rows and not as_json:
        print_table(["", *SUBJECTS.values()], rows)
    show("targets", judge(results), as_json)


def report(name: str, effort: Effort, as_json: bool) -> None:
    print(f"{name}...", file=sys.stderr)
    show(name, importlib.import_module(f"reports.{name}").run(effort), as_json)


def main() -> None:
    known = [*BENCHMARKS, *REPORTS]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; default: all")
    parser.add_argument("--quick", action="store_true", help="one short round")
    parser.add_argument("--json", action="store_true", help="a line for each row, in seconds and bytes")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    effort = Effort(1, 3) if arguments.quick else Effort(3, 20)
    names = arguments.names or known
    compare_with_peers([name for name in names if name in BENCHMARKS], effort, arguments.json)
    for name in names:
        if name in REPORTS:
            report(name, effort, arguments.json)


if __name__ == "__main__":
    main()
