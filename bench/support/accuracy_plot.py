"""The picture of the accuracy benchmark."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter


@dataclass(frozen=True)
class Point:
    measured: float
    predicted: float
    standalone: float
    memory_bound: bool


def plot(points: list[Point], path: Path) -> None:
    figure = Figure(figsize=(5.5, 5), layout="constrained")
    axes = figure.subplots()
    span = [800 * min(point.measured for point in points), 1250 * max(point.measured for point in points)]
    axes.plot(span, span, color="0.8", zorder=0)
    for memory_bound, label, colour in (
        (False, "compute-bound", "tab:green"),
        (True, "memory-bound", "tab:blue"),
    ):
        chosen = [point for point in points if point.memory_bound == memory_bound]
        measured, predicted = [1e3 * p.measured for p in chosen], [1e3 * p.predicted for p in chosen]
        axes.scatter(measured, predicted, color=colour, s=22, label=f"Canopy, {label}")
    measured, standalone = [1e3 * p.measured for p in points], [1e3 * p.standalone for p in points]
    axes.scatter(measured, standalone, color="0.5", marker="x", s=22, label="Standalone time", zorder=0.5)
    axes.set(xscale="log", yscale="log", xlabel="Measured median, ms", ylabel="Predicted median, ms")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ScalarFormatter())
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
