"""The retraining profiler's errors on real retrainings that it was not fitted on. Time is CPU time."""

import random
from collections.abc import Sequence
from statistics import mean

from live import VISION
from report import Effort, Row
from support.retrainings import Task, fastestdet, predict, train, yolox

TEACHER = yolox("640x384")


def small_tasks(count: int) -> list[Task]:
    choose = random.Random(0)
    students = [
        (fastestdet(), 70),
        (fastestdet("256x160"), 70),
        (yolox("320x192"), 113),
        (yolox("416x256"), 113),
    ]
    tasks = []
    for _ in range(count):
        student, layers = choose.choice(students)
        options = {
            "epochs": choose.randint(1, 4),
            "batch_size": choose.choice([2, 4, 8]),
            "frozen_layers": int(layers * choose.choice([0, 0.3, 0.6, 0.8])),
        }
        teacher = choose.choice([TEACHER, yolox("416x256")])
        frames, cached = choose.randint(14, 32), choose.random() < 0.6
        tasks.append(
            {"student": student, "teacher": teacher, "options": options, "frames": frames, "cache": cached}
        )
    return tasks


def large_tasks() -> list[Task]:
    common = {"student": fastestdet(), "teacher": TEACHER, "cache": True, "probe": True}
    sizes = [(100, 4), (120, 6), (140, 4), (100, 6), (160, 4)]
    return [
        common | {"options": {"epochs": epochs, "frozen_layers": 15, "learning_rate": 1e-3}, "frames": frames}
        for frames, epochs in sizes
    ]


def row(figure: str, method: str, tested: str, pairs: Sequence[tuple[float, float]]) -> Row:
    errors = [100 * abs(predicted - real) / abs(real) for predicted, real in pairs]
    return {
        "figure": figure,
        "by": method,
        "tested on": tested,
        "mean_error_%": mean(errors),
        "worst_%": max(errors),
    }


def cost_rows(name: str, pairs: Sequence[tuple[Task, Task]]) -> list[Row]:
    methods = [
        ("memory", "the profiler", "bytes", "bytes"),
        ("time", "the profiler", "seconds", "seconds"),
        ("time", "its sum alone", "by_sum", "seconds"),
        ("time", "a network alone", "by_network", "seconds"),
    ]
    return [
        row(figure, method, name, [(guess[key], task[real]) for guess, task in pairs])
        for figure, method, key, real in methods
    ]


def gain_rows(large: Sequence[Task]) -> list[Row]:
    guesses = [predict([other for other in large if other is not task], [task])[0] for task in large]
    starts, ends = ([task["accuracies"][end] for task in large] for end in (0, -1))
    rows = []
    methods = {"gain": "the other retrainings", "by_probe": "a trial run", "by_first_half": "its first half"}
    for key, method in methods.items():
        runs = [
            (guess[key] or 0, start, end) for guess, start, end in zip(guesses, starts, ends, strict=True)
        ]
        rows.append(row("gain", method, "large", [(gain, end - start) for gain, start, end in runs]))
        rows.append(
            row("final accuracy", method, "large", [(start + gain, end) for gain, start, end in runs])
        )
    noise = [
        (end - start + task["error"], end - start)
        for task, start, end in zip(large, starts, ends, strict=True)
    ]
    return [*rows, row("gain", "the standard error of measuring it", "large", noise)]


def judge(small: Sequence[Task], large: Sequence[Task]) -> list[Row]:
    # A retraining whose labels were refused trained nothing, and a node learns nothing from it.
    small = [task for task in small if task["accuracies"]]
    folds: list[tuple[Task, Task]] = []
    for fold in range(4):
        fitted = [task for index, task in enumerate(small) if index % 4 != fold]
        folds += zip(predict(fitted, small[fold::4]), small[fold::4], strict=True)
    rows = cost_rows(f"{len(small)} small, in four folds", folds)
    for count in (0, 3):
        pairs = list(zip(predict(small[:count], small[3:]), small[3:], strict=True))
        rows += cost_rows(f"small, after {count}", pairs)[:2]
    if large:
        rows += cost_rows("large, after the small", list(zip(predict(small, large), large, strict=True)))
        rows += gain_rows(large)
    return rows


def run(effort: Effort) -> list[Row]:
    if not VISION.exists():
        return [{"skipped": f"needs {VISION}"}]
    small = [train(task, seed) for seed, task in enumerate(small_tasks(12 if effort.quick else 32))]
    return judge(
        small, [] if effort.quick else [train(task, seed) for seed, task in enumerate(large_tasks())]
    )
