"""The policies for retrainings on a live server, with small real retrainings that come in a burst."""

import math
import os
import shutil
import time
from pathlib import Path
from statistics import mean

from live import VISION, Json, Tree, live_tree
from report import Effort, Row
from support.retrainings import fastestdet, night_frames, yolox

POLICIES = ("arrival", "serial", "urgent", "knapsack", "adaevo", "qoe")
ACCURACY = 0.6
LIFE_S = 10
GAP_S = 0.1
# Frames, epochs, and the share of its accuracy that the model has lost, in order of arrival.
BURST = [(16, 2, 0.3), (32, 4, 0.1), (24, 3, 0.4), (16, 1, 0.15), (32, 3, 0.6), (16, 2, 0.55)]


def graph(samples: Path, epochs: int, lost: float) -> Json:
    params = {"student": fastestdet(), "teacher": yolox("416x256"), "epochs": epochs, "held_out": 0}
    evolution = {"accuracy": ACCURACY * (1 - lost), "drop": ACCURACY * lost, "life": f"{LIFE_S}s"}
    source = {"source": str(samples), "frames": len(list(samples.iterdir()))}
    retrain = {
        "id": "retrain",
        "kind": "retrain",
        "after": "sample",
        "params": params,
        "evolution": evolution,
    }
    return {
        "tasks": [{"id": "sample", "kind": "sample_frames", "params": source}, retrain],
        "outputs": ["retrain"],
    }


def graphs(tree: Tree) -> list[Json]:
    for frames in {frames for frames, _, _ in BURST}:
        (tree.home / str(frames)).mkdir()
        for image in night_frames()[:frames]:
            shutil.copy(image, tree.home / str(frames))
    return [graph(tree.home / str(frames), epochs, lost) for frames, epochs, lost in BURST]


def quality(lost: float, evolving_s: float) -> float:
    urgency = 100 / math.pi * (math.atan(math.pi * (lost / (1 - lost) - 0.8)) + math.pi / 2)
    return urgency * 100 * ACCURACY * LIFE_S / (LIFE_S + evolving_s)


def latencies_under(policy: str, cores: int) -> list[float]:
    cpus = sorted(os.sched_getaffinity(0))[-cores:]
    nodes: list[Json] = [{"name": "server", "cpus": cpus, "retrainings": {"policy": policy}}]
    # A camera has no room to retrain, so the search finds the server.
    camera = {"parent": "server", "cpus": cpus[:1], "retrainings": {"memory": "1MB"}}
    nodes += [{"name": f"cam{index}", **camera} for index in range(len(BURST))]
    with live_tree(nodes) as tree:
        submissions = []
        for index, each in enumerate(graphs(tree)):
            submissions.append(tree.submit(each, f"cam{index}"))
            time.sleep(GAP_S)
        runs = [submission.runs()[0] for submission in submissions]
    if any(run["outcome"] != "ok" or run["tasks"][1]["node"] != "server" for run in runs):
        raise RuntimeError(runs)
    return [run["latency_s"] for run in runs]


def row(policy: str, cores: int, latencies: list[float]) -> Row:
    qoe = mean(quality(lost, latency) for (_, _, lost), latency in zip(BURST, latencies, strict=True))
    ends = [latency + GAP_S * index for index, latency in enumerate(latencies)]
    order = "".join(str(index) for index in sorted(range(len(ends)), key=ends.__getitem__))
    return {
        "policy": policy,
        "cores": cores,
        "qoe": qoe,
        "evolving_s": mean(latencies),
        "last_end_s": max(ends),
        "order": order,
    }


def run(effort: Effort) -> list[Row]:
    """The two rows of `serial` also show what a second core is worth to one retraining."""
    if not VISION.exists():
        return [{"skipped": f"needs {VISION}"}]
    cases = [("serial", 1), *((policy, 2) for policy in (("serial", "qoe") if effort.quick else POLICIES))]
    return [row(policy, cores, latencies_under(policy, cores)) for policy, cores in cases]
