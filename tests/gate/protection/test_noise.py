"""The noise has the size that is stated with it, covers any one patient, and repeats only for the same question."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.support.cohorts import context_of, examine, make_cohort, masked_parts, roomy_slot, total
from wardgate_gate.models.columns import Level, One, Product, Spline, Value
from wardgate_gate.protection.blocks import Condition
from wardgate_gate.protection.minimum_cell import large_enough
from wardgate_gate.protection.noise import Noise
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.statistics.open_sums import OpenSums
from wardgate_gate.variables import Category, Number

VARIABLES = {"sex": Category(levels=("F", "M")), "age": Number(range=(20, 100), center=30), "y": Number(range=(-5, 10))}
MALE, AGE = Level(variable="sex", level="M"), Value(variable="age")
SPLINE = tuple(Spline(variable="age", knots=(40, 70), index=index) for index in range(3))
MODEL = CrossProducts(
    columns=(One(), MALE, *SPLINE, Product(factors=(MALE, AGE))), outcome=Value(variable="y", centred=False), max_rows=2
)


def values_of(size, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "sex": rng.integers(2, size=size),
        "age": rng.normal(65, 11, size).clip(20, 100),
        "y": rng.uniform(0, 5, size),
    }


@pytest.mark.parametrize("repeat", [1, 4])
@pytest.mark.parametrize("draft", [Counts(variables=("sex",)), Moments(variable="age"), MODEL], ids=lambda d: d.kind)
def test_noise_by_site_has_its_stated_size(draft, repeat):
    cohort = make_cohort(VARIABLES, values_of(400))
    truth = np.concatenate([block.sums for block in draft.blocks(context_of(cohort, roomy_slot(draft)))[1]])
    released = [examine(draft, cohort, seed=seed, repeat=repeat)[0].figures for seed in range(1200 // len(truth) + 30)]
    shown = released[0].variances > 0
    errors = np.array([(one.values - truth)[shown] / np.sqrt(one.variances[shown]) for one in released])
    assert errors.std() == pytest.approx(1, abs=0.08)
    assert abs(errors.mean()) < 3 * errors.mean(axis=1).std() / np.sqrt(len(errors))  # they share the size's noise
    assert released[0].at_noisy_sizes.variances[0] == pytest.approx(4 * repeat)


@pytest.mark.parametrize("members", [3, 40, 466])
def test_whole_number_shares_add_up_to_the_stated_noise(members):
    shares = Noise(bytes(32), 1).skellams(["a count"], np.array([members * 4000]), 4 / members)
    totals = shares.reshape(members, -1).sum(axis=0)
    assert (totals.mean(), totals.std()) == pytest.approx((0, 2), abs=0.1)
    assert (totals == 0).mean() == pytest.approx(stats.skellam.pmf(0, 2, 2), abs=0.02)


def test_noise_in_a_total_has_its_stated_size():
    cohorts = [make_cohort(VARIABLES, values_of(100, seed)) for seed in range(5)]
    truth = sum(item.own.clipped for item in masked_parts(MODEL, cohorts, complete=VARIABLES)[1].values())
    noisy = [total(MODEL, cohorts, complete=VARIABLES, repeat=2, seed=seed).figures for seed in range(25)]
    errors = np.array([(one.values - truth) / np.sqrt(one.variances) for one in noisy])
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.08)


def test_intervals_for_a_mean_that_include_the_noise_cover():
    covered = []
    for seed in range(1500):
        output, _ = examine(Moments(variable="age"), make_cohort(VARIABLES, values_of(150, seed)), seed=seed)
        se = np.sqrt(output.variance.values[0] / output.counts.values[0, 0] + output.mean.variances[0])
        covered.append(abs(output.mean.values[0] - 65) < 1.96 * se)
    assert 0.93 <= np.mean(covered) <= 0.97


ROW = st.tuples(st.integers(0, 2), st.sampled_from([20, 33, 55, 80, 100, np.nan]), st.sampled_from([-5, 0, 10, np.nan]))


@settings(max_examples=60)
@given(st.lists(ROW, max_size=5), st.lists(ROW, max_size=5), st.sampled_from(["added", "total"]), st.booleans())
def test_one_patient_moves_no_block_by_more_than_its_sensitivity(before, after, route, repeated):
    drafts = [
        MODEL,
        Counts(variables=("age", "sex"), unit="rows", max_rows=2),
        Counts(variables=("sex",), unit="rows", max_rows=2),
        Moments(variable="age", by="sex", unit="rows", max_rows=2),
    ]

    def blocks(rows):
        cohort = make_cohort(VARIABLES, dict(zip(VARIABLES, np.reshape(rows, (-1, 3)).T, strict=True)), [0] * len(rows))
        options = {"route": route, "repeated": repeated, "largest": {"sex": 1}}
        return [
            block for draft in drafts for block in draft.blocks(context_of(cohort, roomy_slot(draft), **options))[1]
        ]

    for old, new in zip(blocks(before), blocks(after), strict=True):
        assert old.name == new.name
        assert np.linalg.norm((new.sums - old.sums) / old.sensitivity) <= 1 + 1e-9, old.name


@pytest.mark.parametrize("bounds", [{"bounds": ((0, 1), (2, 3))}, {"norm": 2, "shape": (2,)}])
def test_open_sums_are_clipped_to_the_plans_bounds(bounds):
    cohort = make_cohort(VARIABLES, values_of(50))

    def sums(first):
        draft = OpenSums(values=np.vstack([first, np.ones((49, 2))]))
        _, (_, *blocks) = draft.blocks(context_of(cohort, roomy_slot(draft, **bounds)))
        return np.concatenate([block.sums / block.sensitivity for block in blocks])

    assert 0.5 < np.linalg.norm(sums([1e9, 1e9]) - sums([-1e9, -1e9])) <= 1 + 1e-9


def test_a_sum_is_noised_once_in_a_study_whichever_draft_asks():
    cohort = make_cohort(VARIABLES, values_of(400))
    smaller = MODEL.replace(columns=(MALE,))
    whole, part = (examine(draft, cohort, complete=frozenset(VARIABLES))[0].figures for draft in (MODEL, smaller))
    by_name = dict(zip(whole.names, np.split(whole.values, np.cumsum(whole.sizes)), strict=False))
    assert [by_name[name][0] for name in part.names] == part.values.tolist()


def test_whether_a_count_shows_hardly_depends_on_one_patient():
    noise = Noise(bytes(32), 1)
    shown = [
        len(large_enough([Condition(str(n), count) for n in range(4000)], noise, 11)) / 4000 for count in range(19)
    ]
    assert shown[:11] == [0] * 11 and shown[16:] == [1] * 3
    assert np.diff(shown).max() < 0.31
