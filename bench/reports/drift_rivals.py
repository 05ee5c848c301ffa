"""The drift trigger and its samplers beside AdaEvo's baselines."""

from report import Effort, Row
from support.drift_runs import experiments


def run(effort: Effort) -> list[Row]:
    return experiments({"rivals": 2 if effort.quick else 20})
