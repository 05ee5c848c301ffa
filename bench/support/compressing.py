"""What the two benchmarks of compression share."""

import json
import subprocess
import zlib
from pathlib import Path

from live import CANOPY, VISION, Json

FASTESTDET = {"file": str(VISION / "models/fastestdet_352.onnx"), "head": "fastestdet"}
YOLOX = {"file": str(VISION / "models/yolox_nano_416.onnx"), "head": "yolox"}
ADAEVO_SETTINGS = ["int8", "int6", "int4", "prune30", "prune50", "prune70"]


def model(*arguments: object) -> str:
    """What `canopy model ... --json` prints. Status 1, a retraining that was refused, is a result too."""
    done = subprocess.run(
        [CANOPY, "model", *map(str, arguments), "--json"], stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode != 1:
        done.check_returncode()
    return done.stdout


def deflated(file: Path) -> float:
    """In kB."""
    return len(zlib.compress(file.read_bytes())) / 1e3


def write_card(card: dict[str, str], path: Path) -> Path:
    path.write_text(json.dumps(card))
    return path


def frames_to_adapt(condition: str, folder: Path) -> Path:
    """A new folder of links to the frames of BDD100K that may be trained on."""
    source = VISION / "bdd100k" / condition
    folder.mkdir()
    for image in json.loads((source / "annotations.json").read_text())["images"]:
        if image["split"] == "adapt":
            (folder / image["file_name"]).symlink_to(source / "images" / image["file_name"])
    return folder


def compress(card: Path, settings: list[str], folder: Path, *options: object) -> dict[str, Json]:
    """Leaves each candidate in `folder`, and returns their rows."""
    where = ["--out", folder.with_suffix(".onnx"), "--keep", folder]
    report = model("fit", card, "--target", "onnxruntime", "--compress", ",".join(settings), *where, *options)
    return {row["name"]: row for row in json.loads(report)["candidates"]}
