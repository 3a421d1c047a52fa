"""The manual and `wardgate.api` name the same things."""

import re
from pathlib import Path

from wardgate import api

MANUAL = Path(__file__).parents[3] / "docs" / "writing-a-method.md"


def test_the_manual_lists_every_name_and_no_other():
    table = MANUAL.read_text(encoding="utf-8").split("## All of `wardgate.api`")[1]
    assert set(re.findall(r"`(\w+)`", table)) - {"parts"} == {name for name in vars(api) if not name.startswith("_")}
