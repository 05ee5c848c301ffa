"""Runs bench-drift, which replays FastestDet's evidence of the third-party stills."""

import json
import subprocess
import tempfile

from live import ROOT, VISION
from report import Row

PROGRAM = ROOT / "build/bench/drift/bench-drift"
FIRST_SEED = 1000  # the defaults were chosen on seeds below this


def experiments(seeds_by_name: dict[str, int]) -> list[Row]:
    """The experiments share the evidence of each picture, which is computed once."""
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as cache:
        for name, seeds in seeds_by_name.items():
            command = [PROGRAM, name, VISION, FIRST_SEED, seeds, cache]
            rows += map(json.loads, subprocess.check_output(list(map(str, command))).splitlines())
    return rows
