"""Car AP of FastestDet under AdaEvo's six compressions: made by day, then evolved on the night."""

import json
import tempfile
from pathlib import Path

from live import VISION
from report import Effort, Row
from support.compressing import (
    ADAEVO_SETTINGS,
    FASTESTDET,
    YOLOX,
    compress,
    deflated,
    frames_to_adapt,
    model,
    write_card,
)

# Both retrainings change every layer at this rate.
RATE = ["--learning-rate", 0.0005]


def judged_on(condition: str) -> list[object]:
    return ["--annotations", VISION / "bdd100k" / condition / "annotations.json", "--split", "test"]


def car_by_night(file: Path) -> float:
    classes = json.loads(model("eval", file, *judged_on("night")))["classes"]
    return next(float(one["ap50"]) for one in classes if one["label"] == "car")


def run(effort: Effort) -> list[Row]:
    settings = ["float", *(["int8"] if effort.quick else ADAEVO_SETTINGS)]
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        student = write_card(FASTESTDET, folder / "student.yaml")
        teacher = write_card(YOLOX | {"size": "640x384"}, folder / "teacher.yaml")
        day, night = (frames_to_adapt(condition, folder / condition) for condition in ("day", "night"))
        by_day = ["--frames", day, "--max-frames", 400, *judged_on("day")]
        calibrated = compress(student, settings, folder / "calibrated", *by_day)
        retraining = ["--retrain", "--teacher", teacher, "--epochs", 2, *RATE]
        retrained = compress(student, settings, folder / "retrained", *by_day, *retraining)
        labels = folder / "labels.jsonl"
        labels.write_text(model("detect", teacher, night, "--min-score", 0.02))

        evolution = ["--teacher", teacher, "--labels", labels, "--frames", night, "--freeze", 0, *RATE]
        for (setting, row), first in zip(retrained.items(), calibrated.values(), strict=True):
            before, after = folder / "retrained" / f"{setting}.onnx", folder / f"{setting}.onnx"
            verdict = json.loads(model("retrain", before, *evolution, "--out", after))["verdict"]
            accepted = after.exists()
            rows.append(
                {
                    "setting": setting,
                    "day, calibrated": first["classes"]["car"],
                    "day, retrained": row["classes"]["car"],
                    "night, before evolution": car_by_night(before),
                    "verdict": verdict,
                    "night, after": car_by_night(after) if accepted else None,
                    # Lost channels, zeros and levels would all show here.
                    "kB deflated, before": deflated(before),
                    "kB deflated, after": deflated(after) if accepted else None,
                }
            )
    return rows
