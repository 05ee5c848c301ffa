"""How often sudden, incremental and gradual drift are told apart."""

from report import Effort, Row
from support.drift_runs import experiments


def run(effort: Effort) -> list[Row]:
    return experiments({"types": 2 if effort.quick else 20})
