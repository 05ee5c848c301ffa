"""Retrains FastestDet on the third-party stills, and scores it. Human labels only score."""

import json
import resource
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from live import ROOT, VISION, Json

MODEL = ROOT / "build/bin/canopy-model"
STUDENT = VISION / "models/fastestdet_352.onnx"
# The teachers' boxes are kept between benchmarks, as DETR takes minutes.
KEPT = ROOT / "build/retraining"
LEAST_SAVED_SCORE = 0.05


def timed(*command: object) -> tuple[subprocess.CompletedProcess[str], float]:
    """Also returns the process's CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return done, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def adapt_frames(condition: str) -> list[Path]:
    folder = VISION / "bdd100k" / condition
    images = json.loads((folder / "annotations.json").read_text())["images"]
    return [folder / "images" / image["file_name"] for image in images if image["split"] == "adapt"]


def card(name: str, file: Path, head: str, **more: object) -> Path:
    KEPT.mkdir(parents=True, exist_ok=True)
    path = KEPT / f"{name}.yaml"
    path.write_text(json.dumps({"file": str(file), "head": head, **more}))
    return path


def student_card(**more: object) -> Path:
    return card("-".join(["student", *more]), STUDENT, "fastestdet", **more)


def teacher_card(teacher: str) -> Path:
    if teacher == "yolox":
        return card(teacher, VISION / "models/yolox_nano_416.onnx", "yolox", size="640x384")
    if not (KEPT / "detr-resnet-50.yaml").exists():
        output_of(MODEL, "fetch", "detr-resnet-50", "--out", KEPT)
    return KEPT / "detr-resnet-50.yaml"


def teacher_boxes(teacher: str, frames: Sequence[Path]) -> list[list[Json]]:
    model = teacher_card(teacher)
    kept = KEPT / f"{teacher}.jsonl"
    text = kept.read_text() if kept.exists() else ""
    known = {Path(json.loads(line)["image"]).name for line in text.splitlines()}
    if missing := sorted({frame for frame in frames if frame.name not in known}):
        text += output_of(MODEL, "detect", model, *missing, "--json", "--min-score", LEAST_SAVED_SCORE)
        kept.write_text(text)
    boxes = {Path(line["image"]).name: line["boxes"] for line in map(json.loads, text.splitlines())}
    return [boxes[frame.name] for frame in frames]


def accuracy(model: Path, condition: str = "night") -> dict[str, float]:
    """Each class's AP at IoU 0.5 on the test split."""
    annotations = VISION / "bdd100k" / condition / "annotations.json"
    scores = json.loads(
        output_of(MODEL, "eval", model, "--annotations", annotations, "--split", "test", "--json")
    )
    return {entry["label"]: entry["ap50"] for entry in scores["classes"]}


@dataclass
class Lesson:
    """A folder of frames with a file of their labels. `out` is the last model that was made from them."""

    teacher: Path
    frames: Path
    labels: Path
    out: Path

    def retrain(self, seed: int, *options: object, student: Path | None = None) -> tuple[Json, float]:
        """The report, and the CPU seconds of the whole command."""
        self.out.unlink(missing_ok=True)
        inputs = ["--teacher", self.teacher, "--labels", self.labels, "--frames", self.frames]
        outputs = ["--out", self.out, "--json"]
        done, seconds = timed(
            MODEL, "retrain", student or student_card(), *inputs, *outputs, "--seed", seed, *options
        )
        if not done.stdout:
            raise RuntimeError(done.stderr)
        return json.loads(done.stdout), seconds


@contextmanager
def lesson(teacher: str, frames: Sequence[Path], boxes: list[list[Json]] | None = None) -> Iterator[Lesson]:
    """With the teacher's own boxes, unless others are given."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        made = Lesson(teacher_card(teacher), folder / "frames", folder / "labels.jsonl", folder / "new.onnx")
        made.frames.mkdir()
        with made.labels.open("w") as labels:
            for number, found in enumerate(boxes or teacher_boxes(teacher, frames)):
                (made.frames / f"{number}.jpg").symlink_to(frames[number])
                print(json.dumps({"image": f"{number}.jpg", "boxes": found}), file=labels)
        yield made
