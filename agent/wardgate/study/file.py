"""Reading the study file."""

import tomllib
from pathlib import Path

from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study


def load_study(path: Path) -> Study:
    return check_strictly(Study, tomllib.loads(path.read_text(encoding="utf-8-sig")))
