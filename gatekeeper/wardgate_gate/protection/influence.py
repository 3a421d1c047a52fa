"""Bounded influence, for a fit that leaves a site with less than a patient's worth of noise.

A patient's score is what they add to the fit's estimating equations. It hides in the chance variation of the others'
scores. So each is shrunk until it is a limited share of the scores' squares in every direction, as in Krasker and
Welsch (1982). The limit then follows the outcome's own spread in each level, however skewed or uneven that is.
"""

from collections.abc import Callable

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.protection.leverage import whitening

# A score is then at most 0.65 of the others' SD. Between two covariates that point it opposite ways, that gives a
# guess that is right about 70% of the time.
MAX_SHARE = 0.3
_MAX_PASSES, _MAX_FITS, _SETTLED = 40, 8, 0.98


def shares_of_scores(scores: Array) -> Array:
    """For each patient, the share of their score that may count. `scores` has a column for each."""
    shares = np.ones(scores.shape[1])
    for _ in range(_MAX_PASSES):
        counted = scores * shares
        whitened = whitening(counted @ counted.T) @ counted
        own = np.einsum("ij,ij->j", whitened, whitened).clip(1e-150, 1 - 1e-12)
        cuts = np.sqrt(MAX_SHARE / (1 - MAX_SHARE) * (1 - own) / own).clip(max=1)
        if cuts.min() > _SETTLED:
            break
        shares *= cuts
    return shares


def shares_at_robust_fit(scores_at: Callable[[Array], Array], patients: int) -> Array:
    """`scores_at` fits with a weight for each patient. A far-out one drags the first fit along, so it is repeated."""
    shares = np.ones(patients)
    for _ in range(_MAX_FITS):
        before, shares = shares, shares_of_scores(scores_at(shares))
        if np.allclose(shares, before, rtol=1 - _SETTLED):
            break
    return shares
