"""A stream at twice the capacity of its large model: on-time frames and AP, with and without variants."""

import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from live import VISION, Json, live_tree
from report import Effort, Row

LARGE = {
    "file": str(VISION / "models/yolox_nano_416.onnx"),
    "head": "yolox",
    "size": "640x384",
    "min_score": 0.01,
}
SMALL = {"file": str(VISION / "models/fastestdet_352.onnx"), "head": "fastestdet", "min_score": 0.01}
DEADLINE = "200ms"
CAR = 3
Box = Sequence[float]


def iou(a: Box, b: Box) -> float:
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    shared = max(width, 0) * max(height, 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def car_ap(frames: Sequence[Json], cars: Sequence[Sequence[Box]]) -> float:
    """At IoU 0.5, for data without crowds. A frame that was not on time has found nothing."""
    hits = []
    objects = 0
    for frame in frames:
        unmatched = list(cars[frame["frame"] % len(cars)])
        objects += len(unmatched)
        boxes = frame["outputs"]["detect"]["boxes"] if frame["outcome"] == "ok" else []
        for box in sorted((box for box in boxes if box["label"] == "car"), key=lambda box: -box["score"]):
            overlap, best = max(
                ((iou(car, box["xywh"]), i) for i, car in enumerate(unmatched)), default=(0, 0)
            )
            hits.append((box["score"], overlap >= 0.5))
            if overlap >= 0.5:
                del unmatched[best]
    found = 0
    precisions = [0.0] * 101
    for seen, (_, is_right) in enumerate(sorted(hits, key=lambda hit: -hit[0]), 1):
        found += is_right
        recall = 100 * found // objects
        precisions[recall] = max(precisions[recall], found / seen)
    return sum(max(precisions[recall:]) for recall in range(101)) / 101


def link_test_frames(folder: Path) -> list[list[Box]]:
    """Returns the cars of each, as BDD100K's people labelled them."""
    day = VISION / "bdd100k/day"
    labels = json.loads((day / "annotations.json").read_text())
    cars: dict[int, list[Box]] = {}
    for image in labels["images"]:
        if image["split"] == "test":
            (folder / f"{len(cars)}.jpg").symlink_to(day / "images" / Path(image["file_name"]).name)
            cars[image["id"]] = []
    for box in labels["annotations"]:
        if box["category_id"] == CAR and box["image_id"] in cars:
            cars[box["image_id"]].append(box["bbox"])
    return list(cars.values())


def play(source: Path, rate: float, count: int, keys: Mapping[str, object]) -> list[Json]:
    """The reports of `count` frames in a row, after a second to settle, from a node with one core."""
    stream = {"name": "road", "source": str(source), "rate": f"{rate:.3f}Hz", "deadline": DEADLINE, **keys}
    with live_tree([{"name": "cam", "cpus": [max(os.sched_getaffinity(0))], "streams": [stream]}]) as tree:
        frames = tree.start("watch", "--node", "cam", "--count", count + round(1.5 * rate) + 10).runs()
    by_number = {frame["frame"]: frame for frame in frames}
    first = min(by_number) + round(rate)
    return [by_number.get(n, {"frame": n, "outcome": "cancelled"}) for n in range(first, first + count)]


def on_time(frames: Sequence[Json]) -> int:
    return sum(frame["outcome"] == "ok" for frame in frames)


def run(effort: Effort) -> list[Row]:
    if not VISION.exists():
        print(f"this needs {VISION}", file=sys.stderr)
        return []
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder)
        cars = link_test_frames(source)
        flood_rate, flood = 200, 800
        capacity = on_time(play(source, flood_rate, flood, {"student": LARGE})) * flood_rate / flood
        count = len(cars) * (1 if effort.quick else 4)
        variants = {"variants": [LARGE, SMALL]}
        cases: list[tuple[str, float, int, Json]] = [
            ("large", 2.0, count, {"student": LARGE}),
            ("small", 2.0, count, {"student": SMALL}),
            ("variants", 2.0, count, variants),
            ("variants", 0.7, len(cars), variants),
        ]
        played = [(name, load, play(source, load * capacity, n, keys)) for name, load, n, keys in cases]
    rows: list[Row] = []
    for name, load, frames in played:
        served = Counter(frame["tasks"][1].get("variant") for frame in frames if frame["outcome"] == "ok")
        rows.append(
            {
                "models": name,
                "load": load,
                "frames_per_s": load * capacity,
                "frames": len(frames),
                "on_time": on_time(frames),
                "late": sum(frame["outcome"] == "late" for frame in frames),
                "times_large_alone": on_time(frames) / max(on_time(played[0][2]), 1) if load > 1 else None,
                "by_large": served["yolox_nano_416@640x384"] if name == "variants" else None,
                "car_ap50": car_ap(frames, cars),
            }
        )
    return rows
