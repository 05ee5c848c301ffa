"""How well GOSH's surrogate is calibrated, and how it recovers when the workload changes."""

from statistics import fmean

from report import Effort, Row
from support.fog_runs import play


def run(effort: Effort) -> list[Row]:
    rows: list[Row] = []
    for policy, lines in play("recovery", ["gosh", "gosh-frozen"], effort).items():
        for phase in dict.fromkeys(line["phase"] for line in lines):
            steps = [line for line in lines if line["phase"] == phase]
            rows.append(
                {
                    "policy": policy,
                    "phase": phase,
                    "objective": fmean(step["observed"] for step in steps),
                    "error": fmean(abs(step["mean"] - step["observed"]) for step in steps),
                    "within_value_at_risk": fmean(
                        step["observed"] <= step["value_at_risk"] for step in steps
                    ),
                    "k": fmean(step["k"] for step in steps),
                }
            )
    return rows
