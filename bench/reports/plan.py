"""The count that `canopy plan` names, against the largest that live nodes serve."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from live import VISION, Json, Tree, live_tree
from report import Effort, Row

RATE = 10
CONFIDENCE = 0.99
# A shared machine stalls now and then, so a count that only just fails is tried once more.
NEAR_MISS = 0.95
CPUS = sorted(os.sched_getaffinity(0))[:2]

WINDOW: Json = {"id": "window", "kind": "force_window"}
CLASSIFIERS: list[Json] = [
    {"id": name, "kind": f"force_{name}", "after": "window"} for name in ("svm", "knn", "mlp")
]
MINING: list[Json] = [
    WINDOW,
    *CLASSIFIERS,
    {"id": "vote", "kind": "force_vote", "after": ["svm", "knn", "mlp"]},
]
REMOTE: list[Json] = [WINDOW, {"id": "mlp", "kind": "force_mlp", "after": "window", "node": "server"}]
ONE_NODE: list[Json] = [{"name": "edge", "cpus": CPUS}]
NARROW_LINK: list[Json] = [
    {"name": "server", "cpus": CPUS[-1:]},
    {
        "name": "edge",
        "parent": "server",
        "cpus": CPUS[:1],
        "link": {"bandwidth": "40Mbit/s", "latency": "2ms"},
    },
]


@dataclass(frozen=True)
class Planned:
    plan: Json
    on_time: Callable[[int], float]  # the share of frames, with that many sources on live nodes


def count_ok(runs: list[Json]) -> int:
    return [run["outcome"] for run in runs].count("ok")


def plan_from(tree: Tree, nodes: list[Json], *arguments: object) -> Json:
    """With the profiles that the tree's nodes have by now."""
    options: list[object] = []
    for node in nodes:
        profiles = tree.new_file()
        tree.start("profiles", "export", profiles, "--node", node["name"]).runs()
        options += ["--profiles", profiles]
    return tree.start("plan", tree.new_file({"nodes": nodes}), *arguments, *options, "--no-changes").runs()[0]


@contextmanager
def sensors(nodes: list[Json], tasks: list[Json], seconds: int) -> Iterator[Planned]:
    graph = {"deadline": "100ms", "tasks": tasks}
    with live_tree(nodes) as tree:

        def on_time(count: int, seconds: int = seconds) -> float:
            rate = count * RATE
            runs = tree.submit(graph, "edge", rate * seconds, rate).runs()
            return count_ok(runs) / len(runs)

        on_time(10, 2)
        yield Planned(plan_from(tree, nodes, tree.new_file(graph), "--node", "edge", "--rate", RATE), on_time)


def with_cameras(count: int) -> list[Json]:
    stream = {
        "source": str(VISION / "clips/car-detection.mp4"),
        "rate": RATE,
        "deadline": "100ms",
        "student": {"file": str(VISION / "models/fastestdet_352.onnx"), "head": "fastestdet"},
    }
    return [{**ONE_NODE[0], "streams": [{"name": f"camera{index}", **stream} for index in range(count)]}]


def watch(tree: Tree, count: int, seconds: int) -> float:
    """The share on time, after two seconds to warm up. A frame dropped without a report is missed."""
    frames = tree.start("watch", "--node", "edge", "--count", count * RATE * (seconds + 2)).runs()
    judged = frames[count * RATE * 2 :]
    numbers: dict[str, list[int]] = defaultdict(list)
    for frame in judged:
        numbers[frame["stream"]].append(frame["frame"])
    released = sum(max(seen) - min(seen) + 1 for seen in numbers.values())
    return count_ok(judged) / max(released, len(judged))


@contextmanager
def cameras(seconds: int) -> Iterator[Planned]:
    def on_time(count: int) -> float:
        with live_tree(with_cameras(count)) as tree:
            return watch(tree, count, seconds)

    with live_tree(with_cameras(4)) as tree:
        watch(tree, 4, 1)
        plan = plan_from(tree, with_cameras(1), "--stream", "camera0")
    yield Planned(plan, on_time)


def largest(serves: Callable[[int], bool], guess: int) -> int:
    """Steps away from the guess, further each time, until it has a count on each side. Then it bisects."""
    served, too_many = 0, None
    count, step = max(guess, 1), max(guess // 25, 1)
    while too_many is None or too_many - served > 1:
        if serves(count):
            served = count
        else:
            too_many = count
        if too_many is None:
            count += step
        else:
            count = max(too_many - step, 1) if served == 0 else (served + too_many) // 2
        step *= 2
    return served


def compare(case: str, planned: Planned, effort: Effort) -> Row:
    shares: dict[int, float] = {}

    def serves(count: int) -> bool:
        for _ in range(1 if effort.quick else 2):
            shares[count] = planned.on_time(count)
            print(f"  {case}: {shares[count]:.1%} on time with {count}", file=sys.stderr)
            if not NEAR_MISS <= shares[count] < CONFIDENCE:
                break
        return shares[count] >= CONFIDENCE

    count, limit = planned.plan["count"], planned.plan["limit"]
    row: Row = {
        "case": case,
        "gives_out": " ".join(filter(None, map(limit.get, ("resource", "node")))),
        "plan": count,
    }
    if effort.quick:
        serves(max(count, 1))
        return {**row, "on_time_with_that_many": shares[max(count, 1)]}
    real = largest(serves, count)
    return {
        **row,
        "real": real,
        "within_5%_or_one": "yes" if abs(count - real) <= max(1, real / 20) else "no",
    }


def run(effort: Effort) -> list[Row]:
    seconds = 2 if effort.quick else 7
    cases = {
        "sensors": sensors(ONE_NODE, MINING, seconds),
        "cameras": cameras(seconds),
        "link": sensors(NARROW_LINK, REMOTE, seconds),
    }
    if not VISION.exists():
        print(f"cameras are left out: they need {VISION}", file=sys.stderr)
        del cases["cameras"]
    rows = []
    for case, preparation in cases.items():
        with preparation as planned:
            rows.append(compare(case, planned, effort))
    return rows
