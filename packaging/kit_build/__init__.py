"""The steps that build a kit."""

import subprocess
from pathlib import Path

PACKAGING = Path(__file__).resolve().parents[1]
PROJECT = PACKAGING.parent


class BuildError(Exception):
    """One plain message, with the remedy."""


def run(*command: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    """What it printed, which is shown only if it fails."""
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise BuildError(f"{' '.join(map(str, command))[:300]} failed:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout
