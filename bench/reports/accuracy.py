"""Predicted against measured latency on live nodes. docs/performance.md has the method."""

import os
import sys
from collections import defaultdict
from dataclasses import dataclass
from itertools import permutations
from statistics import mean, median

from live import ROOT, VISION, Json, Tree, live_tree
from report import Effort, Row
from support.accuracy_plot import Point, plot

LINK = {"bandwidth": "100Mbit/s", "latency": "2ms"}
LINK_BYTES_A_SECOND = 12.5e6
LARGE_READING = 100_000


@dataclass(frozen=True)
class Flow:
    work: str
    load: float  # the share of the PUs' or the link's time that it asks for


@dataclass(frozen=True)
class Scenario:
    name: str
    across_link: bool
    flows: tuple[Flow, ...]

    @property
    def memory_bound(self) -> bool:
        return any(flow.work.startswith("sweep") for flow in self.flows)

    @property
    def shares(self) -> bool:
        """Whether runs meet on a PU or a link. Those of one flow under capacity come evenly, and never do."""
        return len(self.flows) > 1 or self.flows[0].load > 1


def scenario(name: str, across_link: bool, **loads: float) -> Scenario:
    return Scenario(name, across_link, tuple(Flow(work, load) for work, load in loads.items()))


SCENARIOS = [
    scenario("mining, light", False, mining=0.1),
    scenario("mining, heavy", False, mining=0.6),
    scenario("mining, saturated", False, mining=1.5),
    scenario("detection, light", False, detection=0.15),
    scenario("detection, saturated", False, detection=1.5),
    scenario("mining and detection, heavy", False, mining=0.4, detection=0.4),
    scenario("mining and detection, saturated", False, mining=0.7, detection=0.7),
    scenario("sweep, light", False, sweep=0.15),
    scenario("two sweeps at once, light", False, sweeps=0.3),
    scenario("sweep, saturated", False, sweep=1.5),
    scenario("sweep and mining, heavy", False, sweep=0.4, mining=0.4),
    scenario("sweep and detection, saturated", False, sweep=0.7, detection=0.7),
    scenario("link: mining, light", True, mining=0.15),
    scenario("link: mining, saturated", True, mining=1.5),
    scenario("link: detection, light", True, detection=0.3),
    scenario("link: mining and detection, saturated", True, mining=0.7, detection=0.7),
    scenario("link: large readings, light", True, readings=0.3),
    scenario("link: large readings, link saturated", True, readings=1.5),
]


def graph_of(work: str, across_link: bool) -> Json:
    source, sink = ({"node": "cam"}, {"node": "server"}) if across_link else ({}, {})
    classifiers = [
        {"id": name, "kind": f"force_{name}", "after": "in", **sink} for name in ("svm", "knn", "mlp")
    ]
    sweep = {"kind": "sweep", "params": {"size": "256MiB"}}
    picture = str(min((VISION / "bdd100k/day").rglob("*.jpg")))
    model = {"file": str(VISION / "models/fastestdet_352.onnx"), "head": "fastestdet"}
    tasks: dict[str, list[Json]] = {
        "mining": [{"id": "in", "kind": "force_window", **source}, *classifiers],
        "detection": [
            {"id": "in", "kind": "frames", "params": {"source": picture, "shrink_to": "352x352"}},
            {"id": "detect", "kind": "detect", "after": "in", "params": {"model": model}, **sink},
        ],
        "sweep": [{"id": "a", **sweep}],
        "sweeps": [{"id": "a", **sweep}, {"id": "b", **sweep}],
        "readings": [
            {"id": "in", "kind": "spin", "time": "100us", "output": f"{LARGE_READING}B", **source},
            {"id": "use", "kind": "spin", "time": "1ms", "after": "in", **sink},
        ],
    }
    return {"deadline": "100ms" if work in ("mining", "readings") else "150ms", "tasks": tasks[work]}


def medians_of(runs: list[Json]) -> tuple[float, float]:
    """Predicted and measured, of the runs that were admitted, late ones too."""
    admitted = [run for run in runs if run["outcome"] in ("ok", "late") and run["predicted_s"] is not None]
    return median(run["predicted_s"] for run in admitted), median(run["latency_s"] for run in admitted)


class Site:
    """A tree, with each work's latency alone and the rate that fills it."""

    def __init__(self, tree: Tree, across_link: bool) -> None:
        self.tree, self.across_link = tree, across_link
        self.node = "cam" if across_link else "box"
        self.alone: dict[str, float] = {}
        self.capacity: dict[str, float] = {}
        for work in dict.fromkeys(f.work for s in SCENARIOS if s.across_link == across_link for f in s.flows):
            graph = {**graph_of(work, across_link), "deadline": "20s"}
            tree.submit(graph, self.node, 16, 1000).runs()  # loads it on every PU
            # A shared machine's speed wanders, and a heavy load is not to become an overload.
            bursts = [tree.submit(graph, self.node, 60, 10_000).runs() for _ in range(5)]
            self.capacity[work] = 60 / max(run["latency_s"] for burst in bursts for run in burst)
            self.alone[work] = medians_of(tree.submit(graph, self.node, 40, self.capacity[work] / 5).runs())[
                1
            ]
        self.capacity["readings"] = LINK_BYTES_A_SECOND / LARGE_READING
        for node in ("cam", "server") if across_link else ("box",):
            calibration = tree.start("calibrate", "--node", node)
            findings = calibration.runs()[0]["findings"]
            print(
                f"{node}:",
                *(f"{each['name']}: {each['status']}" for each in findings),
                sep="\n  ",
                file=sys.stderr,
            )
            if calibration.process.returncode != 0:
                print("other load disturbed the calibration, and some of it was not stored", file=sys.stderr)

    def play(self, flows: tuple[Flow, ...], seconds: float) -> list[list[Json]]:
        rates = [flow.load * self.capacity[flow.work] for flow in flows]
        submissions = [
            self.tree.submit(graph_of(flow.work, self.across_link), self.node, round(rate * seconds), rate)
            for flow, rate in zip(flows, rates, strict=True)
        ]
        return [submission.runs() for submission in submissions]


def error(predicted: float, measured: float) -> float:
    return abs(predicted - measured) / measured


def row_of(scenario: Scenario, repeats: list[list[list[Json]]], site: Site, points: list[Point]) -> Row:
    figures = defaultdict(list)
    for index, flow in enumerate(scenario.flows):
        each = [medians_of(repeat[index]) for repeat in repeats]
        predicted, measured = medians_of([run for repeat in repeats for run in repeat[index]])
        figures["error"].append(error(predicted, measured))
        figures["error_of_a_repeat"].append(mean(error(*pair) for pair in each))
        figures["repeat_from_repeat"].append(mean(error(a[1], b[1]) for a, b in permutations(each, 2)))
        figures["standalone_error"].append(error(site.alone[flow.work], measured))
        points.append(Point(measured, predicted, site.alone[flow.work], scenario.memory_bound))
    admitted = [run for repeat in repeats for runs in repeat for run in runs if run["outcome"] != "refused"]
    first = points[-len(scenario.flows)]
    return {
        "scenario": scenario.name,
        "measured_s": first.measured,
        "predicted_s": first.predicted,
        **{name: mean(values) for name, values in figures.items()},
        "on_time_of_admitted": mean(float(run["outcome"] == "ok") for run in admitted),
    }


def mean_row(name: str, rows: list[Row]) -> Row:
    columns = [key for key in rows[0] if key not in ("scenario", "measured_s", "predicted_s")]
    return {"scenario": name, **{key: mean(float(row[key] or 0) for row in rows) for key in columns}}


def run(effort: Effort) -> list[Row]:
    if not VISION.exists():
        print(f"left out: it needs {VISION}", file=sys.stderr)
        return []
    first, second = sorted(os.sched_getaffinity(0))[:2]
    pair: list[Json] = [
        {"name": "server", "cpus": [second]},
        {"name": "cam", "parent": "server", "cpus": [first], "link": LINK},
    ]
    with live_tree([{"name": "box", "cpus": [first, second]}]) as one, live_tree(pair) as two:
        sites = {False: Site(one, False), True: Site(two, True)}
        repeats = [
            [sites[each.across_link].play(each.flows, 1.2) for each in SCENARIOS]
            for _ in range(2 if effort.quick else 10)
        ]
    points: list[Point] = []
    rows = {
        each: row_of(each, [repeat[index] for repeat in repeats], sites[each.across_link], points)
        for index, each in enumerate(SCENARIOS)
    }
    plot(points, ROOT / "build/accuracy.png")
    return [
        *rows.values(),
        mean_row("Mean, compute-bound", [row for each, row in rows.items() if not each.memory_bound]),
        mean_row("Mean, memory-bound", [row for each, row in rows.items() if each.memory_bound]),
        mean_row("Mean, sharing a PU or a link", [row for each, row in rows.items() if each.shares]),
    ]
