"""How soon the drift trigger fires, and how rarely it fires for nothing."""

from report import Effort, Row
from support.drift_runs import experiments


def run(effort: Effort) -> list[Row]:
    return experiments({"delays": 10 if effort.quick else 100, "false": 1 if effort.quick else 10})
