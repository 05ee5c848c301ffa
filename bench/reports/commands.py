"""Empty tasks and commands a second, beside HyperQueue and bare posix_spawn."""

import shutil
import statistics
import subprocess
import sys

from live import ROOT
from report import Effort, Row, Target
from subjects import BENCH, canopy_tree, figure_from, measure
from support.wheels import wheels_folder

COMMANDS = ROOT / "build/bench/bench-commands"
# HyperQueue's worker finds its server by the machine's name.
SET_UP = 'ip link set lo up && hostname localhost && exec "$@"'
ISOLATED = ["unshare", "--map-root-user", "--net", "--uts", "sh", "-c", SET_UP, "sh"]


def hyperqueue_rate(count: int) -> float:
    packages = wheels_folder("hyperqueue==0.27.0", "cloudpickle", "tqdm")
    driver = BENCH / "peers/hyperqueue_driver.py"
    return figure_from(*ISOLATED, "env", f"PYTHONPATH={packages}", sys.executable, driver, count)


def command_rate(mode: str, count: int) -> float:
    with canopy_tree(second_node=False):
        return figure_from(COMMANDS, mode, count)


def play_round(count: int) -> dict[str, float]:
    return {
        "empty": measure("canopy", "independent"),
        "canopy": command_rate("canopy", count),
        "hyperqueue": hyperqueue_rate(count),
        "background": command_rate("background", count),
        "spawn": figure_from(COMMANDS, "spawn", count),
    }


def run(effort: Effort) -> list[Row]:
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], check=False).returncode != 0:
        return [{"what": "skipped: HyperQueue needs a network namespace, which `unshare` could not make"}]
    rounds = [play_round(1_500 if effort.quick else 5_000) for _ in range(effort.rounds)]
    rates = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}

    def row(work: str, ours: str, least_ratio: float) -> Row:
        ratio = rates[ours] / rates["hyperqueue"]
        return {
            "A second": work,
            "Canopy": rates[ours],
            "HyperQueue": rates["hyperqueue"],
            "Ratio": ratio,
            "Target": Target(least=least_ratio).verdict(ratio),
        }

    def command_row(work: str, ours: str) -> Row:
        floor: Row = {"posix_spawn": rates["spawn"], "Ratio to that": rates[ours] / rates["spawn"]}
        return row(work, ours, 1) | floor

    return [
        row("Empty tasks (HyperQueue's emptiest is /bin/true)", "empty", 2),
        command_row("Commands", "canopy"),
        command_row("Commands, no deadline", "background"),
    ]
