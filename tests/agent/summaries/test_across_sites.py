import numpy as np
import pytest
from scipy import stats

from tests.support.cohorts import examine, make_cohort
from tests.support.summaries import cohorts_of, released
from wardgate.api import AnalysisReply, Category, Counts, Design, Number, Refusal, Rows, formatting, summaries
from wardgate.summaries.significance import across_sites

NUMBER, CATEGORY = Number(range=(0, 100)), Category(levels=tuple("abc"))


def held(variable, samples):
    sets = {str(at): Rows.of({"x": variable}, {"x": sample}) for at, sample in enumerate(samples)}
    return summaries.of_rows(sets).tallies["x"]


@pytest.mark.parametrize("sites", [2, 5])
def test_without_noise_the_tests_are_welchs_and_pearsons(sites):
    rng = np.random.default_rng(sites)
    samples = [rng.normal(50 + at, 5 + at, 40 + 30 * at) for at in range(sites)]
    assert across_sites(held(NUMBER, samples)).p == pytest.approx(stats.f_oneway(*samples, equal_var=False).pvalue)
    table = rng.integers(3, 60, (sites, 3))
    test = across_sites(held(CATEGORY, [np.repeat(range(3), row).astype(np.uint8) for row in table]))
    expected = stats.chi2_contingency(table, correction=False)
    assert (test.statistic, *test.df, test.p) == pytest.approx((expected.statistic, expected.dof, expected.pvalue))


def test_sites_that_are_alike_differ_one_time_in_twenty():
    p = []
    for seed in range(250):
        rng = np.random.default_rng(seed)
        sites = {str(n): {"x": rng.normal(50, 8, n), "y": rng.choice(3, n, p=(0.5, 0.3, 0.2))} for n in (70, 120, 200)}
        summary = released(cohorts_of({"x": NUMBER, "y": CATEGORY}, sites), seed=seed)
        pair = summaries.between(summary, np.array([0]), np.array([1]))
        p.append([*pair.p[:, 0], *(across_sites(tally).p for tally in summary.tallies.values())])
    assert 0.03 <= np.mean(np.array(p) < 0.05) <= 0.07
    assert all(stats.kstest(its, "uniform").pvalue > 0.005 for its in np.transpose(p))


def test_many_small_sites_invent_no_difference():
    rng = np.random.default_rng(0)
    sites = {str(at): {"x": rng.choice(3, n, p=(0.5, 0.3, 0.2))} for at, n in enumerate(rng.integers(15, 90, 200))}
    test = across_sites(released(cohorts_of({"x": CATEGORY}, sites)).tallies["x"])
    assert 0.01 < test.p < 0.99 and test.sites > 100


def test_a_set_less_some_of_its_patients_has_the_moments_of_the_others():
    sample = np.random.default_rng(0).normal(50, 10, 100)
    rest = held(NUMBER, [sample]).spread.without(held(NUMBER, [sample[:30]]).spread)
    assert (rest.n[0], rest.mean[0], rest.sd[0]) == pytest.approx((70, sample[30:].mean(), sample[30:].std(ddof=1)))


def test_counts_on_other_levels_are_refused():
    output, _ = examine(Counts(variables=("x",)), make_cohort({"x": CATEGORY}, {"x": np.arange(300) % 3}))
    design = Design(variables={"x": Category(levels=("a", "b"))}, sites=("a",))
    with pytest.raises(Refusal, match="do not fit the study's levels"):
        summaries.gather(design, {"a": AnalysisReply(outputs={"counts of x": output})}, ["x"])


def test_numbers_are_written_plainly():
    assert [formatting.fixed(-0.004, 2), formatting.fixed(-1234.5, 1)] == ["0.00", "−1,234.5"]
    assert [formatting.p_value(0.0491), formatting.p_value(0.0004)] == ["0.049", "<0.001"]
