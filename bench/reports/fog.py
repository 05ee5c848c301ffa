"""The GOSH paper's simulated benchmark, by the rules of its authors' code."""

from report import Effort, Row
from support.fog_runs import OURS, table

ABLATIONS = ["default-pinned", "gosh-frozen", "gobi-paper-target", "gosh-paper-target"]


def run(effort: Effort) -> list[Row]:
    return table("published", effort, ABLATIONS, OURS)
