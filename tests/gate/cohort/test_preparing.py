from dataclasses import replace

import numpy as np
import pytest

from tests.support.cohorts import SECRET, make_extract
from wardgate_gate.cohort.criteria import Criteria, Criterion, Needs, Split
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.variables import Category, Number

KIND = Category(levels=("a", "b", "c", "d"))
YES = Category(levels=("no", "yes"))
AGE = Number(range=(0, 100))


def small_extract():
    values = {"a": np.repeat([0, 1, 2], [60, 3, 1]), "y": np.where(np.arange(64) < 2, np.nan, np.arange(64.0))}
    return make_extract({"a": YES, "y": AGE}, values)


def test_nobody_is_recoded_filled_in_or_dropped():
    extract = small_extract()
    train = prepare(extract, Criteria(needs=(Needs(outcomes=("y",), inferential=("a", "y")),)), 11, SECRET).train
    assert sorted(train.position) == list(range(64))
    np.testing.assert_equal(train.values, {name: values[train.position] for name, values in extract.values.items()})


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
    cohort = prepare(small_extract(), Criteria(split=Split(test=0.2)), 11, SECRET)
    again = Cohort.from_bytes(cohort.to_bytes())
    assert again.preparation == cohort.preparation
    for part, rows in cohort.parts.items():
        np.testing.assert_array_equal(again.parts[part].key, rows.key)
        np.testing.assert_equal(again.parts[part].values, rows.values)


def test_an_extract_for_one_use_gives_the_same_cohort_with_each_patients_rows_in_the_files_order():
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
