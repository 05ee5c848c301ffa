"""How well a student's boxes agree with a teacher's."""

from tree import Json


def overlap(a: Json, b: Json) -> float:
    """Intersection over union."""
    (ax, ay, a_width, a_height), (bx, by, b_width, b_height) = a["xywh"], b["xywh"]
    width = max(0, min(ax + a_width, bx + b_width) - max(ax, bx))
    height = max(0, min(ay + a_height, by + b_height) - max(ay, by))
    shared = width * height
    return float(shared / (a_width * a_height + b_width * b_height - shared)) if shared else 0.0


def matches(student: Json, teacher: Json) -> int:
    """How many of the student's boxes in one image each have a box of the teacher's to themselves."""
    unclaimed = list(teacher["boxes"])
    for box in student["boxes"]:
        alike = [
            (overlap(box, other), i) for i, other in enumerate(unclaimed) if other["label"] == box["label"]
        ]
        if alike and max(alike)[0] >= 0.5:
            del unclaimed[max(alike)[1]]
    return len(teacher["boxes"]) - len(unclaimed)


def agreement(student: list[Json], teacher: list[Json]) -> float:
    """The F1 score over the same images."""
    boxes = sum(len(image["boxes"]) for image in student + teacher)
    return 2 * sum(map(matches, student, teacher)) / max(boxes, 1)
