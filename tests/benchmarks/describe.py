"""How exact the cohort table's quartiles are: python -m tests.benchmarks.describe FOLDER (with data/ and studies/)"""

import sys
from pathlib import Path

import numpy as np

from tests.benchmarks import timing
from tests.conftest import SHARED
from tests.support.summaries import cohorts_of, public_cohorts, released
from wardgate.api import Category, Design, Number, summaries
from wardgate.summaries.quantiles import QUARTILES, Bins
from wardgate_describe import Describe, Described, Options


def quartile_errors(cohorts, summary):
    """For each site, number and quartile: the site's size, and the errors of our estimate and of an even spread."""
    for name, tally in summary.tallies.items():
        if isinstance(tally.variable, Number):
            found, bins = summaries.quantiles(tally), Bins.of(tally)
            even = np.pad(bins.spread_evenly().cumsum(axis=1), ((0, 0), (1, 0)))
            for row, site in enumerate(summary.sites):
                values = cohorts[site].train.values[name]
                truth, sd = np.quantile(values, QUARTILES), values.std()
                assert (found.low[row] <= truth).all() and (truth <= found.high[row]).all()
                evenly = np.interp(np.multiply(QUARTILES, len(values)), even[row], bins.edges)
                yield from zip(
                    [len(values)] * 3, (found.estimate[row] - truth) / sd, (evenly - truth) / sd, strict=True
                )


def present(summary):
    variables = {name: tally.variable for name, tally in summary.tallies.items()}
    method = Describe(Options(), Design(variables=variables, sites=summary.sites))
    result = Described(patients=summary, visits=None)
    with timing.stopwatch() as cost:
        method.summarise(result), method.present(result, {})
    timing.show(f"Cohort table and histograms, {len(summary.sites)} sites, {len(variables)} variables", cost)


def main(folder):
    cohorts = public_cohorts(folder, "stroke", "HOSPNUM")
    summary = released(cohorts)
    size, ours, evenly = np.abs(list(quartile_errors(cohorts, summary))).T
    print("| Patients | Quartiles shown | Median error | 95th percentile | Spread evenly: median | 95th percentile |")
    for low, high in ((11, 29), (30, 99), (100, 999)):
        shown = (within := (size >= low) & (size <= high)) & ~np.isnan(ours)
        errors = " | ".join(f"{q:.2f}" for one in (ours, evenly) for q in np.quantile(one[shown], (0.5, 0.95)))
        print(f"| {low} to {high} | {shown.sum()} of {within.sum()} | {errors} |")


def speed():
    present(released(public_cohorts(SHARED, "stroke", "HOSPNUM")))
    rng = np.random.default_rng(0)
    wide = {f"v{at}": Number(range=(-9, 9)) if at % 2 else Category(levels=tuple("abc")) for at in range(426)}
    sites = {
        site: {name: rng.normal(size=n) if at % 2 else rng.binomial(2, 0.1, n) for at, name in enumerate(wide)}
        for site, n in zip("abcd", (30, 200, 1000, 5000), strict=True)
    }
    present(released(cohorts_of(wide, sites)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
