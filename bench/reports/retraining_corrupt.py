"""The verdicts on a real teacher's labels, sound and corrupted, by night and from a fixed camera."""

import random
from collections.abc import Callable
from pathlib import Path

from live import VISION, Json
from report import Effort, Row
from support.retraining_runs import adapt_frames, lesson, teacher_boxes

Labels = list[list[Json]]
FRAMES = 64
SWAPPED = {"car": "person", "person": "car"}


def each(labels: Labels, change: Callable[[Json], Json]) -> Labels:
    return [[{**box, **change(box)} for box in boxes] for boxes in labels]


def versions(labels: Labels, draw: random.Random) -> dict[str, Labels]:
    def anywhere(box: Json) -> Json:
        return {"xywh": [draw.uniform(0, 480), draw.uniform(0, 330), *box["xywh"][2:]]}

    def shifted(box: Json) -> Json:
        x, y, width, height = box["xywh"]
        return {"xywh": [x + width / 2, y, width, height]}

    def doubled(box: Json) -> Json:
        x, y, width, height = box["xywh"]
        return {"xywh": [x - width / 2, y - height / 2, 2 * width, 2 * height]}

    return {
        "sound": labels,
        "shuffled among frames": draw.sample(labels, len(labels)),
        "random places": each(labels, anywhere),
        "the same in every frame": [max(labels, key=len)] * len(labels),
        "cars and people swapped": each(
            labels, lambda box: {"label": SWAPPED.get(box["label"], box["label"])}
        ),
        "shifted by half a width": each(labels, shifted),
        "twice the size": each(labels, doubled),
        "people as cars, and no more": [
            [{**box, "label": "car"} for box in boxes if box["label"] == "person"] for boxes in labels
        ],
        "none": [[] for _ in labels],
    }


def run(effort: Effort) -> list[Row]:
    scenes: dict[str, list[Path]] = {
        "night": adapt_frames("night"),
        "fixed camera": sorted((VISION / "pets2009/s2l1/images").glob("*.jpg"))[:398],
    }
    rows: dict[str, Row] = {}
    for scene, pool in scenes.items():
        for seed in range(1 if effort.quick else 3):
            draw = random.Random(seed)
            frames = sorted(draw.sample(pool, FRAMES))
            for name, boxes in versions(teacher_boxes("yolox", frames), draw).items():
                with lesson("yolox", frames, boxes) as taught:
                    verdict = taught.retrain(seed)[0]["verdict"]
                row = rows.setdefault(name, {"labels": name})
                row[scene] = f"{row.get(scene, '')} {verdict}".strip()
    return list(rows.values())
