"""A node embedded in its program, beside StarPU's dmda scheduler at its best number of workers."""

import os
import statistics
import tempfile

from report import Effort, Row, Target
from subjects import DRIVER, figure_from
from system_peers import peer_driver

# A title, a scale, and whether more is better.
WORKLOADS = {
    "round-trip": ("Submit and wait, us", 1e6, False),
    "independent": ("Independent tasks a second, each its own run", 1, True),
    "one-run": ("The same, as one graph", 1, True),
    "chain": ("Chain of 1,000, ms", 1e3, False),
}


def compare(workload: str, rounds: int, home: str) -> Row:
    title, scale, more_is_better = WORKLOADS[workload]
    starpu = ["env", f"STARPU_HOME={home}", "STARPU_SCHED=dmda", "STARPU_SILENT=1", "STARPU_NOPENCL=0"]
    counts = range(1, min(8, len(os.sched_getaffinity(0))) + 1)
    commands = [[DRIVER, "embedded"], *([*starpu, f"STARPU_NCPU={n}", peer_driver("starpu")] for n in counts)]
    played = [[figure_from(*command, workload) for command in commands] for _ in range(rounds)]
    ours, *theirs = (scale * statistics.median(figures) for figures in zip(*played, strict=True))
    best = max(theirs) if more_is_better else min(theirs)
    ratio = ours / best if more_is_better else best / ours

    return {
        "Work": title,
        "Canopy": ours,
        "StarPU": best,
        "Its workers": theirs.index(best) + 1,
        "Canopy's speed over StarPU's": ratio,
        "Target": Target(least=2).verdict(ratio),
    }


def run(effort: Effort) -> list[Row]:
    with tempfile.TemporaryDirectory() as home:
        return [compare(workload, 3 * effort.rounds, home) for workload in WORKLOADS]
