"""The degrees of all the stroke hospitals, against a loop of scipy tests on the raw rows.

The loop runs on a sample of the pairs, and its time is scaled up.
"""

from itertools import combinations

import numpy as np

from tests.benchmarks import timing
from tests.conftest import SHARED
from tests.support.cohorts import make_cohort
from tests.support.summaries import cohorts_of, public_cohorts, released, scipy_degree
from wardgate.api import Category, Number, summaries


def errors_between(cohorts, seed):
    """For each pair of sites, the degree's distance from that on the raw rows."""
    summary = released(cohorts, seed=seed)
    matrix = summaries.degree_matrix(summary)
    return [
        abs(matrix[one, other] - scipy_degree(cohorts[first], cohorts[second]))
        for (one, first), (other, second) in combinations(enumerate(summary.sites), 2)
    ]


def errors_at(size, countries, draws):
    """Between samples of the largest countries."""
    errors = []
    for seed in range(draws):
        rng, cohorts = np.random.default_rng(seed), {}
        for name, cohort in countries.items():
            if len(cohort.train) >= 1000:
                rows = rng.choice(len(cohort.train), size, replace=False)
                values = {variable: its[rows] for variable, its in cohort.train.values.items()}
                cohorts[name] = make_cohort(dict(cohort.variables), values)
        errors += errors_between(cohorts, seed)
    return errors


def errors_of_merged(size, hospitals, draws):
    """Between sites of consecutive patients, with the hospitals in a new order at each draw."""
    variables, errors = dict(next(iter(hospitals.values())).variables), []
    for seed in range(draws):
        order = np.random.default_rng(seed).permutation(list(hospitals))
        values = {name: np.concatenate([hospitals[site].train.values[name] for site in order]) for name in variables}
        starts = range(0, sum(len(cohort.train) for cohort in hospitals.values()) - size + 1, size)
        rows = {str(start): {name: its[start : start + size] for name, its in values.items()} for start in starts}
        errors += errors_between(cohorts_of(variables, rows), seed)
    return errors


def synthetic(sites=3, features=20):
    """Half numbers and half categories of three common levels, each shifted at random from site to site."""
    rng, levels = np.random.default_rng(0), Category(levels=("a", "b", "c"))
    variables = {f"v{at}": Number(range=(-5, 5)) if at % 2 else levels for at in range(features)}

    def draw(variable):
        shift = rng.normal(0, 0.2)
        return (
            rng.binomial(2, 0.5 + shift / 3, 50_000) if variable is levels else rng.normal(shift, 1, 50_000).clip(-5, 5)
        )

    return {
        str(site): make_cohort(variables, {name: draw(one) for name, one in variables.items()}) for site in range(sites)
    }


def accuracy():
    networks = {
        "Stroke hospitals, merged": errors_of_merged(1000, public_cohorts(SHARED, "stroke", "HOSPNUM"), 10),
        "Stroke's three largest countries": errors_at(1000, public_cohorts(SHARED, "stroke", "COUNTRY"), 100),
        "Synthetic": errors_at(1000, synthetic(5), 30),
    }
    for name, errors in networks.items():
        median, high = np.quantile(errors, (0.5, 0.95))
        timing.note(f"{name}, {len(errors)} pairs, from raw rows: median {median:.4f}, 95th percentile {high:.3f}")


def main(sample=300):
    cohorts = public_cohorts(SHARED, "stroke", "HOSPNUM")
    summary = released(cohorts)
    with timing.stopwatch() as ours:
        matrix = summaries.degree_matrix(summary)
    every = np.column_stack(np.triu_indices(len(matrix), 1))
    with timing.stopwatch() as loop:
        for pair in np.random.default_rng(0).permutation(every)[:sample]:
            scipy_degree(*(cohorts[summary.sites[site]] for site in pair))
    scaled = timing.Cost(*np.multiply((loop.wall, loop.cpu), len(every) / sample))
    work = f"Non-IID degrees, {len(every):,} pairs of sites, {len(summary.tallies)} features"
    timing.show(work, ours, f"scipy tests in a loop, scaled up from {sample:,} pairs", scaled)
    accuracy()
