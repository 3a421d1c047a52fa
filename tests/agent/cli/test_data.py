import csv
import re
import shlex

import pytest

from wardgate.cli import run
from wardgate.reading.extract import read_extract
from wardgate.reading.matching import load_matching
from wardgate.study.file import load_study

STUDY = """title = "A study"
patient = "id"
[variables]
weight = { type = "number", range = [30, 150], unit = "kg", description = "=cmd()" }
band = { type = "category", column = "@age", levels = ["<65", ">=65"], codes = { 1 = "<65" }, missing = [9] }
heavy = { type = "category", bands = "weight", cuts = [100], levels = ["no", "yes"] }
"""


@pytest.fixture
def wardgate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY)

    def command(line):
        status = run(shlex.split(line))
        return status, "".join(capsys.readouterr())

    return command


def test_the_options_that_the_check_prints_resolve_its_problems(wardgate, tmp_path):
    (data := tmp_path / "a.csv").write_text("MRN;Weight (lb);@age\n1;150,5;1\n2;pending;old\n3;NA;9\n")
    status, said = wardgate("check-data study.toml a.csv")
    suggested = " ".join(re.findall(r"^  (--.*)$", said, re.MULTILINE))
    assert status == 1 and "--patient-column MRN" in suggested and "--factor weight=0.45359237" in suggested
    status, said = wardgate(f"check-data study.toml a.csv {suggested} --save-matching m.json")
    assert status == 1 and "'pending' in row 3" in said and "--resolve weight:not-a-number=missing" in said
    choices = "--resolve weight:not-a-number=missing --code 'band:old=>=65'"
    status, said = wardgate(f"check-data study.toml a.csv --matching m.json {choices} --save-matching m.json")
    assert status == 0 and "Chosen: treat as missing" in said
    extract = read_extract(
        data, load_study(tmp_path / "study.toml", unfinished=True), matching=load_matching(tmp_path / "m.json")
    )
    assert extract.values["band"].tolist() == [0, 1, 2] and extract.values["weight"][0] == pytest.approx(68.2656517)
    assert wardgate(f"check-data study.toml a.csv --accept-suggestions {choices}")[0] == 0


def test_the_table_lists_the_values_that_were_resolved_as_missing(wardgate, tmp_path):
    (tmp_path / "a.csv").write_text("id,weight,@age\n1,70,1\n2,pending,old\n3,999,9\n4,pending,old\n5,,1\n")
    resolved = "--resolve not-a-number=missing --resolve unknown-code=missing --resolve out-of-range="
    for action, weights in (
        ("missing", "4 'pending' (2), '999' (1), blank (1)"),
        ("drop", "3 'pending' (2), blank (1)"),
    ):
        status, said = wardgate(f"check-data study.toml a.csv {resolved}{action}")
        missing = [" ".join(line.split()) for line in re.findall(r"\(missing\)(.*)", said)]
        assert status == 0 and missing[0] == weights and "'old' (2), '9' (1)" in missing[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--column wieght=x", "Did you mean 'weight'?"),
        ("--column weight", "VARIABLE=COLUMN"),
        ("--factor weight=1,5", "not a number"),
        ("--factor weight=0", "must be above 0"),
        ("--factor band=2", "takes no factor"),
        ("--code weight:x=heavy", "no text can stand for"),
        ("--resolve out-of-rang=drop", "Did you mean 'out-of-range'?"),
        ("--resolve out-of-range=fix", "The choices are"),
        ("--separator ab", "separator"),
        ("--header-row 0", "at least 1"),
        ("--save-matching a.csv", "not a saved matching"),
    ],
)
def test_a_mistaken_option(wardgate, tmp_path, options, message):
    (tmp_path / "a.csv").write_text("id,weight,@age\n1,70,1\n")
    status, said = wardgate(f"check-data study.toml a.csv {options}")
    assert status == 1 and message in said


def test_a_refusal_names_the_option_that_mends_it(wardgate, tmp_path):
    (tmp_path / "a.csv").write_text("1,70,1\n2,80,1\n")
    assert "give the header's row (--header-row N)" in wardgate("check-data study.toml a.csv")[1]
    (tmp_path / "a.csv").write_text("site,patients,event_rate\nA,100,0.1\nB,300,0.2\nTotal,400,\n")
    assert "(--resolve total-row=drop)" in wardgate("forecast study.toml a.csv")[1]


def test_the_check_shows_what_was_read(wardgate, tmp_path):
    (tmp_path / "a.csv").write_text("id,weight,@age\n1,70,1\n1,80,\n2,120,\n")
    status, said = wardgate("check-data study.toml a.csv --code band:=>=65")
    assert status == 0 and "2 patients in 3 rows" in said and "70 to 120, median 80" in said
    assert re.search(r"<65 +1 +'1' \(1\)\n +>=65 +2 +blank \(2\)", said)


def test_the_dictionary_and_the_template(wardgate, tmp_path):
    assert wardgate("dictionary study.toml --out d.csv")[0] == wardgate("template study.toml --out t.csv")[0] == 0
    rows = list(csv.DictReader((tmp_path / "d.csv").read_text("utf-8-sig").splitlines()))
    assert [row["column"] for row in rows] == ["id", "weight", "'@age", ""]
    assert (rows[1]["description"], rows[2]["allowed values"]) == ("'=cmd()", "<65 (code 1); >=65")
    with (tmp_path / "t.csv").open("a") as template:
        template.write("1,70,>=65\n")
    assert wardgate("check-data study.toml t.csv")[0] == 0
    assert "already holds rows" in wardgate("template study.toml --out t.csv")[1]
    assert "is not a data dictionary" in wardgate("dictionary study.toml --out t.csv")[1]


def test_a_drafted_study_reads_its_sample_and_quotes_no_patient(wardgate, tmp_path):
    rows = [f"{n},Person {n},Note {n},{41.37 + n:.2f},{'ab?'[n % 3]},{n % 2},{n % 28 + 1}/03/2021" for n in range(30)]
    (tmp_path / "a.csv").write_text("\n".join(["Patient ID,Full name,Remark,Body mass,Group,Died,Seen", *rows]))
    assert wardgate("draft-study a.csv --out draft.toml")[0] == wardgate("check-data draft.toml a.csv")[0] == 0
    study, text = load_study(tmp_path / "draft.toml", unfinished=True), (tmp_path / "draft.toml").read_text()
    kinds = {name: spec.type for name, spec in study.variables.items()}
    assert kinds == {"body_mass": "number", "group": "category", "died": "category", "seen": "date"}
    assert (study.patient, study.variables["body_mass"].range) == ("Patient ID", (30, 80))
    assert "Person" not in text and "Note 1" not in text and "41.37" not in text
    assert "already exists" in wardgate("draft-study a.csv --out draft.toml")[1]
