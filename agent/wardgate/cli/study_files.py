"""Reading a study file for a command that checks, tries or sends it."""

from pathlib import Path
from typing import TYPE_CHECKING

from wardgate.cli.output import say

if TYPE_CHECKING:
    from wardgate.study.schema import Study


def read_study(path: Path, *, unfinished: bool = False) -> "Study":
    """It says what the file's policy asks in vain."""
    from wardgate.study.file import load_study
    from wardgate.study.limits import policy_notes

    study = load_study(path, unfinished=unfinished)
    for note in policy_notes(study):
        say(f"Note: {note}")
    return study
