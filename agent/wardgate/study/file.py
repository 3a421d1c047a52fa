"""Reading the study file."""

import tomllib
from pathlib import Path

import tomli_w

from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study


def load_study(path: Path) -> Study:
    return check_strictly(Study, tomllib.loads(path.read_text(encoding="utf-8-sig")))


def study_text(study: Study) -> str:
    return tomli_w.dumps(study.model_dump(exclude_defaults=False, exclude_none=True))
