import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.exports import checked, study_of
from wardgate.reading.matching import Matching
from wardgate.reading.preview import preview
from wardgate.reading.suggesting import meaning_of, suggest_matching
from wardgate_gate.errors import Refusal

VARIABLES = """
weight = { type = "number", range = [30, 150], unit = "kg" }
sex = { type = "category", levels = ["female", "male"], fixed = true }
"""
PATIENT = 'patient = "id"'
MESSY = "id,weight,sex\n1,70,female\n1,70,female\n1,71,male\n2,<35,x\n3,pending,x\n4,999,male\n,60,male\n"


def test_every_problem_is_listed_at_once(tmp_path):
    check = checked(tmp_path, MESSY, VARIABLES + 'age = { type = "number", range = [0, 99] }', top=PATIENT)
    assert [(one.kind, one.variable, one.rows) for one in check.open] == [
        ("missing-column", "age", 0),
        ("no-patient", "", 1),
        ("unknown-code", "sex", 2),
        ("not-a-number", "weight", 2),
        ("out-of-range", "weight", 1),
        ("duplicate-row", "", 1),
        ("changed-trait", "sex", 2),
    ]
    with pytest.raises(Refusal) as refusal:
        check.extract()
    for part in ("no column 'age'", "Column 'sex'", "'x' in rows 5, 6", "Column 'weight'", "'999' in row 7"):
        assert part in str(refusal.value)


def test_each_choice_takes_effect_and_is_recorded(tmp_path):
    matching = Matching().with_value("weight", "PENDING", None).with_value("sex", "x", "Male")
    choices = {"no-patient": "drop", "not-a-number": "number", "out-of-range": "missing", "duplicate-row": "drop"}
    for kind, action in (choices | {"changed-trait": "first"}).items():
        matching = matching.resolve(kind, "", action)
    check = checked(tmp_path, MESSY, VARIABLES, Matching.from_bytes(matching.to_bytes()), PATIENT)
    extract = check.extract()
    assert (check.rows, check.left_out, extract.position.tolist()) == (7, 2, [0, 2, 3, 4, 5])
    assert_array_equal(extract.values["weight"], [70, 71, 35, np.nan, np.nan])
    assert_array_equal(extract.values["sex"], [0, 0, 1, 1, 1])
    assert sum(problem.action is not None for problem in check.problems) == 5
    assert "out-of-range: treat as missing" in matching.summary() and "PENDING" not in str(matching.summary())


@pytest.mark.parametrize(("action", "sex"), [("missing", [2, 2, 2, 0]), ("drop", [0]), ("first", [1, 1, 1, 0])])
def test_a_changed_trait(tmp_path, action, sex):
    text, top = "id,weight,sex\n1,72,female\n1,70,\n1,71,male\n2,60,female\n", PATIENT + '\nrows.order_by = "weight"'
    matching = Matching().resolve("changed-trait", "sex", action)
    assert checked(tmp_path, text, VARIABLES, matching, top).extract().values["sex"].tolist() == sex


def test_an_undeclared_trait_that_seldom_changes_is_pointed_out(tmp_path):
    text = "id,weight,sex\n" + "".join(f"{n // 2},{60 + n % 2},{'male' if n else 'female'}\n" for n in range(200))
    check = checked(tmp_path, text, VARIABLES.replace(", fixed = true", ""), top=PATIENT)
    assert [(one.kind, one.variable, one.blocks) for one in check.problems] == [("seldom-changes", "sex", False)]


def test_identical_rows(tmp_path):
    text = "id,weight,sex\n1,70,male\n1,70,male\n001,70,male\n"
    alone = checked(tmp_path, text.replace("id,", "bed,"), VARIABLES)
    assert [one.kind for one in alone.problems] == ["identical-rows", "one-level"]
    assert len(alone.extract().position) == 3
    assert checked(tmp_path, text, VARIABLES, top=PATIENT).open[0].examples[0].rows == (3,)
    many = "id,weight,sex\n" + "".join(f"{n // 10},{60 + n % 10},male\n" for n in range(3000))
    assert not checked(tmp_path, many + "0,60,male\n", VARIABLES, top=PATIENT).open
    assert checked(tmp_path, many + "a,60,male\n" * 2, VARIABLES, top=PATIENT).open


def test_a_second_row_where_the_study_takes_one(tmp_path):
    text, top = (
        "site,id,weight,sex\na,1,70,male\nB,1,71,male\nb ,1,72,male\nb,2,7e1,male\n",
        PATIENT + '\nrows.keep = "one"',
    )
    assert checked(tmp_path, text, VARIABLES, None, top, site_column="site").open[0].examples[0].rows == (4,)
    matching = Matching().resolve("duplicate-patient", "", "drop")
    sites = checked(tmp_path, text, VARIABLES, matching, top, site_column="site").by_site()
    assert {name: extract.position.tolist() for name, extract in sites.items()} == {"a": [0], "b": [1, 3]}


@pytest.mark.parametrize(
    ("last", "kind"),
    [("Total,140,", "total-row"), ("1.23457E+15,70,male", "rounded-patient"), ("(2 rows)", "broken-row")],
)
def test_rows_that_are_no_patients(tmp_path, last, kind):
    text = f"id,weight,sex\n1,70,male\n2,70,male\n{last}\n"
    assert [one.kind for one in checked(tmp_path, text, VARIABLES, top=PATIENT).open] == [kind]
    assert (
        len(checked(tmp_path, text, VARIABLES, Matching().resolve(kind, "", "drop"), PATIENT).extract().position) == 2
    )


def test_a_wrong_unit_is_not_hidden_by_treating_outliers_as_missing(tmp_path):
    text = "weight,sex\n" + "".join(f"{pounds},male\n" for pounds in range(140, 260, 10))
    matching = Matching().resolve("out-of-range", "weight", "missing")
    (problem,) = checked(tmp_path, text, VARIABLES, matching).open
    assert problem.kind == "wrong-unit" and "in lb" in problem.advice and problem.settings == {"factor": "0.45359237"}
    check = checked(tmp_path, text, VARIABLES, matching.with_match("weight", factor=0.45359237))
    assert not check.open and check.extract().values["weight"][0] == pytest.approx(63.5029318)


def test_a_conversion_does_not_carry_a_value_over_its_limit(tmp_path):
    variables, matching = 'x = { type = "number", range = [0, 110] }', Matching().with_match("x", factor=100)
    assert checked(tmp_path, "x\n1.1\n", variables, matching).extract().values["x"].tolist() == [110]


def test_a_variable_that_the_site_lacks(tmp_path):
    check = checked(tmp_path, "Weight (kg)\n70\n", VARIABLES, Matching().with_match("sex", absent=True))
    assert {name: values.tolist() for name, values in check.extract().values.items()} == {"weight": [70], "sex": [2]}


def test_a_choice_that_does_not_apply_is_refused(tmp_path):
    with pytest.raises(Refusal, match="choices are: missing, drop"):
        Matching().resolve("out-of-range", "weight", "keep")
    with pytest.raises(Refusal, match="Did you mean 'male'"):
        checked(tmp_path, MESSY, VARIABLES, Matching().with_value("sex", "x", "mael"))
    with pytest.raises(Refusal, match="leave out every row"):
        checked(tmp_path, "weight,sex\n1,male\n", VARIABLES, Matching().resolve("out-of-range", "", "drop")).extract()


def test_suggestions_are_made_but_never_applied_unasked(tmp_path):
    text = "MRN,Body weight (lb),Gender,height\n1,150,F,1\n2,NA,M,1\n3,160,2,1\n"
    assert len(checked(tmp_path, text, VARIABLES, top=PATIENT).open) == 3
    study = study_of(VARIABLES, PATIENT)
    seen = preview(tmp_path / "extract.csv", study)
    assert (seen.rows[0], seen.layout.separator, seen.values("height")) == (("1", "150", "F", "1"), ",", {"1": 3})
    matching = suggest_matching(seen, study)
    assert (matching.patient, matching.match("weight").column) == ("MRN", "Body weight (lb)")
    assert meaning_of(seen, study, matching, "sex") == {"F": "female", "M": "male", "2": None}
    corrected = suggest_matching(seen, study, matching.with_value("sex", "2", None).with_value("sex", "f", "male"))
    extract = checked(tmp_path, text, VARIABLES, corrected, PATIENT).extract()
    np.testing.assert_allclose(extract.values["weight"], [68.0388555, np.nan, 72.5747792])
    assert extract.values["sex"].tolist() == [1, 1, 2]
    assert extract.sources == {"weight": "body_weight_lb", "sex": "gender"}


def test_height_is_not_suggested_for_weight(tmp_path):
    (path := tmp_path / "a.csv").write_text("height,sex\n170,male\n")
    assert suggest_matching(preview(path), study_of(VARIABLES)) == Matching()
