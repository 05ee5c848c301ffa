"""Runs bench-fog for the fog reports, and sums its runs up. docs/fog-benchmark.md has the method."""

import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from live import ROOT
from report import Effort, Row

TRACES = Path(os.environ.get("CANOPY_BITBRAINS", ROOT.parent / "shared/data/bitbrains"))
OURS = ["random", "default", "default-sleep"]
WITH_SPREAD = ("energy_kj", "response_s", "objective")
Run = dict[str, Any]


def play(study: str, policies: list[str], effort: Effort) -> dict[str, list[Run]]:
    """Each policy's lines, or nothing if the traces are absent."""
    if not TRACES.is_dir():
        print(f"skipped: no Bitbrains traces in {TRACES}; set CANOPY_BITBRAINS", file=sys.stderr)
        return {}
    seeds_and_epochs = (3, 1, 4) if effort.quick else (30, 5, 30)
    command = [ROOT / "build/bench/fog/bench-fog", TRACES, study, *seeds_and_epochs, *policies]
    runs = defaultdict(list)
    for line in subprocess.check_output(list(map(str, command))).splitlines():
        run = json.loads(line)
        runs[run.pop("policy")].append(run)
    return runs


def service_level(runs: list[Run]) -> int:
    """The 95th percentile of the tasks' spans. As in the authors' scripts, an unfinished task's is 0."""
    spans: list[int] = sorted(span for run in runs for span in run["spans"] + [0] * run["unfinished"])
    return spans[int(0.95 * len(spans))]


def summary(policy: str, runs: list[Run], longest_span: int) -> Row:
    row: Row = {"policy": policy, "seeds": len(runs)}
    for run in runs:
        spans = run.pop("spans")
        del run["unfinished"]
        run["sla_violations"] = sum(span > longest_span for span in spans) / len(spans)
    for key in runs[0]:
        figures = [run[key] for run in runs]
        row[key] = statistics.fmean(figures)
        if key in WITH_SPREAD:
            row[f"{key}_sd"] = statistics.pstdev(figures) if len(runs) == 1 else statistics.stdev(figures)
    return row


def table(study: str, effort: Effort, more: list[str], settled: list[str]) -> list[Row]:
    """A row for each policy, then one for each of `settled` without the benchmark's quirks."""
    families = ["gobi", "gosh"] if effort.quick else ["gobi", "hgobi", "sgobi", "gosh"]
    learned = [family + star for family in families for star in ("", "-star")]
    runs = play(study, OURS + learned + ([] if effort.quick else more), effort)
    if not runs:
        return []
    if settled:
        runs |= {f"{policy}-settled": lines for policy, lines in play("settled", settled, effort).items()}
    longest_span = service_level(runs["gobi-star"])
    return [summary(policy, lines, longest_span) for policy, lines in runs.items()]
