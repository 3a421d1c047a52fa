"""Where the workspace is, unless told otherwise. It imports nothing, since the window asks while it is opening."""

import os
from pathlib import Path


def default_folder() -> Path:
    return Path(os.environ.get("WARDGATE_WORKSPACE") or Path.home() / "Wardgate")


def holds_a_workspace(folder: Path) -> bool:
    return (folder / "workspace.db").exists()
