"""The degrees of all the stroke hospitals, against a loop of scipy tests on the same released figures.

The loop runs on a sample of the pairs, and its time is scaled up.
"""

import numpy as np
from scipy import stats

from tests.benchmarks import timing
from tests.conftest import SHARED
from tests.support.summaries import common_levels, paper_degree, public_cohorts, released, scipy_degree
from wardgate.api import Number, summaries


def looped_test(tally, groups, pair):
    if isinstance(tally.variable, Number):
        n, mean, sd = tally.n[pair], tally.mean[pair], tally.sd[pair]
        if not n.all():
            return None
        test = stats.ttest_ind_from_stats(mean[0], sd[0], n[0], mean[1], sd[1], n[1], equal_var=False)
        return test.statistic, test.pvalue, (mean[0] - mean[1]) / np.sqrt((n - 1) @ sd**2 / (n.sum() - 2))
    counts = tally.counts[pair]
    if any(
        groups[site][-1] == (len(row) - 1,) and row[-1] == row.sum() for site, row in zip(pair, counts, strict=True)
    ):
        return None
    table = np.array([counts[:, group].sum(axis=1) for group in common_levels(*(groups[site] for site in pair))])
    if len(table := table[table.any(axis=1)]) < 2:
        return None
    test = stats.chi2_contingency(table, correction=False)
    return test.statistic, test.pvalue, np.sqrt(test.statistic / table.sum())


def main(sample=1000):
    cohorts = public_cohorts(SHARED, "stroke", "HOSPNUM")
    summary = released(cohorts)
    with timing.stopwatch() as ours:
        matrix = np.nan_to_num(summaries.degree_matrix(summary))

    every = np.column_stack(np.triu_indices(len(matrix), 1))
    pairs = np.random.default_rng(0).permutation(every)[:sample]
    features = [(tally, [tally.groups(site) for site in range(len(matrix))]) for tally in summary.tallies.values()]
    is_number = [isinstance(tally.variable, Number) for tally, _ in features]
    with timing.stopwatch() as loop:
        looped = [paper_degree([looped_test(*feature, pair) for feature in features], is_number) for pair in pairs]
    scaled = timing.Cost(*np.multiply((loop.wall, loop.cpu), len(every) / len(pairs)))
    work = f"Non-IID degrees, {len(every):,} pairs of sites, {len(features)} features"
    timing.show(work, ours, f"scipy tests in a loop, scaled up from {len(pairs):,} pairs", scaled)
    timing.note(f"Largest difference from the loop: {np.abs(matrix[*pairs.T] - looped).max():.1e}")
    raw = [scipy_degree(*(cohorts[summary.sites[site]] for site in pair)) for pair in pairs[:500]]
    errors = np.abs(matrix[*pairs[:500].T] - raw)
    timing.note(f"From raw rows: {np.mean(errors < 0.005):.1%} within 0.005, at most {errors.max():.3f}")
