"""The manual and `wardgate.api` name the same things."""

import re
from pathlib import Path
from types import ModuleType

from wardgate import api

MANUAL = Path(__file__).parents[3] / "docs" / "writing-a-method.md"
NAMES = {name: value for name, value in vars(api).items() if not name.startswith("_")}
MODULES = {name: value for name, value in NAMES.items() if isinstance(value, ModuleType)}
# Those that the first release's manual told an author to use.
RELEASED = """AnalysisReply Answer Ask Bars Block Boxes Column Counts CrossProducts CrossProductsOutput Done Figure
Guide Heatmap Level Line Method Moments Needs Nothing Number NumberName One Panel Plan Points Predictor Record Refusal
ScoreSums Site Slot Steps Table Text Trees Value VariableName Variances Weights evaluation hookimpl summaries"""


def tables():
    section = MANUAL.read_text(encoding="utf-8").split("## All of `wardgate.api`")[1]
    return [
        [re.findall(r"`(\w+)`", row) for row in table.splitlines()[2:]] for table in re.findall(r"(?:\|.*\n)+", section)
    ]


def test_the_manual_lists_every_name_and_no_other():
    names, modules = tables()
    assert {name for row in names for name in row} == NAMES.keys() - MODULES.keys()
    assert {module for module, *_ in modules} == MODULES.keys()
    assert not [name for module, *examples in modules for name in examples if not hasattr(MODULES[module], name)]


def test_a_drafts_output_is_beside_the_draft():
    for module in (api, *MODULES.values()):
        drafts = [
            name for name, value in vars(module).items() if isinstance(value, type) and api.Draft in value.mro()[1:]
        ]
        assert all(name.replace("MixedSums", "Mixed") + "Output" in vars(module) for name in drafts)


def test_the_first_releases_names_still_work():
    assert not [name for name in RELEASED.split() if not hasattr(api, name)]
