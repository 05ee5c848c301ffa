"""How well each kind of confidence tracks a box's overlap with the true one."""

from report import Effort, Row
from support.drift_runs import experiments


def run(effort: Effort) -> list[Row]:
    return experiments({"confidence": 1})
