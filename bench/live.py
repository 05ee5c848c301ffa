"""Trees of real nodes on loopback, for benchmarks."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CANOPY = ROOT / "build/bin/canopy"
SHARED_DATA = ROOT.parent / "shared/data"
VISION = SHARED_DATA / "vision"
Json = Mapping[str, Any]


@dataclass
class Submission:
    """A `canopy submit` that is under way. Its lines go to a file, so that it never waits for a reader."""

    process: subprocess.Popen[bytes]
    lines: Path

    def runs(self) -> list[Json]:
        if self.process.wait(timeout=900) not in (0, 1):
            raise RuntimeError(f"{self.process.args!r} failed")
        return [json.loads(line) for line in self.lines.read_text().splitlines()]


@dataclass
class Tree:
    home: Path
    files: int = 0

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, "CANOPY_HOME": str(self.home)}

    def new_file(self, content: Json | None = None) -> Path:
        self.files += 1
        path = self.home / f"{self.files}.json"
        path.write_text("" if content is None else json.dumps(content))
        return path

    def start(self, *arguments: object) -> Submission:
        lines = self.new_file()
        with lines.open("w") as output:
            command = [str(word) for word in (CANOPY, *arguments, "--json")]
            return Submission(subprocess.Popen(command, stdout=output, env=self.environment), lines)

    def submit(self, graph: Json, node: str, count: int = 1, rate: float | None = None) -> Submission:
        schedule = [] if rate is None else ["--rate", f"{rate:.6f}"]
        return self.start("submit", self.new_file(graph), "--node", node, "--count", count, *schedule)


@contextmanager
def live_tree(nodes: Sequence[Json]) -> Iterator[Tree]:
    with tempfile.TemporaryDirectory() as home:
        tree, log = Tree(Path(home)), Path(home, "log")
        command = [str(CANOPY), "up", str(tree.new_file({"nodes": nodes}))]
        with (
            log.open("w") as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=tree.environment) as up,
        ):
            try:
                if up.stdout is None or up.stdout.readline() != b"ready\n":
                    raise RuntimeError(log.read_text())
                yield tree
            finally:
                up.terminate()
