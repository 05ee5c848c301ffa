"""Checks the folder order of docs/architecture.md, and that tests/ mirrors the source folders."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# A folder may include only from those before it.
ORDER = [
    "base",
    "hwgraph",
    "tasks",
    "predictors",
    "traverser",
    "orchestrator/policies",
    "orchestrator/core",
    "orchestrator/wire",
    "orchestrator/node",
    "orchestrator/client",
    "orchestrator/sim",
    "orchestrator/plan",
    "cli",
    "python",
    "examples",
    "bench",
    "tests",
]
TESTS_OF_NO_ONE_FOLDER = {"fuzz", "properties", "support", "system"}


def wrong_includes() -> Iterator[str]:
    for index, folder in enumerate(ORDER):
        allowed = tuple(f"{earlier}/" for earlier in ORDER[: index + 1])
        for file in sorted((ROOT / folder).rglob("*")):
            if file.suffix not in {".c", ".cpp", ".cu", ".h"}:
                continue
            for header in re.findall(r'^#include "(.*/.*)"', file.read_text(), re.MULTILINE):
                if not header.startswith(allowed):
                    yield f"{file.relative_to(ROOT)} may not include {header}"


def stray_tests() -> Iterator[str]:
    tests = ROOT / "tests"
    for folder in sorted({file.parent.relative_to(tests) for file in tests.rglob("*_test.cpp")}):
        if folder.parts[0] not in TESTS_OF_NO_ONE_FOLDER and not (ROOT / folder).is_dir():
            yield f"tests/{folder} mirrors no source folder"


if __name__ == "__main__":
    sys.exit("\n".join([*wrong_includes(), *stray_tests()]) or None)
