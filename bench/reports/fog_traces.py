"""The fog benchmark on traces that no policy was fit or tuned on, from random offsets."""

from report import Effort, Row
from support.fog_runs import table


def run(effort: Effort) -> list[Row]:
    return table("others", effort, [], [])
