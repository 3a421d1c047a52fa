"""Who the patient is, and what the analyst sees of what was read."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.support.exports import checked, kinds
from wardgate.reading.checking import check_data
from wardgate.reading.drafting import draft_study
from wardgate.reading.extract import patient_hash_of, read_by_site
from wardgate.reading.matching import Matching
from wardgate.study.file import load_study, parse_study
from wardgate_gate.errors import Refusal

VARIABLES = """
age = { type = "number", range = [0, 110] }
sex = { type = "category", levels = ["F", "M"], codes = { 1 = "F", 2 = "M", 3 = "M" } }
"""


def visits(column, people=30, each=4, shuffled=False):
    rng, person = np.random.default_rng(0), np.repeat(np.arange(people), each)
    traits = {"age": rng.integers(20, 90, people)[person], "sex": np.array(["F", "M"])[person % 2]}
    table = pd.DataFrame({"visit_id": 100 + np.arange(len(person)), column: [f"K{at}" for at in person], **traits})
    return table.sample(frac=1, random_state=0).to_csv(index=False) if shuffled else table.to_csv(index=False)


def drafted(folder, text):
    (path := folder / "sample.csv").write_text(text, encoding="utf-8")
    return parse_study(draft_study(path), unfinished=True)


@pytest.mark.parametrize(
    ("column", "people", "shuffled"),
    [
        ("record_id", 3, False),
        ("PatientNr", 3, True),
        ("pat_mrn_id", 3, False),
        ("ID", 3, True),
        ("tunnus", 30, False),
        ("tunnus", 30, True),
    ],
)
def test_visits_never_count_as_people(tmp_path, column, people, shuffled):
    text = visits(column, people, shuffled=shuffled)
    for top, matching in (("", None), ("", Matching().with_one_row_each()), ('patient = "visit_id"', None)):
        (problem,) = checked(tmp_path, text, VARIABLES, matching, top).open
        assert (problem.kind, problem.settings) == ("repeated-identifier", {"patient": column})
    assert (
        checked(tmp_path, text, VARIABLES, Matching().with_patient(column), 'patient = "visit_id"').patients == people
    )
    study = drafted(tmp_path, text)
    assert study.patient == column and list(study.variables) == ["age", "sex"]


def test_a_column_that_repeats_and_is_no_patients_can_be_kept(tmp_path):
    assert not checked(tmp_path, visits("id"), VARIABLES, Matching().resolve("repeated-identifier", "", "keep")).open
    assert not checked(tmp_path, visits("hospital_id"), VARIABLES).open
    assert not checked(tmp_path, "site,id,age,sex\nA,1,50,F\nB,1,60,M\nB,2,9,M\n", VARIABLES, site_column="site").open


def test_a_site_names_the_patients_column_where_the_study_has_none(tmp_path):
    text, matching = "nr,age,sex\n7,50,F\n8,60,M\n7,51,F\n", Matching().with_patient("nr")
    assert kinds(checked(tmp_path, text, VARIABLES, matching)) == ["duplicate-patient"]
    extract = checked(tmp_path, text, VARIABLES, matching.resolve("duplicate-patient", "", "drop")).extract()
    assert extract.patient_hash.tolist() == [patient_hash_of("7"), patient_hash_of("8")]


def test_a_site_may_affirm_in_place_of_a_column_that_it_lacks(tmp_path):
    affirmed, top = Matching().with_one_row_each(), 'patient = "mrn"'
    assert kinds(checked(tmp_path, "age,sex\n50,F\n", VARIABLES, top=top)) == ["missing-column"]
    assert checked(tmp_path, "age,sex\n50,F\n", VARIABLES, affirmed, top).extract().patient_hash is None
    assert kinds(checked(tmp_path, "mrn,age,sex\n1,50,F\n1,51,F\n", VARIABLES, affirmed, top)) == ["duplicate-patient"]
    assert affirmed.summary() == ["patient: the analyst affirms that each row is another person"]
    assert not affirmed.with_patient("mrn").one_row_each


def test_the_identifier_feeds_no_variable(tmp_path):
    for matching in (Matching().with_patient("age"), Matching().with_patient("nr").with_match("age", column="NR")):
        assert kinds(checked(tmp_path, "nr,age,sex\n7,50,F\n8,60,M\n", VARIABLES, matching)) == ["identifier-variable"]


def test_visits_that_differ_only_in_an_unused_or_unread_cell_are_no_copies(tmp_path):
    text, matching = (
        "id,age,sex,day\n1,50,F,1\n1,50,F,2\n2,x,M,1\n2,y,M,1\n",
        Matching().resolve("not-a-number", "", "missing"),
    )
    assert not checked(tmp_path, text, VARIABLES, matching, 'patient = "id"').open


def test_the_lungs_without_their_patient_column_are_refused(shared):
    study, data = load_study(shared / "studies" / "lungs.toml").replace(patient=None), shared / "data" / "lungs.csv"
    with pytest.raises(Refusal, match="Column 'patient' seems to identify patients"):
        read_by_site(data, study, "site")
    assert "duplicate-patient" in kinds(check_data(data, study, Matching().with_patient("patient"), site_column="site"))


def test_no_identifier_becomes_a_level(tmp_path):
    rows = (f"{at},H{1000 + at % 3},{5550001 + at % 4},{'ab'[at % 2]},P{at // 12}" for at in range(36))
    study = drafted(tmp_path, "\n".join(("mrn,kennung,koodi,arm,kuka", *rows)))
    assert (study.patient, list(study.variables)) == ("mrn", ["arm"])


def test_a_patient_never_becomes_the_header(tmp_path):
    book = openpyxl.Workbook()
    for row in [[None, "age", None, "sex"], *([at, 50 + 3 * at, 2 * at, "FM"[at % 2]] for at in range(9))]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert list(parse_study(draft_study(tmp_path / "a.xlsx"), unfinished=True).variables) == ["age", "sex"]
    with pytest.raises(Refusal, match="no row that names its columns"):
        drafted(tmp_path, "Ann,F,yes\nBo,M,no\nCy,M,yes\nDi,F,no\n")


def test_what_was_read_agrees_with_pandas(tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"id": rng.integers(80, size=200), "age": rng.uniform(20, 90, 200).round(2)})
    table["sex"] = rng.choice(["1", "2", "3", ""], 200)
    check = checked(tmp_path, table.to_csv(index=False), VARIABLES, top='patient = "id"')
    (age, *sex), counts = check.lines(), table.sex.value_counts()
    assert f"Read 200 rows from extract.csv. By the column 'id', that is {table.id.nunique()} patients" in check.summary
    assert age[2:4] == (f"{table.age.min():g} to {table.age.max():g}, median {table.age.median():.5g}", "200")
    bars = pd.cut(table.age, 10).value_counts(sort=False)
    assert ["_▁▂▃▄▅▆▇█".index(bar) for bar in age[4]] == np.ceil(8 * bars / bars.max()).tolist()
    assert [int(line[3]) for line in sex] == [counts["1"], counts["2"] + counts["3"], counts[""]]
    assert set(sex[1][4].split(", ")) == {f"'{code}' ({counts[code]})" for code in "23"}
    assert [one.kind for one in check.problems] == ["shared-level"]


def test_a_total_does_not_widen_a_drafted_range(tmp_path):
    rows = "".join(f"{at},{40 + 3 * at}\n" for at in range(10))
    assert drafted(tmp_path, f"id,age\n{rows}Summe,535\n") == drafted(tmp_path, f"id,age\n{rows}")
