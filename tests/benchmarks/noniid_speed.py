"""The degrees of all the stroke hospitals, against a loop of scipy tests on the same released figures.

python -m tests.benchmarks.noniid_speed FOLDER [PAIRS]. With PAIRS, the loop runs on a sample and its time is scaled up.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import stats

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


def main(folder, sample=None):
    cohorts = public_cohorts(folder, "stroke", "HOSPNUM")
    summary = released(cohorts)
    started = time.process_time()
    matrix = np.nan_to_num(summaries.degree_matrix(summary))
    ours = time.process_time() - started

    every = np.column_stack(np.triu_indices(len(matrix), 1))
    pairs = np.random.default_rng(0).permutation(every)[:sample]
    features = [(tally, [tally.groups(site) for site in range(len(matrix))]) for tally in summary.tallies.values()]
    is_number = [isinstance(tally.variable, Number) for tally, _ in features]
    started = time.process_time()
    looped = [paper_degree([looped_test(*feature, pair) for feature in features], is_number) for pair in pairs]
    loop = (time.process_time() - started) * len(every) / len(pairs)
    print(f"{len(matrix)} of {len(cohorts)} hospitals report: {len(every):,} pairs, {len(features)} features")
    print(f"Ours {ours:.2f} s, scipy {loop:.0f} s (from {len(pairs):,} pairs): {loop / ours:.0f} times faster")
    print(f"Largest difference from the loop: {np.abs(matrix[*pairs.T] - looped).max():.1e}")
    raw = [scipy_degree(*(cohorts[summary.sites[site]] for site in pair)) for pair in pairs[:500]]
    errors = np.abs(matrix[*pairs[:500].T] - raw)
    print(f"From raw rows, {len(raw)} pairs: {np.mean(errors < 0.005):.1%} within 0.005, at most {errors.max():.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
