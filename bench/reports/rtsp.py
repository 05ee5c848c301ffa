"""Twelve RTSP streams of generated video from a real server on loopback, of which one stalls half way."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from live import SHARED_DATA, Json, live_tree
from report import Effort, Row
from support.rtsp_cameras import rtsp_cameras

STREAMS, RATE = 12, 10


def summary(phase: str, streams: str, frames: list[Json]) -> Row:
    on_time = [frame["latency_s"] * 1e3 for frame in frames if frame["outcome"] == "ok"]
    return {
        "Phase": phase,
        "Streams": streams,
        "Frames": len(frames),
        "On time, %": f"{100 * len(on_time) / len(frames):.1f}",
        "Median, ms": statistics.median(on_time) if on_time else None,
    }


def run(effort: Effort) -> list[Row]:
    seconds = 3 if effort.quick else 20
    names = [f"cam{number}" for number in range(STREAMS)]
    student = {"file": str(SHARED_DATA / "vision/models/fastestdet_352.onnx"), "head": "fastestdet"}
    with tempfile.TemporaryDirectory() as folder, rtsp_cameras(Path(folder), rate=RATE) as cameras:
        cameras.switch_on(*names)
        streams = [
            {"name": name, "source": cameras.url(name), "rate": RATE, "deadline": "100ms", "student": student}
            for name in names
        ]
        node = {"name": "box", "cpus": sorted(os.sched_getaffinity(0))[:2], "streams": streams}
        with live_tree([node]) as tree:
            time.sleep(5)  # to connect
            watch = ("watch", "--node", "box", "--count", STREAMS * RATE * seconds)
            before = tree.start(*watch).runs()
            cameras.stall(names[0])
            during = tree.start(*watch).runs()
    return [
        summary("All play", "all twelve", before),
        summary("One stalls", "the other eleven", [frame for frame in during if frame["stream"] != names[0]]),
        summary("One stalls", "that one", [frame for frame in during if frame["stream"] == names[0]]),
    ]
