"""What a study may ask."""

import pytest

from wardgate.study.file import load_study
from wardgate.study.limits import check_limits, policy_notes
from wardgate.study.relations import overlaps, related
from wardgate_gate.errors import Refusal
from wardgate_gate.variables import Number

HEAD = """title = "A study"
analyses = { table1 = { method = "describe" } }
[variables]
age = { type = "number", range = [16, 100] }
record = { type = "number", range = [0, 1000] }
weight = { type = "number", range = [30, 200] }
height = { type = "number", range = [1, 2.2] }
seen = { type = "date", range = [2015-01-01, 2024-12-31] }
bmi = { type = "number", range = [10, 80], ratio = ["weight", "height"], power = 2 }
"""


@pytest.fixture
def study(tmp_path):
    def load(text):
        (tmp_path / "study.toml").write_text(HEAD + text, encoding="utf-8")
        return load_study(tmp_path / "study.toml")

    return load


def derived(name, how):
    return f'{name} = {{ type = "number", range = [0, 10], {how} }}\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            'x = { type = "number", range = [16, 100], grid = [47.3112, 47.3113] }',
            r"x.grid: 47.3112 is so exact.* 47.3",
        ),
        ('x = { type = "number", range = [16, 100], grid = [47.3, 47.4] }', "so close that one person"),
        ('x = { type = "number", range = [16, 100], grid = 250 }', "at most 200 steps"),
        ('x = { type = "number", range = [16, 100], missing = [47.3112] }', "x.missing: 47.3112 is so exact"),
        ('x = { type = "number", range = [16, 100], missing = ["47,3112"] }', "x.missing: 47.3112 is so exact"),
        ('x = { type = "category", levels = ["a", "b"], bands = "age", cuts = [47.31] }', "x.cuts: 47.31"),
        ('x = { type = "date", range = [1950-01-01, 2000-01-01], missing = ["1957-03-02"] }', "a possible date"),
        ('[[eligibility]]\nvariable = "age"\nat_least = 47.31', r"eligibility\[1\].at_least"),
        ('[[eligibility]]\nvariable = "seen"\nat_least = 2020-03-17', "first day of a month"),
        ('[split]\ntest = { variable = "seen", above = 2020-03-01 }', "split.test.above.*last day"),
        (derived("x", 'ratio = ["age", "record"]'), "range must exclude zero"),
        (derived("x", 'ratio = ["age", "bmi"]'), "must be read from a column"),
        (derived("x", 'ratio = ["age", "height"], power = 4'), "at most 3"),
        (derived("x", 'difference = ["bmi", "weight"]'), "same column"),
        (derived("x", 'difference = ["bmi", "age"]') + derived("y", 'difference = ["x", "record"]'), "in 3 steps"),
        ("".join(derived(f"x{n}", 'column = "AGE"') for n in range(4)), "5 variables from the column age"),
    ],
)
def test_a_study_that_could_point_at_one_person_is_refused(study, text, cause):
    with pytest.raises(Refusal, match=cause):
        check_limits(study(text))


def test_usual_cuts_codes_and_derivations_pass(study):
    usual = study(
        'size = { type = "category", levels = ["a", "b", "c"], bands = "bmi", cuts = [18.5, 25] }\n'
        'glucose = { type = "number", range = [20, 1000], grid = [100, 126], missing = [999, -1.234, "?"] }\n'
        '[[eligibility]]\nvariable = "seen"\nat_least = 2016-02-01\nat_most = 2020-02-29\n'
    )
    check_limits(usual)
    assert related(usual) == {"bmi": ("size",), "size": ("bmi",)}


def test_the_cells_that_two_variables_from_one_column_can_share(study):
    found = overlaps(
        study(
            'old = { type = "category", levels = ["no", "yes"], bands = "age", cuts = [65] }\n'
            'decade = { type = "category", levels = ["a", "b", "c"], bands = "age", cuts = [65, 80] }\n'
            'grade = { type = "category", levels = ["0", "1", "2"], missing = [9] }\n'
            'ill = { type = "category", column = "grade", levels = ["no", "yes"], '
            'codes = { 0 = "no", 1 = "yes", 2 = "yes", 9 = "no" } }\n'
        )
    )
    assert found["old"] == {"age": (), "decade": ((0, 0), (1, 1), (1, 2))}
    assert (found["age"]["old"], found["weight"]) == (((-1, 0), (-1, 1)), {"bmi": ()})
    assert found["grade"]["ill"] == ((0, 0), (1, 1), (2, 1), (3, 0))


@pytest.mark.parametrize(("bounds", "step"), [((16, 100), 0.1), ((0, 100), 0.5), ((0, 1), 0.005), ((0, 1e6), 5000)])
def test_the_round_step(bounds, step):
    assert Number(range=bounds).round_step == pytest.approx(step)


def test_a_policy_that_asks_for_a_smaller_k_points_to_the_waiver(study):
    assert "[waivers] k = 5" in policy_notes(study("[policy]\nk = 5"))[0]
    assert not policy_notes(study("[policy]\nk = 20"))
