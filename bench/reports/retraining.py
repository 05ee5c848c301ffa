"""What FastestDet gains at night from each teacher, with the default options."""

from statistics import mean

from report import Effort, Row
from support.retraining_runs import accuracy, adapt_frames, lesson, student_card


def run(effort: Effort) -> list[Row]:
    before = accuracy(student_card())
    rows: list[Row] = [{"teacher": "none", "car AP": before["car"], "person AP": before["person"]}]
    for teacher in ["yolox"] if effort.quick else ["yolox", "detr"]:
        with lesson(teacher, adapt_frames("night")) as night:
            runs = []
            for seed in range(1 if effort.quick else 3):
                report, seconds = night.retrain(seed)
                runs.append((accuracy(night.out), seconds, report["verdict"]))
        rows.append(
            {
                "teacher": teacher,
                "car AP": mean(scores["car"] for scores, _, _ in runs),
                "by seed": " ".join(f"{scores['car']:.3f}" for scores, _, _ in runs),
                "person AP": mean(scores["person"] for scores, _, _ in runs),
                "CPU s": mean(seconds for _, seconds, _ in runs),
                "verdicts": " ".join(verdict for _, _, verdict in runs),
            }
        )
    return rows
