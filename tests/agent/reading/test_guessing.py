"""What must not be guessed, and rows that are no patient's."""

import numpy as np
import pytest

from tests.support.exports import checked, kinds, study_of
from wardgate.reading.formats import delimited
from wardgate.reading.matching import Matching, NeedsSetting
from wardgate.reading.preview import preview
from wardgate.reading.suggesting import suggest_matching

AGE = 'age = { type = "number", range = [0, 1000] }\n'
CRP = 'crp = { type = "number", range = [0, 100000] }\n'
SEX = 'sex = { type = "category", levels = ["F", "M"] }\n'
PATIENT = 'patient = "id"'


def test_one_column_never_decides_anothers_decimal_mark_or_order_of_dates(tmp_path):
    assert kinds(checked(tmp_path, 'crp,drugs\n"7,200","1,2"\n950,3\n', CRP)) == ["ambiguous-number"]
    assert kinds(checked(tmp_path, "crp;age\n7.200;1.5\n950;3\n", CRP + AGE)) == ["ambiguous-number"]
    assert checked(tmp_path, 'crp,age\n7.200,"1,2"\n', CRP).extract().values["crp"].tolist() == [7.2]
    assert kinds(checked(tmp_path, 'crp,age\n7.200,"1,2"\n', CRP + AGE)) == ["ambiguous-number"]
    seen = 'seen = { type = "date", range = [2000-01-01, 2030-01-01] }'
    assert kinds(checked(tmp_path, "seen,printed\n01/02/2020,12/31/2020\n", seen)) == ["ambiguous-date"]


@pytest.mark.parametrize(
    ("code", "other"), [("042", "0042"), ("042", "42"), ("42", "042"), ("250.1", "250.10"), ("1000", "1e3")]
)
def test_codes_that_are_only_the_same_number_differ(tmp_path, code, other):
    variable, text = (
        f'dx = {{ type = "category", levels = ["a", "b"], codes = {{ "{code}" = "b" }} }}',
        f"dx\n{code}\n{other}\n",
    )
    assert [one.value for one in checked(tmp_path, text, variable).open[0].examples] == [other]
    matching = Matching().with_value("dx", code, "b").with_value("dx", other, "a")
    assert checked(tmp_path, text, variable, matching).extract().values["dx"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("wanted", "column", "same"),
    [
        ("race___1", "race____1", False),
        ("q1_1", "q11", False),
        ("day 1", "day -1", False),
        ("q1_1", "Q1.1", True),
        ("scl70", "Scl 70", True),
        ("weight (kg)", "Weight..kg.", True),
    ],
)
def test_punctuation_that_matters_in_a_columns_name(tmp_path, wanted, column, same):
    variable = f'x = {{ type = "number", column = "{wanted}", range = [0, 9] }}'
    assert kinds(checked(tmp_path, f"n,{column}\n1,1\n", variable)) == ([] if same else ["missing-column"])
    assert suggest_matching(preview(tmp_path / "extract.csv"), study_of(variable)) == Matching()


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("notes", [("cough", '"', '"', "ok"), ('"big', "lump", '5"', "ok"), ("a", "b", "c", '"')])
def test_a_stray_quotation_mark_swallows_no_row(tmp_path, separator, notes):
    rows = [("id", "note", "age"), *((str(at), note, str(50 + at)) for at, note in enumerate(notes))]
    text = "".join(separator.join(row) + "\n" for row in rows)
    assert checked(tmp_path, text, AGE, top=PATIENT).extract().values["age"].tolist() == [50, 51, 52, 53]


def test_a_stray_quotation_mark_beyond_the_start_is_asked_about(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 40)
    text = "id,note,age\n" + "".join(f"{at},ok,50\n" for at in range(9)) + '9,",60\n10,",70\n'
    with pytest.raises(NeedsSetting, match="row 11 is never closed"):
        checked(tmp_path, text, AGE)
    assert checked(tmp_path, text, AGE, Matching().with_layout(quotes="ordinary")).rows == 11


def test_a_note_of_several_lines_is_one_cell_and_a_ditto_mark_is_no_blank(tmp_path):
    text = 'id,note,age,sex\n1,"first\nthen a, b, c, d, e",50,F\n2,,60,M\n'
    assert checked(tmp_path, text, AGE).extract().values["age"].tolist() == [50, 60]
    assert kinds(checked(tmp_path, 'id\tsex\n1\tF\n2\t"\n', SEX)) == ["unknown-code"]


@pytest.mark.parametrize(
    "text",
    [
        '"id"\t"age"\n"1"\t101\t50\n"2"\t102\t60\n',
        '"id" "age"\n"a" 101 50\n"b" 102 60\n',
        "id\tage\n1\t101\t50\n4\t102\t60\n",
    ],
)
def test_row_names_as_r_writes_them(tmp_path, text):
    assert checked(tmp_path, text, AGE, top=PATIENT).extract().values["age"].tolist() == [50, 60]


NUMBERED = "id,age,crp,sex\n1,20,3,F\n2,30,4,M\n3,46,8,M\n"
NAMED = "id,age,crp,sex\nAnn,20,3,F\nBo,30,4,M\nCy,46,8,M\n"
BY_WARD = "ward,age,crp\nA,20,3\nA,30,4\nA,46,8\nA,32,5\n"


@pytest.mark.parametrize(
    ("text", "top", "rows"),
    [
        (NUMBERED + "Yhteensä,96,15,\nKeskiarvo,32,5,\n", PATIENT, [5, 6]),
        (NUMBERED + "合計,96,,\n", "", [5]),
        (NUMBERED + ",96,15,\n", "", [5]),
        (NUMBERED + "N = 3,,,\n,,,\nPrinted on 2 May 2024,,,\n", PATIENT, [5, 7]),
        (NUMBERED + "Ward A,96,15,\n" + "".join(f"{at},40,1,F\n" for at in range(4, 30)), PATIENT, [5]),
        (NUMBERED + NUMBERED.replace("\n1", "\n4").replace("\n2", "\n5").replace("\n3", "\n6"), PATIENT, [5]),
        (NUMBERED.replace("\n", "\n,years,mg/L,\n", 1), "", [2]),
        (NUMBERED + "Sum,96,15,\nSD,13,3,\nMin,20,3,\nMax,46,8,\n", PATIENT, [5, 6, 7, 8]),
        (NUMBERED + "-----,,,\n", PATIENT, [5]),
        (NUMBERED + ",,,\n2024-05-02,,,\n", PATIENT, [6]),
        (NAMED + "Ogółem,96,15,\nŚrednia,32,5,\n", PATIENT, [5, 6]),
        (NAMED + "* from the ward system,,,\n", PATIENT, [5]),
        (BY_WARD + "Moyenne,32,5\n", "", [6]),
        (BY_WARD + "Ward B,,\n" + "B,50,2\nB,51,9\n" * 9, "", [6]),
        ("age,crp\n20,3\n30,4\n46,8\nSource: the register,\n", "", [5]),
    ],
)
def test_a_row_that_is_no_patient_is_known_by_its_shape(tmp_path, text, top, rows):
    (problem,) = checked(tmp_path, text, AGE + CRP, top=top).open
    assert problem.kind == "total-row" and sorted(row for one in problem.examples for row in one.rows) == rows
    extract = checked(tmp_path, text, AGE + CRP, Matching().resolve("total-row", "", "drop"), top).extract()
    assert extract.values["age"][:3].tolist() == [20, 30, 46] and not np.isnan(extract.values["age"]).any()


def test_totals_are_found_at_the_end_of_a_file_of_many_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 512)
    text = "id,age\n" + "".join(f"P{at},{at % 90}\n" for at in range(300)) + "Mean,44\n"
    assert kinds(checked(tmp_path, text, AGE, top=PATIENT)) == ["total-row"]


def test_ordinary_rows_are_seldom_taken_for_totals(tmp_path):
    rng, asked = np.random.default_rng(0), 0
    first_columns = {
        "id": lambda at: str(at),
        "code": lambda at: rng.bytes(4).hex(),
        "name": lambda at: "".join(rng.choice(list("abcdefgh"), 6)),
        "ward": lambda at: rng.choice(["north", "south"]),
    }
    for name, first in [*first_columns.items()] * 25:
        rows = [
            [first(at), rng.integers(18, 90), rng.integers(30), rng.choice(["F", "M"])]
            for at in range(rng.integers(8, 40))
        ]
        lines = [",".join([row[0], *(str(cell) * (rng.random() > 0.05) for cell in row[1:])]) for row in rows]
        asked += "total-row" in kinds(checked(tmp_path, "\n".join([f"{name},age,crp,sex", *lines]), AGE + CRP + SEX))
    assert asked <= 1


def test_a_blank_can_mean_a_level_or_a_number(tmp_path):
    text, died = (
        "id,died,crp\n1,Y,\n2,,4\n3,,\n",
        'died = { type = "category", levels = ["no", "yes"], codes = { Y = "yes" } }\n',
    )
    assert [(one.kind, one.settings) for one in checked(tmp_path, text + "4,Y,1\n", died).problems] == [
        ("one-level", {"code": "=LEVEL"})
    ]
    read = checked(tmp_path, text, died + CRP, Matching().with_value("died", "", "no").with_value("crp", "", "0"))
    assert [column.tolist() for column in read.extract().values.values()] == [[1, 0, 0], [0, 4, 0]]
    assert checked(tmp_path, text, died.replace("Y =", '"" = "no", Y =')).extract().values["died"].tolist() == [1, 0, 0]
