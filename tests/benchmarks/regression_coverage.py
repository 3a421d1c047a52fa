"""How often a logistic regression's 95% intervals cover the truth, through the real gate, on synthetic networks."""

import sys

import numpy as np
import statsmodels.api as sm

from tests.benchmarks import timing
from tests.support.regressions import VARIABLES, cohorts_of, patients, run, terms_of
from wardgate import api

TRUTH = {"treated[yes]": -0.4, "age": 0.03, "marker": 0.06, "sex[M]": 0.2, "stage[II]": 0.35, "stage[III]": 0.7}
# Name → the sites, the shares of the three stages, and the release's number.
SCENES = {
    "exact": (4, (0.3, 0.45, 0.25), 1),
    "a thin level": (4, (0.4, 0.59, 0.01), 1),
    "a repeat": (4, (0.3, 0.45, 0.25), 2),
    "two sites": (2, (0.3, 0.45, 0.25), 1),
}


def simulate(scene, runs, size=1500):
    """For each run and term: whether its interval covered, and its distance from the pooled fit in errors."""
    (sites, stages, repeat), terms = SCENES[scene], terms_of()
    covered, distances = np.full((2, runs, len(TRUTH)), np.nan)
    for seed in range(runs):
        values = patients(size, 1000 + seed, sites, stages=stages)
        fit = run(cohorts_of(values), seed, repeat)[1].result
        design = api.build(terms.columns, api.Rows.of(VARIABLES, values)) @ np.linalg.inv(terms.to_data)
        pooled = sm.GLM(values["death"], design, sm.families.Binomial()).fit()
        for one in fit.coefficients[1:]:
            at = terms.labels.index(one.term)
            covered[seed, at - 1] = one.low < TRUTH[one.term] < one.high
            distances[seed, at - 1] = abs(one.estimate - pooled.params[at]) / pooled.bse[at]
    return covered, distances


def main(runs=300):
    for scene in SCENES:
        covered, distances = simulate(scene, runs)
        each, others = 100 * np.nanmean(covered, axis=0), np.nanmax(distances[:, :-1], axis=1)
        timing.note(
            f"{scene}: {100 * np.nanmean(covered):.1f}% covered, by term {each.round(1)}; {np.isnan(covered).sum()} "
            f"unestimated; largest distance but stage III's: median {np.median(others):.3f}, most {others.max():.3f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
