import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wardgate.study.file import load_study, parse_study, study_text
from wardgate.study.mistakes import check_strictly
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record

TEXT = """
title = "A study"
patient = "id"
retain_until = 2035-01-01
rows = { keep = "first", order_by = "seen" }
eligibility = [{ variable = "age", at_least = 18 }, { variable = "sex", one_of = ["male"] }]
split = { validation = 0.1, test = { variable = "seen", at_least = 2022-01-01 } }
sites.traits = { rural = ["North"] }
policy.k = 20

[variables]
born = { type = "date", range = [1900-01-01, 2020-01-01], input_only = true }
seen = { type = "date", range = [2020-01-01, 2024-01-01] }
age = { type = "number", range = [0, 100], difference = ["seen", "born"], unit = "years", grid = [18, 65.5] }
band = { type = "category", bands = "age", cuts = [65], levels = ["young", "old"] }
sex = { type = "category", levels = ["female", "male"], codes = { 0 = "female" }, missing = ["?", 9] }

[analyses.one]
method = "any"
terms = ["age", ["age", "sex"]]
spline = { knots = [1.0, 2] }
"""


def test_a_study_reads_back_equal():
    study = parse_study(TEXT)
    assert parse_study(study_text(study)) == study == type(study).from_bytes(study.to_bytes())
    assert list(study.gate_variables()) == ["seen", "age", "band", "sex"]


@settings(max_examples=30)
@given(st.text(min_size=1, max_size=20), st.sampled_from(["=cmd()", "<script>", "../x", 'a"b\\', "a.b", "é 1"]))
def test_any_text_reads_back_equal(title, name):
    study = parse_study(TEXT)
    spec = study.variables["sex"].replace(levels=("male", name), codes={name * 2: name})
    study = study.replace(title=title, variables=study.variables | {name: spec}, analyses={name: study.analyses["one"]})
    assert parse_study(study_text(study)) == study


def test_the_public_studies_load(shared):
    for path in (shared / "studies").glob("*.toml"):
        assert parse_study(study_text(study := load_study(path))) == study


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("title", "titel", "titel: unknown key. Did you mean 'title'?"),
        ("range = [0", "rnage = [0", "variables.age.rnage: unknown key. Did you mean 'range'?"),
        ('"number"', '"numbr"', "variables.age: type cannot be 'numbr'. Did you mean 'number'?"),
        ('"first"', '"frist"', "rows.keep: cannot be 'frist'. Did you mean 'first'?"),
        ("at_least = 2022", "atleast = 2022", "split.test.atleast: unknown key. Did you mean 'at_least'?"),
        ("[0, 100]", '["0", 100]', "variables.age.range[1]: must be a number, not '0'."),
        ("[0, 100]", "[100, 0]", "variables.age: range must be [lowest, highest]"),
        ("[0, 100]", "[0, inf]", "variables.age.range[2]: must be a finite number"),
        ("0.1", "0.15", "split.validation: must be a multiple of 0.1"),
        ("k = 20", "k = 2", "policy.k: must be at least 3."),
        ('0 = "female"', '0 = "femal"', "variables.sex: codes maps 0 to 'femal', which is no level. Did you mean"),
        ('0 = "female"', '0.5 = "female"', "variables.sex.codes.0: must be text in quotes, not a table"),
        ('"?", 9', '"?", 0', "variables.sex: '0' stands both for a level and for a missing value"),
        ('variable = "age"', 'variable = "agee"', "eligibility[1].variable: the study has no variable 'agee'. Did"),
        ('variable = "age"', 'variable = "born"', "eligibility[1].variable: 'born' is input_only"),
        ('variable = "age"', 'variable = "sex"', "eligibility[1].at_least: 'sex' is a category"),
        ('["male"]', '["mael"]', "eligibility[2].one_of: 'sex' has no level 'mael'. Did you mean 'male'?"),
        ("at_least = 18", "above = 100", "eligibility[1]: no value in the range"),
        ("at_least = 2022-01-01", "at_least = 2022", "split.test.at_least: must be a date"),
        ('"years"', '"year"', "variables.age.unit: dates differ by a unit of time. Did you mean 'years'?"),
        ('["seen", "born"]', '["seen", "age"]', "variables.age: 'age' must be declared above"),
        ('bands = "age"', 'bands = "seen"', "variables.band: bands and ratios need numbers"),
        ("[65]", "[65, 70]", "variables.band: 2 levels need 1 rising cuts"),
        ("[65]", "[650]", "variables.band.cuts: must lie within"),
        ("band =", "AGE =", "variables.AGE: names must differ"),
        ('patient = "id"', "", "rows: needs patient"),
        ('patient = "id"', 'patient = "Sex"', "variables.sex: the patient's identifier cannot be a variable"),
        (', order_by = "seen"', "", "rows.order_by: is needed"),
        ('method = "any"', "", "analyses.one.method: is required"),
        ('"A study"', "“A study”", "This is not valid TOML"),
        ("retain", "format = 2\nretain", "format: 2 is from a newer Wardgate"),
        ("[1.0, 2]", "[" * 20 + "]" * 20, "analyses.one.spline: is nested more than"),
        ("[1.0, 2]", "[" * 5000 + "]" * 5000, "It is nested more than"),
        ("terms", "a." * 20000 + "a", "It is nested more than"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_one_message_that_names_its_key(right, wrong, message):
    with pytest.raises(Refusal) as refusal:
        parse_study(TEXT.replace(right, wrong, 1))
    assert str(refusal.value).startswith(message) and "\n" not in str(refusal.value)


def test_a_methods_options_are_checked_the_same_way():
    class Options(Record):
        max_rounds: int
        rate: float = 1

    with pytest.raises(Refusal) as refusal:
        check_strictly(Options, {"max_round": 3, "rate": True}, "analyses.risk")
    assert str(refusal.value).splitlines() == [
        "analyses.risk.max_round: unknown key. Did you mean 'max_rounds'?",
        "analyses.risk.rate: must be a number, not true.",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty"), (b"\xff\xfe\x00", "UTF-8"), (b"#" * (2 << 20), "too large")],
    ids=["empty", "binary", "large"],
)
def test_a_file_that_is_no_study(tmp_path, content, message):
    (tmp_path / "study.toml").write_bytes(content)
    with pytest.raises(Refusal, match=message):
        load_study(tmp_path / "study.toml")


def test_the_manuals_example_loads(request):
    manual = (request.config.rootpath / "docs" / "study-file.md").read_text("utf-8")
    assert "bmi" in parse_study(manual.split("```toml")[1].split("```")[0]).variables
