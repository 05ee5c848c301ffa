"""Size and speed of compressed detectors on stock ONNX Runtime. ONNX's checker must accept them too."""

import json
import subprocess
import tempfile
from pathlib import Path

from live import ROOT
from report import Effort, Row
from support.compressing import FASTESTDET, YOLOX, compress, deflated, frames_to_adapt, write_card


def run(effort: Effort) -> list[Row]:
    more = [] if effort.quick else ["int4", "prune30", "prune50", "prune70", "prune50+int8", "sparse50"]
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frames = ["--frames", frames_to_adapt("day", folder / "day"), "--max-frames", 20]
        for card, settings in ((FASTESTDET, ["int8", *more]), (YOLOX, ["int8"])):
            kept = folder / card["head"]
            made = compress(write_card(card, folder / "card.yaml"), settings, kept, *frames)
            files = [kept / f"{setting}.onnx" for setting in made]
            command: list[Path | str] = [
                ROOT / "dev",
                "reference",
                "python",
                ROOT / "bench/peers/time_onnx.py",
                *files,
            ]
            timings = json.loads(subprocess.check_output(command))
            rows += [
                {
                    "model": card["head"],
                    "setting": file.stem,
                    "kB": file.stat().st_size / 1e3,
                    "kB deflated": deflated(file),
                    "integer convolutions": f"{timing['integer']} of {timing['convolutions']}",
                    "CPU ms": timing["seconds"] * 1e3,
                    "speed-up": timings[0]["seconds"] / timing["seconds"],
                }
                for file, timing in zip(files, timings, strict=True)
            ]
    return rows
