"""How often a regression's 95% intervals cover the truth, through the real gate, on synthetic networks.

python -m tests.benchmarks.regression_coverage [RUNS] [SCENE ...]
"""

import sys

import numpy as np

from tests.benchmarks import timing
from tests.support.regressions import TRUTH, cohorts_of, patients, run
from wardgate import api

# name → the data, and the analysis
SCENES = {
    "exact": ({"sites": 4}, {}),
    "thin": ({"sites": 4, "stages": (0.4, 0.59, 0.01)}, {}),
    "repeat": ({"sites": 4}, {"repeat": 2}),
    "two-sites": ({"sites": 2}, {}),
    "poisson": ({"sites": 2}, {"family": "poisson", "offset": "years"}),
    "negative-binomial": ({"sites": 2}, {"family": "negative-binomial"}),
}


def simulate(scene, runs, size=1500):
    """For each run and term: its errors from the truth and from the pooled fit, in its own standard errors."""
    shape, options = SCENES[scene]
    share = 0.5 if scene == "negative-binomial" else 1
    from_truth, from_pooled = np.full((2, runs, len(TRUTH)), np.nan)
    for seed in range(runs):
        cohorts = cohorts_of(patients(size, 1000 + seed, **shape))
        method, done, _ = run(cohorts, seed, **options)
        sites = {str(at): api.Site(str(at), cohort, 1, None, None) for at, cohort in enumerate(cohorts)}
        pooled = {row["term"]: row["estimate"] for row in method.compare(done.result, sites, {}).summary["pooled"]}
        for found in done.result.coefficients[1:]:
            at = list(TRUTH).index(found.term)
            from_truth[seed, at] = abs(found.estimate - share * TRUTH[found.term]) / found.se
            from_pooled[seed, at] = abs(found.estimate - pooled[found.term]) / found.se
    return from_truth, from_pooled


def main(runs=300, scenes=SCENES):
    for scene in scenes:
        from_truth, from_pooled = simulate(scene, runs)
        covered = np.ma.masked_invalid(from_truth) < 1.96
        others = np.nanmax(from_pooled[:, :-1], axis=1)
        timing.note(
            f"{scene}: {covered.mean():.1%} covered, by term {covered.mean(axis=0).round(2)}; "
            f"{np.isnan(from_truth).sum()} unestimated; the furthest from the truth {np.nanmax(from_truth):.1f}; "
            f"from the pooled fit, but for stage III: median {np.median(others):.3f}, at most {others.max():.3f}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:] or SCENES)
