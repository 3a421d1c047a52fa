"""Run a study twice with one patient more, or with a cut-off moved by a year."""

from dataclasses import replace

import numpy as np
import pytest

from tests.attacks.forgetful import forgetful
from tests.support.cohorts import SECRET, examine, make_extract
from tests.support.sites import roomy_slot
from wardgate_gate.cohort import preparing
from wardgate_gate.cohort.criteria import Criteria, Criterion, Split
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.errors import Refusal
from wardgate_gate.release.reply import CohortAccount
from wardgate_gate.variables import Category, Number

VARIABLES = {"age": Number(range=(0, 100), grid=(65,)), "hiv": Category(levels=("no", "yes"))}
AGE = np.repeat(np.arange(20, 90), 4).astype(float)
HIV = (np.arange(len(AGE)) % 3 == 0).astype(int)
TABLE, AGES = {"t": Counts(variables=("hiv",))}, {"t": Counts(variables=("age",))}


def extract(keep=slice(None), *, age=AGE, identified=False, **variables):
    who = np.arange(len(AGE))[keep]
    return make_extract(VARIABLES | variables, {"age": age[keep], "hiv": HIV[keep]}, who if identified else None, who)


def infected(extract, **criteria):
    return forgetful(extract, TABLE["t"], **criteria)["counts"][1]


def only(**bounds):
    return {"eligibility": (Criterion(variable="age", **bounds),)}


@pytest.mark.parametrize("identified", [(False, False), (True, True), (True, False), (False, True)])
def test_one_patient_more(site, identified):
    assert infected(extract()) - infected(extract(slice(-1))) == HIV[-1] == 1
    assert site.answer(extract(slice(-1), identified=identified[0]), TABLE)[0]
    assert site.answer(extract(identified=identified[1]), TABLE) == ({}, {"t": "near-cohort"})


def test_an_eligibility_cut_off_moved_by_a_year(site):
    assert infected(extract(), **only(at_least=65)) - infected(extract(), **only(at_least=66)) == HIV[AGE == 65].sum()
    assert site.answer(extract(), TABLE, **only(at_least=65))[0]
    assert site.answer(extract(), TABLE, **only(at_least=66)) == ({}, {"t": "near-cohort"})


def test_a_bands_cut_off_moved_by_a_year(site):
    assert forgetful(extract(), AGES["t"])["counts"][1] - forgetful(moved(66), AGES["t"])["counts"][1] == 4
    assert site.answer(extract(), AGES)[0]
    assert site.answer(moved(66), AGES) == ({}, {"t": "near-cell"})


def moved(*cuts):
    return replace(extract(), variables=VARIABLES | {"age": Number(range=(0, 100), grid=cuts)})


def test_a_cut_off_hidden_among_other_cuts(site):
    site.answer(moved(40, 65), AGES)
    assert site.answer(moved(30, 50, 66, 80), AGES) == ({}, {"t": "near-cell"})


def test_a_cohort_against_an_earlier_cell(site):
    site.answer(extract(), AGES)
    assert site.answer(extract(), TABLE, **only(at_least=66)) == ({}, {"t": "near-cohort"})


def test_three_cohorts_that_leave_a_gap(site):
    assert HIV.sum() - HIV[AGE < 50].sum() - HIV[AGE > 50].sum() == HIV[AGE == 50].sum()
    assert site.answer(extract(), TABLE, **only(below=50))[0] and site.answer(extract(), TABLE, **only(above=50))[0]
    assert site.answer(extract(), TABLE) == ({}, {"t": "near-cohort"})


def test_two_bandings_of_one_column_in_one_study(site):
    variables = {"age": VARIABLES["age"], "band": Category(levels=("young", "old"))}
    twice = replace(make_extract(variables, {"age": AGE, "band": AGE >= 66}), sources=dict.fromkeys(variables, "age"))
    outputs, withheld = site.answer(twice, {"band": Counts(variables=("band",)), **AGES})
    assert (list(outputs), withheld) == (["band"], {"t": "near-cell"})


def test_a_refreshed_extract_with_one_value_corrected(site):
    corrected = AGE.copy()
    corrected[0] += 40
    assert (corrected.mean() - AGE.mean()) * len(AGE) == pytest.approx(40)
    mean = {"t": Moments(variable="age")}
    site.answer(extract(identified=True), mean)
    assert site.answer(extract(age=corrected, identified=True), mean) == ({}, {"t": "changed-values"})


def with_another_column(keep=slice(None), **options):
    """A row is known by all of its values, so no row of this file has the key that it had."""
    return replace(one := extract(keep, **options), row_hash=one.row_hash + np.uint64(10**6))


@pytest.mark.parametrize("levels", [("no", "yes"), ("negative", "positive")])
def test_one_patient_more_in_a_file_that_gained_a_column(site, levels):
    assert site.answer(extract(slice(-1)), TABLE)[0]
    assert site.answer(with_another_column(hiv=Category(levels=levels)), TABLE) == ({}, {"t": "near-cohort"})


def test_a_cut_off_moved_in_a_file_that_gained_a_column(site):
    assert site.answer(extract(), AGES)[0]
    assert site.answer(with_another_column(), AGES | {"u": TABLE["t"]})[1] == {}
    assert site.answer(replace(with_another_column(), variables=moved(66).variables), AGES)[1] == {"t": "near-cell"}


def test_other_patients_in_another_file_hold_nothing(site):
    drafts = TABLE | {"u": Moments(variable="age")}
    site.answer(extract(), drafts)
    assert site.answer(with_another_column(slice(-1), age=AGE + np.arange(len(AGE)) % 2 / 2), drafts)[1] == {}


def test_one_patient_more_under_another_patient_column(site):
    assert site.answer(extract(slice(-1), identified=True), TABLE)[0]
    other = replace(one := extract(identified=True), patient_hash=one.patient_hash + np.uint64(10**6))
    assert site.answer(other, TABLE) == ({}, {"t": "near-cohort"})


def test_a_second_reading_of_one_column_that_calls_one_value_missing(site):
    age = np.where(np.arange(len(AGE)) < 3, 99, AGE)
    values = {"age": age, "but": np.where(age == 99, np.nan, age)}
    variables = dict.fromkeys(values, Number(range=(0, 100), grid=1))
    twice = replace(make_extract(variables, values), sources=dict.fromkeys(values, "age"))
    drafts = {name: Moments(variable=name) for name in values}
    cohort = prepare(twice, Criteria(), 11, SECRET)
    with_them, without = (examine(draft, cohort)[0].mean for draft in drafts.values())
    assert round((with_them - without) * len(age) / (99 - np.median(age))) == 3
    assert site.answer(twice, drafts)[1] == {"but": "changed-values"}


def test_the_maximum_from_many_readings_that_each_call_one_value_missing(site, monkeypatch):
    values = {str(age): np.where(age == AGE, np.nan, AGE) for age in range(80, 100)}
    probing = make_extract(dict.fromkeys(values, VARIABLES["age"]), values)
    probing = replace(probing, sources=dict.fromkeys(values, "age"))
    with pytest.raises(Refusal, match="20 variables from the column age"):
        site.join(probing, {})
    monkeypatch.setattr(preparing, "MOST_READINGS", 20)
    account = CohortAccount.of(prepare(probing, Criteria(), 11, SECRET))
    assert max(int(step.subject) for step in account.steps) == AGE.max()


def test_two_studies_checked_before_either_is_released(site):
    slots = {"t": roomy_slot(TABLE["t"])}
    reviews = [site.submit(site.join(one, slots), TABLE) for one in (extract(), extract(slice(-1)))]
    site.release(reviews[0])
    with pytest.raises(Refusal, match="Run the task again"):
        site.release(reviews[1])


def test_the_memory_outlives_the_cohort(site):
    site.answer(extract(), TABLE)
    site.desk.agreements.delete_cohort("study0")
    assert site.answer(extract(slice(-1)), TABLE)[1] == {"t": "near-cohort"}


def test_honest_repeats_pass(site):
    first, _ = site.answer(extract(), TABLE | {"u": AGES["t"]}, split=Split(test=0.3))
    assert site.answer(extract(slice(None, None, -1)), TABLE | {"u": AGES["t"]}, split=Split(test=0.3)) == (first, {})
    assert site.answer(extract(), TABLE)[1] == {}


def test_what_was_never_released_holds_nothing(site):
    site.submit(site.join(extract(), {"t": roomy_slot(TABLE["t"])}), TABLE)
    assert site.answer(extract(slice(-1)), TABLE)[1] == {}
