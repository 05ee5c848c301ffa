"""Installs the peers that come only as Python wheels, each in a folder of its own beside the toolchain."""

import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "canopy")


def wheels_folder(*requirements: str) -> Path:
    """For PYTHONPATH. It holds just these packages, and nothing that they depend on."""
    folder = CACHE / ("wheels-" + "".join(filter(str.isalnum, "".join(requirements))))
    if not (folder / ".complete").exists():
        print(f"Installing {', '.join(requirements)} in {folder}", file=sys.stderr)
        options = [
            "--quiet",
            "--root-user-action=ignore",
            "--no-deps",
            "--only-binary=:all:",
            "--upgrade",
            f"--target={folder}",
        ]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *requirements], check=True)
        (folder / ".complete").touch()
    return folder
