import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.summaries import cohorts_of, released
from wardgate.api import Number, summaries
from wardgate.summaries.quantiles import overall_histogram

PROBABILITIES = (0.05, 0.25, 0.5, 0.75, 0.95)


def found_for(variable, *samples, probabilities=(0.25, 0.5, 0.75)):
    cohorts = cohorts_of({"x": variable}, {f"site {at}": {"x": sample} for at, sample in enumerate(samples)})
    return summaries.quantiles(released(cohorts).tallies["x"], probabilities)


@settings(max_examples=80)
@given(
    st.lists(st.integers(11, 300), min_size=1, max_size=4),
    st.sampled_from([(0, 3), (0, 40), (-50, 1000), (0, 1e6)]),
    st.sampled_from([1, 7, 32, (1.0, 2.5)]),
    st.booleans(),
    st.integers(0, 10_000),
)
def test_each_interval_holds_the_true_quantile_and_the_estimate(sizes, span, grid, whole, seed):
    rng = np.random.default_rng(seed)
    samples = [np.clip(rng.lognormal(rng.normal(1), rng.random(), n), *span).round(0 if whole else 3) for n in sizes]
    found = found_for(Number(range=span, grid=grid), *samples, probabilities=PROBABILITIES)
    truth = np.array([np.quantile(sample, PROBABILITIES) for sample in [*samples, np.concatenate(samples)]])
    assert (found.low <= truth + 1e-9).all() and (truth <= found.high + 1e-9).all()
    assert not (found.estimate < found.low).any() and not (found.estimate > found.high).any()
    assert not (np.diff(found.estimate, axis=1) < 0).any()
    assert np.isfinite(found.overall).all()


def test_moments_place_quartiles_inside_groups_that_run_to_the_ends_of_the_range():
    samples = np.random.default_rng(0).normal(130, 15, (40, 30))
    found = found_for(Number(range=(0, 400)), *samples)
    errors = np.abs(found.estimate[:-1] - np.quantile(samples, (0.25, 0.5, 0.75), axis=1).T)
    assert (found.high - found.low)[:-1, 2].min() > 200
    assert np.nanmean(errors) < 2 and np.isnan(errors).mean() < 0.3


def test_the_overall_histogram_of_small_sites_has_no_false_tails():
    variable, samples = Number(range=(0, 400)), np.random.default_rng(0).normal(130, 15, (40, 30))
    summary = released(cohorts_of({"x": variable}, {str(at): {"x": sample} for at, sample in enumerate(samples)}))
    found = overall_histogram(summary.tallies["x"])
    assert found.sum() == pytest.approx(samples.size)
    assert np.abs(found - np.histogram(samples, variable.edges)[0]).sum() < 0.05 * samples.size


def test_a_score_has_whole_quartiles():
    sample = np.repeat([1, 2, 3, 4, 5], [40, 30, 50, 20, 40])
    found = found_for(Number(range=(1, 5)), sample, sample)
    assert found.whole
    assert found.estimate.tolist() == [[2, 3, 4]] * 3


def test_a_constant_is_its_own_median():
    found = found_for(Number(range=(0, 100)), [7.3] * 20, [7.3] * 50)
    assert (found.estimate == 7.3).all() and (found.low == found.high).all()


def test_one_group_gives_no_estimate():
    found = found_for(Number(range=(0, 2000)), np.random.default_rng(0).lognormal(0, 0.5, 500))
    assert np.isnan(found.estimate).all()
    assert found.high[0].tolist() == [62.5] * 3


def test_a_site_without_values_is_left_out():
    sample = np.random.default_rng(0).normal(50, 10, 2000)
    found = found_for(Number(range=(0, 100)), sample, [np.nan] * 30)
    assert found.included.tolist() == [True, False] and np.isnan(found.low[1]).all()
    assert found.overall == pytest.approx(np.quantile(sample, (0.25, 0.5, 0.75)), abs=0.3)
