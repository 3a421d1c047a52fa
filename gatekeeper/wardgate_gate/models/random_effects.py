"""The algebra of a linear mixed model. Every covariance is relative to the residual variance.

For one patient W = [X y] holds the model's columns and the outcome, Z the columns of their random effects, G those
effects' covariance, and V = I + ZGZ′. A contrast v is a vector for which Wv is a residual. Arrays have rows or
patients on their last axis, so that small matrices are handled for all patients at once.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows


class PatientProducts:
    """Each patient's Z′Z and Z′W."""

    def __init__(self, design: Array, random: Array, rows: Rows) -> None:
        self.design, self.random, self.rows = design, random, rows
        self.plain = design @ design.T
        self.zz = np.array([np.add.reduceat(random * column, rows.starts, axis=1) for column in random])
        self.zw = np.array([np.add.reduceat(design * column, rows.starts, axis=1) for column in random])


class PatientEffects:
    """The patients at one G."""

    def __init__(self, products: PatientProducts, covariance: Array) -> None:
        self.products, root = products, matrix_root(covariance)
        identity = np.eye(len(root))[:, :, None]
        inverse, self.log_determinants = _invert(identity + root @ np.tensordot(root, products.zz, 1))
        self.uncertainty = root @ np.tensordot(root, inverse, 1)  # C, for which V⁻¹ = I − ZCZ′
        self.shrinkage = identity - times(products.zz, self.uncertainty)  # Z′V⁻¹ = this · Z′
        self.information = times(self.shrinkage, products.zz)  # M = Z′V⁻¹Z
        self.effects = times(self.uncertainty, products.zw)  # from a contrast to the patient's predicted effects
        self.sums = products.plain - (products.zw @ self.effects.swapaxes(1, 2)).sum(axis=0)  # F = Σ W′V⁻¹W

    @cached_property
    def scores(self) -> Array:
        """U = Z′V⁻¹W."""
        return times(self.shrinkage, self.products.zw)

    def weighted_sums(self, weights: Array) -> Array:
        design, patient = self.products.design, self.products.rows.patient
        explained = (self.products.zw * weights) @ self.effects.swapaxes(1, 2)
        return (design * weights[patient]) @ design.T - explained.sum(axis=0)

    def squares(self, contrasts: Array) -> Array:
        """Contrasts × patients: v′W′V⁻¹Wv."""
        products = self.products
        plain = np.add.reduceat((contrasts @ products.design) ** 2, products.rows.starts, axis=1)
        return plain - ((contrasts @ products.zw) * (contrasts @ self.effects)).sum(axis=0)


class SiteEffects:
    """Integrates a site's random effects out of its F, by Woodbury's identity. It takes one site's F, or a stack.

    The columns of those effects are W · `site`.
    """

    def __init__(self, sums: Array, site: Array, covariance: Array) -> None:
        self._site, crossed = site, site.T @ sums
        growth = np.eye(len(covariance)) + covariance @ crossed @ site
        self.log_determinant = np.linalg.slogdet(growth).logabsdet.sum()
        self.uncertainty = np.linalg.solve(growth, np.broadcast_to(covariance, growth.shape))
        self.predictor = self.uncertainty @ crossed  # from a contrast to the site's effects
        self.within = np.eye(len(site)) - site @ self.predictor  # from a contrast to the site's own
        self.sums = sums @ self.within

    def spread(self, covariance: Array) -> Array:
        """The covariance of a site's own contrast, given that of the network's."""
        return self.within @ covariance @ self.within.swapaxes(-1, -2) + self._site @ self.uncertainty @ self._site.T


def times(left: Array, right: Array) -> Array:
    """Each patient's matrix product."""
    return np.einsum("ijm,jkm->ikm", left, right)


def of_eigenvalues(function: Callable[[Array], Array], matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)[..., None, :]) @ vectors.swapaxes(-1, -2)


def matrix_root(matrix: Array, power: float = 0.5) -> Array:
    """Of a symmetric matrix. Directions in which it is zero, but for rounding, stay zero."""

    def raised(values: Array) -> Array:
        is_positive = values > 1e-12 * values.max(initial=0)
        return np.where(is_positive, values, 1) ** power * is_positive

    return of_eigenvalues(raised, matrix)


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
