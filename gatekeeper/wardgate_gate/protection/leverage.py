"""The leverage test, for the one kind of sums that leaves a site with less than a patient's worth of noise.

Each sum is a weighted sum of the outcome, and a recipient can form any linear combination of them. A patient's
leverage is the largest share of any combination's variance that is theirs (Hoaglin and Welsch, 1978), with the noise
counted as nobody's. It depends on visits and covariates, never on an outcome.
"""

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.random_effects import matrix_root
from wardgate_gate.protection.noise import Noise

LEVERAGE = Rule(
    "leverage",
    "blocked",
    "its sums could be solved for the outcomes of a few patients",
    "Among a study's mixed-model sums of one outcome, some combination is more than a third one patient's, or more "
    "than 90% that of fewer than k. At a third, a guess that the patient is above the median is right "
    "½ + arcsin(√⅓)/π = 70% of the time. The sums then go into a total, or get full noise",
)
MAX_OF_PATIENT, MAX_OF_GROUP = 1 / 3, 0.9
_MAX_MARGIN = 0.05  # the limits are secretly lower by up to this share, so that no verdict marks an exact boundary
_GROUP_SEARCHES, _SEARCH_STEPS, _CANDIDATES = 20, 4, 500  # groups are sought among the patients of most leverage


def check_leverage(weights: Array, noise_covariance: Array, patient: Array, k: int, noise: Noise) -> list[Finding]:
    """`weights` is sums × rows, and `patient` rises. The noise is in units of the outcome's variance."""
    basis = whitening(weights @ weights.T + noise_covariance) @ weights
    margin = 1 - _MAX_MARGIN * noise.uniforms("margin", ["leverage"], np.ones(1, int)).mean()
    return LEVERAGE.check(
        _exceeds(basis, patient, k, margin * MAX_OF_PATIENT, margin * MAX_OF_GROUP),
        "With the study's other sums of this outcome, it could be solved for one patient or a few.",
        "Nothing. This site's patients still count, through a total or with more noise.",
    )


def whitening(covariance: Array) -> Array:
    """Turns sums with this covariance into uncorrelated ones of variance 1, whatever their units."""
    sizes = np.sqrt(covariance.diagonal()).clip(1e-150)
    return matrix_root(covariance / np.outer(sizes, sizes), -0.5) / sizes


def _exceeds(basis: Array, patient: Array, k: int, max_of_patient: float, max_of_group: float) -> bool:
    bounds = np.bincount(patient, np.einsum("ij,ij->j", basis, basis))  # nobody's leverage is above this
    heaviest = np.argsort(-bounds)
    searches = _GROUP_SEARCHES if bounds[heaviest[: k - 1]].sum() > max_of_group else 0
    starts = heaviest[: max(searches, np.count_nonzero(bounds > max_of_patient))]
    is_candidate = np.isin(patient, heaviest[: max(_CANDIDATES, len(starts))])
    basis, patient = basis[:, is_candidate], patient[is_candidate]
    for start in starts:
        direction, share = _best_combination(basis[:, patient == start])
        if share > max_of_patient:
            return True
        for _ in range(_SEARCH_STEPS):  # in turn, a combination's heaviest patients and their best combination
            group = np.argsort(-np.bincount(patient, (direction @ basis) ** 2))[: k - 1]
            direction, share = _best_combination(basis[:, np.isin(patient, group)])
        if share > max_of_group:
            return True
    return False


def _best_combination(rows: Array) -> tuple[Array, float]:
    directions, lengths, _ = np.linalg.svd(rows, full_matrices=False)
    return directions[:, 0], float(lengths[0] ** 2)
