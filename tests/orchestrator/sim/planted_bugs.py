"""Shows that the seeded fault test can fail: plants each bug in a copy of the project, and runs the test.

Run it by hand, as `./dev run python tests/orchestrator/sim/planted_bugs.py`.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


@dataclass(frozen=True)
class Bug:
    name: str
    file: str
    right: str
    wrong: str
    symptom: str


BUGS = [
    Bug(
        "A command is committed before the journal knows of it",
        "orchestrator/core/ledger.cpp",
        "if (run.detachment && !repeatable &&",
        "if (false && !repeatable &&",
        "started twice",
    ),
    Bug(
        "A part does not expire at its run's deadline",
        "orchestrator/core/host.cpp",
        "if (part.running == part.unfinished) return;",
        "if (part.running <= part.unfinished) return;",
        "after its deadline",
    ),
    Bug(
        "A hold that is not committed is never released",
        "orchestrator/core/ledger.cpp",
        "if (part.state != OwnedPart::State::offered) peers_.send_along",
        "if (part.state > OwnedPart::State::held) peers_.send_along",
        "leaked",
    ),
]


def failures(copy: Path) -> list[str]:
    subprocess.run([copy / "dev", "build", "seeded_faults_test"], check=True, stdout=subprocess.DEVNULL)
    test = copy / "build/tests/orchestrator/sim/seeded_faults_test"
    done = subprocess.run([test], capture_output=True, text=True, check=False)
    return re.findall(r"^seed \d+: .*", done.stdout, re.MULTILINE)


def is_caught(copy: Path, bug: Bug) -> bool:
    path = copy / bug.file
    source = path.read_text()
    if source.count(bug.right) != 1:
        sys.exit(f"{bug.file} has changed, so this can no longer be planted: {bug.name}")
    path.write_text(source.replace(bug.right, bug.wrong))
    seen = [failure for failure in failures(copy) if bug.symptom in failure]
    path.write_text(source)
    print(
        f"{bug.name}: " + (f"caught by {len(seen)} seeds, first {seen[0]}" if seen else "NOT CAUGHT"),
        flush=True,
    )
    return bool(seen)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "canopy")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("build", "build-*", ".*"))
        if without_bugs := failures(copy):
            sys.exit(f"the test fails without any planted bug: {without_bugs[0]}")
        caught = [is_caught(copy, bug) for bug in BUGS]
    return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
