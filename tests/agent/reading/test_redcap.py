"""A synthetic REDCap project: an enrolment form, vital signs at two visits, and a repeating form of adverse events."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.exports import checked, kinds, same_extract
from wardgate.reading.checking import check_data
from wardgate.reading.drafting import draft_study
from wardgate.reading.extract import read_extract
from wardgate.reading.formats import delimited
from wardgate.reading.matching import Matching
from wardgate.study.file import parse_study

DICTIONARY = """\
"Variable / Field Name","Form Name","Section Header","Field Type","Field Label",\
"Choices, Calculations, OR Slider Labels","Field Note","Text Validation Type OR Show Slider Number",\
"Text Validation Min","Text Validation Max",Identifier?,"Branching Logic (Show field only if...)"
study_no,enrolment,,text,Participant code,,,,,,,
mrn,enrolment,,text,Hospital number,,,integer,1,999,y,
intro,enrolment,,descriptive,"Ask these
in order",,,,,,,
stage,enrolment,,radio,<b>Tumour stage</b>,"1, 0 | 2, 1 | 3, 2, or worse",,,,,,
race,enrolment,,checkbox,Race,"1, White | -1, Not said",,,,,,
sbp,vitals,,text,Systolic pressure,,mmHg,integer,60,250,,
pulse,vitals,,text,Heart rate,,,number,,,,
serious,events,,yesno,Was it serious?,,,,,,,
"""
RAW = """\
study_no,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,mrn,stage,race___1,race____1,sbp,pulse,serious
1,enrolment_arm_1,,,71,2,1,0,,,
1,month_1_arm_1,,,,,,,120,60,
1,month_2_arm_1,,,,,,,,70,
1,month_2_arm_1,events,1,,,,,,,1
1,month_2_arm_1,events,2,,,,,,,0
2,enrolment_arm_2,,,72,1,0,1,,,
2,month_1_arm_2,,,,,,,140,80,
2,month_2_arm_2,,,,,,,150,90,
3,enrolment_arm_1,,,73,3,0,0,,,
"""
LABELLED = """\
Participant code,Event Name,Repeat Instrument,Repeat Instance,Hospital number,Tumour stage,Race (choice=White),\
Race (choice=Not said),Systolic pressure,Heart rate,Was it serious?
1,Enrolment (Arm 1: Drug),,,71,1,Checked,Unchecked,,,
1,Month 1 (Arm 1: Drug),,,,,,,120,60,
1,Month 2 (Arm 1: Drug),,,,,,,,70,
1,Month 2 (Arm 1: Drug),Events,1,,,,,,,Yes
1,Month 2 (Arm 1: Drug),Events,2,,,,,,,No
2,Enrolment (Arm 2: Placebo),,,72,0,Unchecked,Checked,,,
2,Month 1 (Arm 2: Placebo),,,,,,,140,80,
2,Month 2 (Arm 2: Placebo),,,,,,,150,90,
3,Enrolment (Arm 1: Drug),,,73,"2, or worse",Unchecked,Unchecked,,,
"""


@pytest.fixture
def files(tmp_path):
    for name, text in {"dictionary": DICTIONARY, "raw": RAW, "labelled": LABELLED}.items():
        (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8-sig")
    return tmp_path


def study_with(files, *names):
    study = parse_study(draft_study(files / "dictionary.csv"), unfinished=True)
    return study.replace(variables={name: study.variables[name] for name in names})


def test_a_study_is_drafted_from_the_data_dictionary(files):
    text = draft_study(files / "dictionary.csv")
    study = parse_study(text.replace("# pulse", "pulse").replace("LOWEST, HIGHEST", "20, 200"), unfinished=True)
    assert study.patient == "study_no" and list(study.variables) == [
        "stage",
        "race___1",
        "race____1",
        "sbp",
        "serious",
        "pulse",
    ]
    stage, sbp = study.variables["stage"], study.variables["sbp"]
    assert (stage.description, stage.codes) == ("Tumour stage", {"1": "0", "2": "1", "3": "2, or worse"})
    assert (sbp.range, sbp.unit) == ((60, 250), "mmHg") and "Left out 'mrn'" in text
    both = parse_study(draft_study(files / "labelled.csv", dictionary=files / "dictionary.csv"), unfinished=True)
    assert both.variables["pulse"].range == (50, 100)


@pytest.mark.parametrize("export", ["raw.csv", "labelled.csv"])
@pytest.mark.parametrize(
    "expected",
    [
        {"stage": [1, 0, 2], "race___1": [1, 0, 0], "race____1": [0, 1, 0]},
        {"stage": [1, 1, 0, 0, 2], "sbp": [120, np.nan, 140, 150, np.nan]},
        {"stage": [1, 1, 0, 2], "serious": [1, 0, 2, 2]},
    ],
    ids=["records", "visits", "instances"],
)
def test_an_export_gives_a_row_for_each_of_what_the_study_uses(files, export, expected):
    check = check_data(files / export, study_with(files, *expected))
    assert check.patients == 3
    for name, values in check.extract().values.items():
        assert_array_equal(values, expected[name], name)


def test_a_records_patient_number_holds_in_all_its_rows(files, monkeypatch):
    study, matching = study_with(files, "stage", "sbp"), Matching().with_patient("mrn")
    whole = read_extract(files / "raw.csv", study, matching=matching)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 128)
    same_extract(whole, read_extract(files / "raw.csv", study, matching=matching))
    assert (len(whole.position), len(set(whole.patient_hash))) == (5, 3)


def test_a_study_of_one_row_a_patient_needs_the_records_column(files):
    study = study_with(files, "stage").replace(patient=None)
    assert kinds(check_data(files / "labelled.csv", study)) == ["repeated-identifier"]
    assert len(read_extract(files / "raw.csv", study, matching=Matching().with_patient("study_no")).position) == 3


def test_a_fixed_value_is_carried_before_a_blank_means_no(tmp_path):
    variables = """
    y = { type = "number", range = [0, 9] }
    smoker = { type = "category", levels = ["no", "yes"], codes = { "" = "no" }, fixed = true }
    """
    text = "record_id,site,y,smoker,redcap_repeat_instance\n1,A,,yes,\n1,,1,,1\n1,,2,,2\n2,B,,,\n2,,3,,1\n"
    sites = checked(tmp_path, text, variables, top='patient = "record_id"', site_column="site").by_site()
    assert {site: one.values["smoker"].tolist() for site, one in sites.items()} == {"A": [1, 1], "B": [0]}
    plain = checked(tmp_path, "id,y,smoker\n1,1,\n1,2,yes\n2,3,\n", variables, top='patient = "id"')
    assert plain.extract().values["smoker"].tolist() == [1, 1, 0]
