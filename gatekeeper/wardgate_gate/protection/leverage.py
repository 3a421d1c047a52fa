"""Limits on leverage, for the one kind of sums that leaves a site with less than a patient's worth of noise.

A recipient can form any linear combination of the sums. A patient's leverage is the largest share of any combination
that is theirs (Hoaglin and Welsch, 1978). It depends on visits and covariates, never on an outcome.

A test of leverage would tell on the patient who fails it. So those who stand out get a lower weight instead, as in
Mallows's bounded-influence regression, and each verdict rests on a count of patients with a secret margin.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.findings import Rule
from wardgate_gate.models.random_effects import matrix_root

LEVERAGE = Rule(
    "leverage",
    "blocked",
    "its sums could be solved for the outcomes of a few patients",
    "Some combination of a mixed model's terms rests on fewer than k patients, plus the secret margin; or the sums "
    "could be subtracted from a total, or the site's earlier ones. They then get full noise",
)
# At a third, a guess that the patient is above the median is right ½ + arcsin(√⅓)/π = 70% of the time.
MAX_OF_PATIENT, MAX_OF_GROUP = 1 / 3, 0.9
MAX_IN_SUMS = 0.26  # which leaves some of the third for the slopes
# A patient's covariates hide in the chance variation of the others' shares, which is about their root sum of squares.
# The heaviest four do not count as others: the sum of five alike guesses one of them right 69% of the time.
_HEAVIEST, _MAX_DOMINANCE = 4, 0.9
_GROUP_SEARCHES, _SEARCH_STEPS, _CANDIDATES = 20, 5, 500  # among the patients of most leverage
_MAX_NOISE = 3  # times the variance of the patient's combination. More would itself point at their covariates
_MAX_PASSES, _SETTLED = 40, 0.98


class Parts(NamedTuple):
    """A matrix of sums of products is `factors @ factors.T`, and each column of `factors` is one patient's."""

    factors: Array
    patient: Array


class Weights(NamedTuple):
    """Each patient's, of at most 1."""

    in_fit: Array  # which limits how far the fit follows their outcome
    in_information: Array  # no higher. It hides their covariates, and changes the site's weight but not its fit


def bounded_weights(
    information: Parts, outcomes: Parts, limits: Array | None, group: int, dimensions: int
) -> Weights | None:
    """None if some combination rests on no more than `group` patients.

    `information` gives the matrix that leaves, and `outcomes` the covariance of its sums of independent outcomes.
    `dimensions` is their rank where no values are absent. A lower one would show that nobody has some value.
    `limits` are the highest weights in the information, or None where only the fit leaves.
    """

    @lru_cache(maxsize=1)  # usually no weight changes
    def shares_at(stored: bytes) -> tuple[_Shares, _Shares]:
        weights = np.frombuffer(stored)
        return _Shares(information, np.sqrt(weights)), _Shares(outcomes, weights)

    def for_outcomes(weights: Array) -> Array:
        in_information, in_outcomes = shares_at(weights.tobytes())
        return np.minimum(in_information.cuts_for_patients(), np.sqrt(in_outcomes.cuts_for_patients()))

    def for_covariates(weights: Array) -> Array:
        return shares_at(weights.tobytes())[0].cuts_for_dominance()

    in_fit = in_information = _settled(np.ones(information.patient.max() + 1), for_outcomes)
    if in_fit is not None and limits is not None:
        in_information = _settled(np.minimum(in_fit, limits), for_covariates)
    if in_fit is None or in_information is None:
        return None
    # Groups are tested last, since one patient who stands out would decide the test.
    if any(part.rank < dimensions or part.rests_on(group) for part in shares_at(in_information.tobytes())):
        return None
    return Weights(in_fit, in_information)


def _settled(weights: Array, cuts_at: Callable[[Array], Array]) -> Array | None:
    for _ in range(_MAX_PASSES):
        cuts = cuts_at(weights)
        if cuts.min() > _SETTLED:
            return weights
        weights = weights * cuts
    return None


def limits_in_levels(values: Array, levels: Sequence[Array]) -> Array:
    """For each patient, the share of their value that the sum over each of their levels can hide.

    Values count from the level's median. A larger one would show in that sum, and so tell who has the level.
    """
    shares = np.ones(len(values))
    for members in (np.flatnonzero(level) for level in levels if np.count_nonzero(level) > _HEAVIEST):
        distances = np.abs(values[members] - np.median(values[members]))
        limit = max(float(np.linalg.norm(np.partition(distances, -_HEAVIEST)[:-_HEAVIEST])), 1e-150)
        shares[members] = np.minimum(shares[members], limit / np.maximum(distances, limit))
    return shares


def outcome_noise(leverage: Array, used: Array) -> Array:
    """The variance of noise on each patient's outcome in further sums, as a multiple of the outcome's own.

    Noise λ turns a leverage h into h/(1 + λh). That may take half of what the earlier sums, which `used` some of the
    patient's third, have left. Ten patients with 90% of a combination have a mean leverage of 0.08, and need λ = 1/9.
    """
    inverse = 1 / leverage.clip(1e-150)
    for_patients = (2 / (MAX_OF_PATIENT - used).clip(1e-9) - inverse).clip(max=_MAX_NOISE * inverse)
    return np.maximum(for_patients, 4 * (used + leverage - 0.05)).clip(0)


def rank(covariance: Array) -> int:
    return int(np.count_nonzero(np.linalg.eigvalsh(_correlations(covariance)[0]) > 1e-10))


def whitening(covariance: Array) -> Array:
    """Turns sums with this covariance into uncorrelated ones of variance 1, whatever their units."""
    correlations, sds = _correlations(covariance)
    return matrix_root(correlations, -0.5) / sds


def _correlations(covariance: Array) -> tuple[Array, Array]:
    """With the standard deviations."""
    sds = np.sqrt(covariance.diagonal()).clip(1e-150)
    return covariance / np.outer(sds, sds), sds


def summed_leverages(basis: Array, patient: Array) -> Array:
    """Over whitened sums. No patient's leverage is above theirs."""
    return np.bincount(patient, np.einsum("ij,ij->j", basis, basis))


class _Shares:
    """The patients' shares of combinations of sums. A cut is the factor by which a patient's part must fall."""

    def __init__(self, parts: Parts, scales: Array) -> None:
        factors, self._patient = parts.factors * scales[parts.patient], parts.patient
        products = factors @ factors.T
        self.rank, self._basis = rank(products), whitening(products) @ factors
        self._bounds = summed_leverages(self._basis, self._patient)
        self._heaviest = np.argsort(-self._bounds)[:_CANDIDATES]

    def cuts_for_patients(self) -> Array:
        cuts = np.ones(len(self._bounds))
        for patient in self._above(MAX_IN_SUMS):
            share = min(self._in_best_combination([patient])[patient], 1)
            cuts[patient] = min(MAX_IN_SUMS / (1 - MAX_IN_SUMS) * (1 - share) / share, 1)
        return cuts

    def cuts_for_dominance(self) -> Array:
        cuts = np.ones(len(self._bounds))
        least = _MAX_DOMINANCE * (1 - self._bounds[self._heaviest[:_HEAVIEST]].sum()) / np.sqrt(len(cuts))
        for patient in self._above(least):
            shares = self._in_best_combination([patient])
            others = np.partition(shares, -_HEAVIEST)[:-_HEAVIEST]
            cuts[patient] = min(_MAX_DOMINANCE * np.linalg.norm(others) / shares[patient], 1)
        return cuts

    def rests_on(self, size: int) -> bool:
        """Whether so many patients have nearly all of some combination."""
        if self._bounds[self._heaviest[:size]].sum() <= MAX_OF_GROUP:
            return False
        groups, tried = {(start,) for start in self._heaviest[:_GROUP_SEARCHES].tolist()}, set[tuple[int, ...]]()
        for _ in range(_SEARCH_STEPS):  # in turn, each group's best combination and its heaviest patients
            tried |= groups
            found = set()
            for group in groups:
                shares = self._in_best_combination(list(group))
                heaviest = np.argsort(-shares)[:size]
                if shares[heaviest].sum() > MAX_OF_GROUP:
                    return True
                found.add(tuple(sorted(heaviest.tolist())))
            groups = found - tried
        return False

    def _above(self, leverage: float) -> Array:
        return self._heaviest[self._bounds[self._heaviest] > max(leverage, 0)]

    def _in_best_combination(self, group: list[int]) -> Array:
        """Everyone's shares of the combination of which the group has most."""
        own = self._basis[:, np.isin(self._patient, group, kind="table")]
        direction = np.linalg.svd(own, full_matrices=False).U[:, 0]
        return np.bincount(self._patient, (direction @ self._basis) ** 2)
