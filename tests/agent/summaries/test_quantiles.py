import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.summaries import cohorts_of, released, run_steps
from wardgate.api import Number, summaries
from wardgate.summaries.quantiles import overall_histogram
from wardgate_describe import Describe

PROBABILITIES = (0.05, 0.25, 0.5, 0.75, 0.95)


def found_for(variable, *samples, probabilities=(0.25, 0.5, 0.75)):
    cohorts = cohorts_of({"x": variable}, {f"site {at}": {"x": sample} for at, sample in enumerate(samples)})
    return summaries.quantiles(released(cohorts).tallies["x"], probabilities)


@settings(max_examples=40)
@given(
    st.lists(st.integers(20, 300), min_size=1, max_size=4),
    st.sampled_from([(0, 3), (0, 40), (-50, 1000), (0, 1e6)]),
    st.sampled_from([1, 7, 32, (1.0, 2.5)]),
    st.booleans(),
    st.integers(0, 10_000),
)
def test_estimates_rise_and_lie_in_their_intervals(sizes, span, grid, whole, seed):
    rng = np.random.default_rng(seed)
    samples = [np.clip(rng.lognormal(rng.normal(1), rng.random(), n), *span).round(0 if whole else 3) for n in sizes]
    found = found_for(Number(range=span, grid=grid), *samples, probabilities=PROBABILITIES)
    assert not (found.estimate < found.low).any() and not (found.estimate > found.high).any()
    assert not (np.diff(found.estimate, axis=1) < 0).any()
    assert np.isfinite(found.overall).all()


def test_intervals_hold_the_true_quartiles_and_the_moments_place_them():
    samples = np.random.default_rng(0).normal(130, 15, (40, 70))
    found = found_for(Number(range=(60, 260)), *samples)
    truth = np.quantile(samples, (0.25, 0.5, 0.75), axis=1).T
    assert np.mean((found.low[:-1] <= truth) & (truth <= found.high[:-1])) >= 0.95
    assert np.mean(np.abs(found.estimate[:-1] - truth)) < 2.5


def network_tally(variable, sample, seed=0):
    sites = {str(at): {"x": part} for at, part in enumerate(np.array_split(sample, 4))}
    return run_steps(Describe, cohorts_of({"x": variable}, sites), seed=seed)[1].patients.network["x"]


@pytest.mark.parametrize("draw", [lambda rng: rng.normal(50, 10, 200), lambda rng: rng.lognormal(2.3, 0.6, 200)])
def test_the_networks_quartiles_are_close(draw):
    errors = []
    for seed in range(10):
        sample = draw(np.random.default_rng(seed)).clip(0, 100)
        found = summaries.quantiles(network_tally(Number(range=(0, 100)), sample, seed))
        errors.append(np.abs(found.overall - np.quantile(sample, (0.25, 0.5, 0.75))) / sample.std())
    assert np.median(errors) < 0.05 and np.max(errors) < 0.2


def test_the_networks_histogram_has_no_false_tails_and_no_thin_bar():
    variable, sample = Number(range=(0, 400)), np.random.default_rng(0).normal(130, 15, 400)
    tally = network_tally(variable, sample)
    assert tally.counts[tally.counts > 0].min() >= 11 and tally.total[0] == 400
    estimated = overall_histogram(tally, np.array(variable.edges))
    assert np.abs(estimated - np.histogram(sample, variable.edges)[0]).sum() < 0.06 * 400


def test_a_score_has_whole_quartiles():
    variable, sample = (
        Number(range=(1, 5)),
        np.random.default_rng(0).permutation(np.repeat(range(1, 6), [80, 60, 100, 40, 80])),
    )
    assert found_for(variable, sample, sample).estimate.tolist() == [[2, 3, 4]] * 3
    assert summaries.quantiles(network_tally(variable, sample)).overall.tolist() == [2, 3, 4]


def test_a_histogram_with_everyone_in_one_bar_gives_no_estimate():
    variable, sample = Number(range=(0, 2000)), np.random.default_rng(0).lognormal(0, 0.5, 500)
    assert np.isnan(found_for(variable, sample).estimate).all()
    assert np.isnan(summaries.quantiles(network_tally(variable, sample)).estimate).all()


def test_a_site_without_values_is_left_out():
    sample = np.random.default_rng(0).normal(50, 10, 2000)
    found = found_for(Number(range=(0, 100)), sample, [np.nan] * 30)
    assert np.isfinite(found.low[0]).all() and np.isnan(found.low[1]).all()
    assert found.overall == pytest.approx(np.quantile(sample, (0.25, 0.5, 0.75)), abs=0.4)


@pytest.mark.parametrize("decimals", [0, 3])
def test_many_ages_show_whether_they_are_whole(decimals):
    sample = np.random.default_rng(0).normal(60.3, 11, 8000).clip(16, 100).round(decimals)
    found = summaries.quantiles(network_tally(Number(range=(16, 100)), sample))
    assert found.whole == (decimals == 0)
    assert found.overall == pytest.approx(np.quantile(sample, (0.25, 0.5, 0.75)), abs=0.15)
