from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cohorts import SECRET, make_cohort, make_extract
from wardgate_gate.cohort.criteria import Criteria, Criterion, Needs, Split
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.errors import Refusal
from wardgate_gate.variables import Category, Number

STAGE = Category(levels=("1", "2", "3", "4"), ordered=True)
KIND = Category(levels=("a", "b", "c", "d"))
YES = Category(levels=("no", "yes"))
AGE = Number(range=(0, 100))


def with_counts(*counts):
    return np.repeat(np.arange(len(counts)), counts)


@pytest.mark.parametrize(
    ("variable", "counts", "labels"),
    [
        (STAGE, (30, 30, 43, 4), ["1", "2", "3 or 4", "missing"]),
        (STAGE, (30, 0, 0, 30), ["1", "2", "3", "4", "missing"]),
        (KIND, (50, 4, 20, 30), ["a", "b or c", "d", "missing"]),
        (KIND, (50, 6, 20, 6), ["a", "b or d", "c", "missing"]),
        (KIND, (50, 6, 0, 30), ["a", "b or c or d", "missing"]),
        (KIND, (20, 50, 0, 20, 3), ["a", "b or missing", "c", "d"]),
        (KIND, (3, 0, 0, 0, 40), ["a or b or c or d or missing"]),
    ],
)
def test_thin_levels_merge(variable, counts, labels):
    cohort = make_cohort({"x": variable}, {"x": with_counts(*counts)})
    assert [variable.label(group) for group in cohort.groups("x")] == labels


@given(st.lists(st.integers(0, 25), min_size=3, max_size=12), st.booleans(), st.integers(3, 12), st.integers(1, 3))
def test_every_group_is_empty_or_has_k_distinct_patients(counts, ordered, k, visits):
    codes = with_counts(*counts)
    patient = np.random.default_rng(0).permutation(len(codes)) // visits
    if len(set(patient)) < k:
        return
    variable = Category(levels=tuple(map(str, range(len(counts) - 1))), ordered=ordered)
    groups = make_cohort({"x": variable}, {"x": codes}, patient, k=k).groups("x")
    assert sorted(code for group in groups for code in group) == list(range(len(counts)))
    assert all(not 0 < len(set(patient[np.isin(codes, group)])) < k for group in groups)


def test_a_histogram_shows_neither_its_minimum_nor_its_maximum():
    ages = np.random.default_rng(0).uniform(30, 70, 60)
    groups = make_cohort({"age": AGE}, {"age": ages}).groups("age")
    assert AGE.label(groups[0]).startswith("0 to ") and AGE.label(groups[-2]).endswith(" to 100")
    assert all(np.isin(AGE.encode(ages), group).sum() >= 11 for group in groups[:-1])


def test_models_see_a_groups_largest_member_but_the_outcome_as_it_is():
    cohort = make_cohort({"x": STAGE, "y": STAGE}, dict.fromkeys("xy", with_counts(30, 30, 43, 4)), outcomes=("y",))
    rows = cohort.for_model("y")
    assert np.bincount(rows.values["x"]).tolist() == [30, 30, 47]
    assert np.bincount(rows.values["y"]).tolist() == [30, 30, 43, 4]


def test_no_threshold_lies_inside_a_merged_group():
    cohort = make_cohort({"y": STAGE}, {"y": with_counts(30, 5, 40, 50)}, outcomes=("y",))
    assert cohort.thresholds("y") == (1, 3)


def test_a_level_must_be_thick_among_those_with_a_known_outcome():
    outcome = np.concatenate([np.arange(60) % 2, np.full(15, 2), np.arange(9) % 2])
    cohort = make_cohort({"x": YES, "y": YES}, {"x": with_counts(72, 12), "y": outcome}, outcomes=("y",))
    assert cohort.groups("x")[0] == (0, 1)


@pytest.mark.parametrize(("lacking", "left"), [(4, 0), (11, 11), (46, 50)])
def test_neither_those_with_a_number_nor_those_without_are_few(lacking, left):
    ages = np.concatenate([np.full(lacking, np.nan), np.arange(50 - lacking)])
    train = make_cohort({"age": AGE}, {"age": ages}).train
    assert train.lacks("age").sum() == left
    if not left:
        assert set(train.values["age"][train.position < lacking]) == {np.nanmedian(ages)}


def test_a_few_patients_without_an_outcome_are_left_out():
    cohort = make_cohort({"y": YES}, {"y": with_counts(30, 30, 3)}, outcomes=("y",))
    assert cohort.train.patients == 60


def test_tables_and_models_do_not_differ_by_a_few_whose_outcome_comes_late():
    outcome = np.arange(200) // 2 % 2
    outcome[[0, 2, 4, *range(100, 140)]] = 2
    cohort = make_cohort({"y": YES}, {"y": outcome}, np.arange(200) // 2, outcomes=("y",))
    tabled, modelled = (np.bincount(rows.first.values["y"]) for rows in (cohort.train, cohort.for_model("y")))
    assert tabled.tolist() == [*modelled, 20]


def inferential_extract():
    values = {"a": with_counts(40, 24), "b": np.r_[np.arange(40) % 2, np.zeros(20), np.ones(4)], "y": np.arange(64.0)}
    values["y"][0] = np.nan
    return make_extract({"a": YES, "b": YES, "y": AGE}, values)


INFERENTIAL = (Needs(outcomes=("y",), inferential=("a", "b", "y")),)


def test_an_inferential_model_leaves_out_incomplete_cases_and_thin_cells():
    cohort = prepare(inferential_extract(), Criteria(needs=INFERENTIAL), 11, SECRET)
    assert sorted(cohort.train.position) == list(range(1, 60))
    assert cohort.preparation.share_left_out == 4 / 63


def test_the_analyst_must_agree_to_losing_over_five_percent(site):
    study = site.join(inferential_extract(), {}, needs=INFERENTIAL)
    with pytest.raises(Refusal, match=r"6\.3% of the complete cases"):
        site.desk.agreements.freeze(study, site.desk.agreements.prepare(study, inferential_extract()))


def parts_of(extract, secret=SECRET, **criteria):
    cohort = prepare(extract, Criteria(**criteria), 11, secret)
    return {part: set(extract.row_hash[rows.position]) for part, rows in cohort.parts.items()}


def test_a_patients_part_depends_on_the_secret_and_on_no_study():
    everyone = make_extract({"age": AGE}, {"age": np.arange(5000) % 100})
    some = make_extract({"age": AGE}, {"age": np.zeros(900)}, rows=np.arange(900)[::-1])
    split = Split(validation=0.1, test=0.3)
    parts = parts_of(everyone, split=split)
    assert [len(members) / 5000 for members in parts.values()] == pytest.approx([0.6, 0.1, 0.3], abs=0.02)
    assert all(members <= parts[part] for part, members in parts_of(some, split=split).items())
    assert parts_of(everyone, split=Split(test=0.4))["train"] == parts["train"]
    assert parts_of(everyone, b"another", split=split) != parts


def test_shares_come_in_tenths():
    with pytest.raises(ValueError, match=r"multiple of 0\.1"):
        Split(test=0.21)


def test_eligibility_a_temporal_split_and_the_last_row():
    values = {"age": [10, 30, 50, 20, 90, np.nan, 5, 60, 55]}
    extract = make_extract({"age": AGE}, values, patient=[1, 1, 1, 2, 2, 2, 3, 4, 4])
    criteria = {
        "eligibility": (Criterion(variable="age", at_least=18),),
        "split": Split(test=Criterion(variable="age", above=55)),
        "order_by": "age",
    }
    assert parts_of(extract, keep="last", **criteria) == {"train": {2}, "validation": set(), "test": {4, 7}}
    assert parts_of(extract, **criteria)["train"] == {1, 2, 3, 4, 7, 8}
    assert parts_of(extract, evaluate_only=True, keep="first", **criteria)["test"] == {1, 3, 8}


def test_a_cohort_survives_storage():
    cohort = prepare(inferential_extract(), Criteria(split=Split(test=0.2)), 11, SECRET)
    again = Cohort.from_bytes(cohort.to_bytes())
    assert again.preparation == cohort.preparation
    for part, rows in cohort.parts.items():
        np.testing.assert_array_equal(again.parts[part].key, rows.key)
        np.testing.assert_equal(again.parts[part].values, rows.values)


@pytest.mark.parametrize("many_rows", [10, 10**6])
def test_an_extract_for_one_use_gives_the_same_cohort_with_each_patients_rows_in_the_files_order(
    monkeypatch, many_rows
):
    monkeypatch.setattr("wardgate_gate.cohort.rows._MANY_ROWS", many_rows)
    rng = np.random.default_rng(0)
    values, patient = (
        {"age": rng.uniform(0, 100, 9000), "kind": rng.integers(4, size=9000)},
        rng.integers(2000, size=9000),
    )
    kept = make_extract({"age": AGE, "kind": KIND}, values, patient)
    spent, criteria = replace(kept, values=dict(kept.values), once=True), Criteria(split=Split(test=0.3))
    cohort = prepare(spent, criteria, 11, SECRET)
    assert cohort.to_bytes() == prepare(kept, criteria, 11, SECRET).to_bytes()
    assert not spent.values and len(kept.values) == 2
    for rows in (cohort.train, cohort.parts["test"]):
        assert np.array_equal(np.lexsort((rows.position, rows.key)), np.arange(len(rows)))
        assert np.array_equal(rows.values["age"], values["age"][rows.position])
        assert rows.patients == len(set(patient[rows.position]))
