"""Each patient's share of the likelihood, computed exactly. None of this leaves a site.

Arrays have patients on their last axis, so that small matrices are handled for all patients at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardgate.api import Array, Rows, build
from wardgate_peal.fitting import Evaluated
from wardgate_peal.structure import of_eigenvalues
from wardgate_peal.terms import Terms


class Patients:
    def __init__(self, terms: Terms, rows: Rows) -> None:
        design = build((*terms.columns, terms.outcome), rows).T
        random = build(terms.random, rows).T * terms.random_units[:, None]
        self.count, self.rows, self.plain = rows.patients, len(rows), design @ design.T
        self.zz = np.array([np.add.reduceat(random * one, rows.starts, axis=1) for one in random])
        self.zw = np.array([np.add.reduceat(design * one, rows.starts, axis=1) for one in random])


class Weighted:
    """The patients at one covariance G, with V = I + ZGZ′."""

    def __init__(self, patients: Patients, covariance: Array) -> None:
        self.patients, self.covariance = patients, covariance
        root = of_eigenvalues(lambda values: np.sqrt(values.clip(0)), covariance)
        inverse, self.log_determinants = _invert(np.eye(len(root))[:, :, None] + between(root, patients.zz))
        self.uncertainty = between(root, inverse)  # C, for which V⁻¹ = I − ZCZ′
        self.shrinkage = np.eye(len(root))[:, :, None] - times(patients.zz, self.uncertainty)  # Z′V⁻¹ = this · Z′
        self.information = times(self.shrinkage, patients.zz)  # M = Z′V⁻¹Z
        self.effects = times(self.uncertainty, patients.zw)  # from a contrast to the patient's predicted effects
        self.sums = patients.plain - (patients.zw @ self.effects.swapaxes(1, 2)).sum(axis=0)

    @cached_property
    def scores(self) -> Array:
        """U = Z′V⁻¹W."""
        return times(self.shrinkage, self.patients.zw)


@dataclass(frozen=True)
class Exact:
    """Sites whose rows are all at hand: a site by itself, or all of them in a rehearsal."""

    sites: Sequence[Patients]

    @property
    def patients(self) -> Array:
        return np.array([site.count for site in self.sites])

    @property
    def rows(self) -> int:
        return sum(site.rows for site in self.sites)

    def information(self, covariances: Array) -> Array:
        return np.array([site.information.mean(axis=-1) for site in self._weighted(covariances)])

    def _weighted(self, covariances: Array) -> list[Weighted]:
        return [Weighted(*pair) for pair in zip(self.sites, covariances, strict=True)]

    def at(self, covariances: Array) -> Evaluated:
        sites = self._weighted(covariances)

        def gradient(weights: Array) -> Array:
            return np.array(
                [
                    site.information.sum(axis=-1) - _flat(site.scores) @ _flat(weight @ site.scores).T
                    for site, weight in zip(sites, weights, strict=True)
                ]
            )

        return Evaluated(
            np.array([site.sums for site in sites]), sum(s.log_determinants.sum() for s in sites), gradient
        )


def _flat(scores: Array) -> Array:
    return scores.reshape(len(scores), -1)


def times(left: Array, right: Array) -> Array:
    return np.einsum("ijm,jkm->ikm", left, right)


def between(outer: Array, matrices: Array) -> Array:
    """outer · each matrix · outer′."""
    return outer @ np.tensordot(outer, matrices, 1)


def _invert(matrices: Array) -> tuple[Array, Array]:
    """The inverses and log determinants of positive definite matrices, by sweeping each pivot in turn."""
    swept, log_determinants = matrices.copy(), np.zeros(matrices.shape[-1])
    for position in range(len(swept)):
        pivot = swept[position, position].copy()
        row = swept[position] / pivot
        log_determinants += np.log(pivot)
        swept -= swept[:, position, None] * row
        swept[position], swept[:, position], swept[position, position] = row, row, -1 / pivot
    return -swept, log_determinants
