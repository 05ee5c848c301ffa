"""What the benchmarks in reports/ share. Each is a module with `run(effort) -> list[Row]`."""

import math
from dataclasses import dataclass

Row = dict[str, str | float | None]


@dataclass(frozen=True)
class Effort:
    rounds: int
    sensor_seconds: int

    @property
    def quick(self) -> bool:
        return self.rounds == 1


def rounded(figure: float) -> str:
    return f"{float(f'{figure:.3g}'):,.10g}"


@dataclass(frozen=True)
class Target:
    """One bound on a figure."""

    least: float = -math.inf
    most: float = math.inf

    def verdict(self, figure: float) -> str:
        bound = f"at most {rounded(self.most)}" if self.most < math.inf else f"at least {rounded(self.least)}"
        return f"{bound}: {'met' if self.least <= figure <= self.most else 'missed'}"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("|", " | ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)), "|")
    print(flush=True)


def print_rows(rows: list[Row]) -> None:
    def cell(value: str | float | None) -> str:
        return rounded(value) if isinstance(value, float) else "" if value is None else str(value)

    header = list(dict.fromkeys(key for row in rows for key in row))
    print_table(header, [[cell(row.get(key)) for key in header] for row in rows])
