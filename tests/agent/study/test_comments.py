import tomllib

import pytest

from wardgate.study.comments import edited_text
from wardgate.study.file import parse_study, study_text
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study

ORIGINAL = """\
# Agreed at the spring meeting.
title = "Ward #4" # a working title

[variables]
# Demographics
age = { type = "number", range = [18, 100] } # at admission
sex = { type = "category", levels = ["f", "m"], ordered = false } # as recorded
weight = { type = "number", range = [30, 200] } # in kg

[variables.stage] # from pathology
type = "category"
levels = ["I", "II"] # III is too rare

[[eligibility]] # adults
variable = "age"
at_least = 20

[[eligibility]]
variable = "age"
at_most = 90 # the registry's limit

[analyses.table1] # for the paper
method = "describe"
"""


def rename(tables):
    tables["variables"] = {name.replace("sex", "gender"): spec for name, spec in tables["variables"].items()}


@pytest.mark.parametrize(
    ("edit", "lost"),
    [
        (lambda tables: tables.update(title="New", question="Why?", patient="id", split={"test": 0.3}), []),
        (lambda tables: tables["variables"]["age"].update(range=[0, 110], unit="years"), []),
        (lambda tables: tables["variables"]["stage"].update(levels=["I", "II", "III"], codes={"1": "I"}), []),
        (lambda tables: tables["variables"].update(height={"type": "number", "range": [1, 2]}), []),
        (lambda tables: tables["variables"].pop("weight"), ["in kg"]),
        (lambda tables: tables["eligibility"].pop(0), ["adults"]),
        (lambda tables: tables["eligibility"].append({"variable": "sex", "one_of": ["f"]}), []),
        (lambda tables: tables["analyses"].update(shift={"method": "noniid"}), []),
        (rename, []),
    ],
)
def test_an_edit_keeps_the_comments_where_they_were(edit, lost):
    edit(tables := tomllib.loads(ORIGINAL))
    study = check_strictly(Study, tables)
    saved = edited_text(study, ORIGINAL)
    assert study_text(parse_study(saved)) == study_text(study)
    comments = [line.rpartition("# ")[2] for line in ORIGINAL.splitlines() if "# " in line]
    assert [comment for comment in comments if comment not in saved] == lost
    assert "\n[analyses.table1] # for the paper" in saved and "\n# title" not in saved, saved


def test_an_unchanged_study_is_saved_as_it_was_written():
    assert edited_text(parse_study(ORIGINAL), ORIGINAL) == ORIGINAL
