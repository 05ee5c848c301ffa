"""Messages per placement and memory per node, in simulated trees of up to 10,000 nodes."""

import json
import subprocess
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from report import Effort, Row

DRIVER = Path(__file__).resolve().parents[2] / "build/bench/bench-scale"


@dataclass(frozen=True)
class Case:
    nodes: int
    capable: int
    by: str = "class"
    load: float = 0.5
    deadline: str | None = "100ms"
    latency: str = "1us"  # next to nothing, so that the deadline does not cut the plain search short
    noise: float = 0.05
    fan_out: int = 10
    runs: int = 1000
    seed: int = 0
    plain: bool = False


def play(case: Case) -> dict[str, Any]:
    command = [str(DRIVER), json.dumps(asdict(case))]
    figures: dict[str, Any] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return figures


def totals(case: Case, seeds: int) -> Counter[str]:
    sums: Counter[str] = Counter()
    for seed in range(seeds):
        figures = play(replace(case, seed=seed))
        sums.update({name: count for name, count in figures.items() if name != "memory"})
    return sums


def compare(what: str, case: Case, seeds: int) -> Row:
    pruned, plain = totals(case, seeds), totals(replace(case, plain=True), seeds)
    # H-EYE sends neither summaries nor pings, so the plain search is not charged for any.
    ours = (pruned["search"] + pruned["summaries"] + pruned["pings"]) / pruned["placed"]
    theirs = plain["search"] / plain["placed"]
    ours_in_all = ours + pruned["afterwards"] / pruned["placed"]
    theirs_in_all = theirs + plain["afterwards"] / plain["placed"]
    fewest_hops = pruned["fewest_hops"] / (case.runs * seeds)
    return {
        "case": what,
        "nodes": case.nodes,
        "capable": case.capable,
        "by": case.by,
        "messages": ours,
        "summaries": pruned["summaries"] / pruned["placed"],
        "ideal": 2 * fewest_hops,
        "plain": theirs,
        "plain / messages": theirs / ours,
        "with results": ours_in_all,
        "ratio with results": theirs_in_all / ours_in_all,
        "ideal ratio with results": theirs_in_all / (4 * fewest_hops) if fewest_hops else None,
        "placed %": 100 * pruned["placed"] / (case.runs * seeds),
        "placed % of plain": 100 * pruned["placed"] / plain["placed"],
        "ok % of plain": 100 * pruned["ok"] / plain["ok"],
    }


def memory(nodes: int, fan_out: int) -> Row:
    figures = play(Case(nodes, max(nodes // 100, 1), fan_out=fan_out, runs=0))
    return {
        "case": "memory",
        "nodes": nodes,
        "children": fan_out,
        "kB of a leaf": figures["memory"]["0"] / 1e3,
        "kB of a parent": figures["memory"][str(fan_out)] / 1e3,
        "summaries a node to settle": figures["settling"] / nodes,
    }


def run(effort: Effort) -> list[Row]:
    # A small tree has few capable nodes, so where they fall matters more and it needs more seeds.
    seeds = {100: 2, 1000: 1} if effort.quick else {100: 20, 1000: 4, 10_000: 1}
    runs = {nodes: 200 if effort.quick else max(nodes // 2, 500) for nodes in seeds}
    rows = [
        compare("1% capable", Case(nodes, nodes // 100, by, runs=runs[nodes]), seeds[nodes])
        for by in ("kind", "class")
        for nodes in seeds
    ]
    if not effort.quick:
        rows += [compare("ten capable", Case(10_000, 10, by, runs=500), 1) for by in ("kind", "class")]
        middling = Case(1000, 10)
        rows += [
            compare("the rest too slow", replace(middling, by="speed"), 1),
            compare("1ms links", replace(middling, latency="1ms"), 1),
            compare("overload", replace(middling, load=2, deadline="50ms"), 1),
            compare(
                "overload, all capable",
                Case(300, 300, load=2, deadline="50ms", runs=3000),
                1,
            ),
            compare("background", replace(middling, deadline=None, runs=200), 1),
        ]
    return rows + [memory(nodes, 10) for nodes in seeds] + [memory(1000, 100), memory(1001, 1000)]
