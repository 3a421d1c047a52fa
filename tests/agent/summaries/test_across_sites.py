import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.support.summaries import cohorts_of, common_levels, released
from wardgate.api import AnalysisReply, Category, CountsOutput, Design, Number, Refusal, Rows, summaries
from wardgate.summaries.coarsening import join_all
from wardgate.summaries.significance import across_sites

LEVELS = {"x": Category(levels=tuple("abcde"))}


def exact(*samples):
    sets = {str(at): Rows.of({"x": Number(range=(-99, 99))}, {"x": np.array(one)}) for at, one in enumerate(samples)}
    return summaries.of_rows(sets).tallies["x"]


@pytest.mark.parametrize("sites", [2, 3, 7])
def test_means_are_tested_and_pooled_as_scipy_does(sites):
    rng = np.random.default_rng(sites)
    samples = [rng.normal(0.1 * site, 1 + site, 30 + 20 * site) for site in range(sites)]
    tally, everyone = exact(*samples), np.concatenate(samples)
    assert across_sites(tally).p == pytest.approx(stats.f_oneway(*samples, equal_var=False).pvalue)
    assert tally.pooled() == pytest.approx((len(everyone), everyone.mean(), everyone.std(ddof=1)))


def test_constants_are_tested_without_dividing_by_zero():
    samples = [[0.1] * 20, np.linspace(-1, 2, 30), np.linspace(-2, 1, 25)]
    assert across_sites(exact(*samples)).p == pytest.approx(stats.f_oneway(*samples).pvalue)
    assert across_sites(exact([0.1] * 20, [0.1] * 30, [0.1] * 7)).p == 1
    assert across_sites(exact([0.1] * 20, [0.2] * 30)).p == 0


@settings(max_examples=100)
@given(st.lists(st.sampled_from([12, 30, 80, 2000]), min_size=2, max_size=6), st.booleans(), st.integers(0, 10_000))
def test_merges_give_bounds_that_hold_the_unmerged_figures(sizes, ordered, seed):
    rng = np.random.default_rng(seed)
    table = np.array([rng.multinomial(n, rng.dirichlet([30, 20, 10, 5, 3, 2])) for n in sizes])
    variables = {"x": LEVELS["x"].replace(ordered=ordered)}
    cohorts = cohorts_of(variables, {str(at): {"x": np.repeat(range(6), row)} for at, row in enumerate(table)})
    tally = released(cohorts).tallies["x"]
    for codes in ([0], [3], [5], [1, 2]):
        low, high = tally.bounds(codes)
        assert (low <= table[:, codes].sum(axis=1)).all() and (table[:, codes].sum(axis=1) <= high).all()
    joined = join_all(tally.group)
    expected = common_levels(*(cohort.groups("x") for cohort in cohorts.values()))
    assert sorted(expected) == [np.flatnonzero(joined == first).tolist() for first in np.unique(joined)]
    truth = stats.chi2_contingency(table[:, table.any(axis=0)], correction=False)
    if (test := across_sites(tally)) and test.bound:
        assert test.statistic <= truth.statistic + 1e-6 and test.p >= truth.pvalue - 1e-9
    elif test:
        assert (test.statistic, test.p) == pytest.approx((truth.statistic, truth.pvalue))


def test_one_tiny_site_does_not_hide_a_difference_between_the_others():
    counts = {"a": [500, 300, 100, 50, 50], "b": [300, 500, 100, 50, 50], "tiny": [4, 4, 2, 1, 1]}
    summary = released(cohorts_of(LEVELS, {site: {"x": np.repeat(range(5), row)} for site, row in counts.items()}))
    assert across_sites(summary.tallies["x"]).p < 1e-10
    (table,) = summaries.cohort_tables(summary, "")
    assert ("a", "800 to 812 (39.7 to 40.4%)", "500 (50.0%)", "300 (30.0%)", "merged", "< 0.001") in table.rows
    assert summaries.from_rest(summary).degree.tolist() == [1, 1, 0]


def test_counts_that_do_not_fit_the_levels_are_refused():
    design = Design(variables=LEVELS, sites=("a",))
    output = CountsOutput(
        variables=("x",), unit="patients", groups=(((0,), (9,)),), labels=(("a", "b"),), counts=[20, 20], rounded=False
    )
    replies = {"a": AnalysisReply(outputs=dict.fromkeys(summaries.slots(design, ["x"]), output))}
    with pytest.raises(Refusal, match="counts of x from a"):
        summaries.gather(design, replies, ["x"])


def test_numbers_are_written_without_overstating():
    formatting = summaries.formatting
    assert [formatting.fixed(-0.004, 2), formatting.fixed(-1234.5, 1)] == ["0.00", "−1,234.5"]
    assert formatting.outward(0.19, 0.31, 1) == "0.1 to 0.4"
    assert [formatting.p_value(0.0491, at_most=True), formatting.p_value(0.0004)] == ["≤ 0.050", "< 0.001"]
