"""Where the workspace is, unless told otherwise. It imports nothing heavy: the window asks while it opens."""

import os
from pathlib import Path

from wardgate_gate.trust.disk import long_path


def default_folder() -> Path:
    return Path(os.environ.get("WARDGATE_WORKSPACE") or Path.home() / "Wardgate")


def holds_a_workspace(folder: Path) -> bool:
    return long_path(folder / "workspace.db").exists()
