"""The CPU time and the bytes that drift detection adds to a frame."""

from report import Effort, Row
from support.drift_runs import experiments


def run(effort: Effort) -> list[Row]:
    return experiments({"cost": 1})
