"""A live stream goes day, night, day, night, and repairs its detector; then two with corrupt teachers.

The link to the server is emulated. EVOLUTION_LINK=10Mbit/s,40ms gives it a cloud's speed and latency.
"""

import json
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from live import VISION, Json, live_tree
from report import Effort, Row

CPUS = sorted(os.sched_getaffinity(0))
RATE_HZ = float(os.environ.get("EVOLUTION_RATE", "20"))
LINK = dict(
    zip(("bandwidth", "latency"), os.environ.get("EVOLUTION_LINK", "100Mbit/s,2ms").split(","), strict=True)
)
STUDENT = {"file": str(VISION / "models/fastestdet_352.onnx"), "head": "fastestdet"}
TEACHER = {"file": str(VISION / "models/yolox_nano_416.onnx"), "head": "yolox", "size": "640x384"}

Scenes = Sequence[tuple[str, int]]  # each with its frames
DAY_AND_NIGHT: Scenes = [("day", 200), ("night", 1200), ("day", 280), ("night", 280)]
INTO_THE_NIGHT: Scenes = DAY_AND_NIGHT[:2]


def lay_out(scenes: Scenes, folder: Path) -> None:
    """Links stills of the `adapt` split, in turn, so that no `test` frame is trained on."""
    number = 0
    for scene, count in scenes:
        source = VISION / "bdd100k" / scene
        images = json.loads((source / "annotations.json").read_text())["images"]
        stills = [
            source / "images" / Path(image["file_name"]).name for image in images if image["split"] == "adapt"
        ]
        for _ in range(count):
            (folder / f"{number}.jpg").symlink_to(stills[number % len(stills)])
            number += 1


@dataclass
class Recording:
    frames: list[Json]
    events: list[Json]

    def first(self, kind: str, frames: range) -> Json | None:
        return next((each for each in self.events if each["event"] == kind and each["frame"] in frames), None)

    def timeliness(self, span: range) -> Row:
        frames = [frame for frame in self.frames if frame["frame"] in span]
        answered = sum(bool(frame["outputs"]) for frame in frames)
        on_time = sum(frame["outcome"] == "ok" for frame in frames)
        return {
            "frames": len(span),
            "on time, %": f"{100 * on_time / len(span):.2f}",
            "lost": len(span) - answered,
        }


def record(scenes: Scenes, teacher: Json, is_last: Callable[[str], bool]) -> Recording:
    with tempfile.TemporaryDirectory() as stills:
        lay_out(scenes, Path(stills))
        stream = {
            "name": "road",
            "source": stills,
            "loop": False,
            "rate": RATE_HZ,
            "deadline": f"{2 / RATE_HZ}s",
        }
        camera = {"name": "cam", "parent": "server", "link": LINK, "cpus": CPUS[:1]}
        camera_with_stream = camera | {"streams": [stream | {"student": STUDENT, "teacher": teacher}]}
        with live_tree([{"name": "server", "cpus": CPUS[-1:]}, camera_with_stream]) as tree:
            watch = tree.start("watch", "--node", "server", "--stream", "road", "--events")
            give_up = time.monotonic() + 60 + sum(count for _, count in scenes) / RATE_HZ
            while watch.process.poll() is None:
                time.sleep(1)
                if is_last(watch.lines.read_text()) or time.monotonic() > give_up:
                    watch.process.send_signal(signal.SIGINT)
                    break
            lines = watch.runs()
    return Recording(
        [line for line in lines if "event" not in line], [line for line in lines if "event" in line]
    )


def change_of_scene(recording: Recording, scene: str, frames: range) -> Row:
    drift = recording.first("drift", frames)
    swap = recording.first("swapped", frames) or recording.first("reused", frames)
    trained = recording.first("trained", frames)
    row: Row = {
        "scene": scene,
        "frames to the trigger": drift["frame"] - frames.start if drift else None,
        "s from trigger to swap": swap["time"] - drift["time"] if drift and swap else None,
        "then": f"{swap['event']}: version {swap['model_version']}" if swap else "no swap",
    } | recording.timeliness(frames)
    return row | {"notes": trained["text"]} if trained else row


def corrupt_labels(name_of_cars: str, title: str) -> Row:
    """The teacher's class names are shifted by two, so it calls people cars."""
    labels = (VISION / "models/coco_classes.txt").read_text().splitlines()
    shifted = labels[2:] + labels[:2]
    shifted[labels.index("car")] = name_of_cars
    teacher = TEACHER | {"labels": shifted}
    recording = record(INTO_THE_NIGHT, teacher, lambda text: '"rejected"' in text or '"swapped"' in text)
    night = range(INTO_THE_NIGHT[0][1], recording.frames[-1]["frame"] + 1)
    row = change_of_scene(recording, f"night, {title}", night)
    verdict = recording.first("rejected", night) or recording.first("trained", night)
    if verdict is None:
        raise RuntimeError(f"the retraining on corrupt labels came to no verdict: {recording.events}")
    return row | {"notes": verdict["text"]}


def run(effort: Effort) -> list[Row]:
    recording = record(DAY_AND_NIGHT, TEACHER, lambda _: False)
    ends = list(accumulate(count for _, count in DAY_AND_NIGHT))
    starts = [recording.frames[0]["frame"], *ends[:-1]]
    rows = [
        change_of_scene(recording, scene, range(start, end))
        for (scene, _), start, end in zip(DAY_AND_NIGHT, starts, ends, strict=True)
    ]
    if effort.quick or "EVOLUTION_LINK" in os.environ:
        return rows
    # Boxes of a class that the student lacks are left out.
    corruptions = {"airplane": "cars called airplanes", "unknown": "cars left out"}
    return rows + [corrupt_labels(name, title) for name, title in corruptions.items()]
