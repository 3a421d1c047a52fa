"""How much each patient's outcome weighs in a set of cross-products.

A patient's weighting a·I + ZCZ′ is a·I outside the span of Z, and a q × q matrix inside it. With y = μ + e for a
least-squares fit μ, every released number is a constant, plus terms linear in e, plus terms in e's squares and
products. All those terms are weighed together, each by its standard deviation. So a sum of squared residuals around
absurd coefficients counts as what it is: a sum that is linear in the outcome.

Arrays have patients, or rows, on their last axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows


class Frames:
    """For each patient, orthonormal axes of the span of Z. An axis that the patient's visits do not fill is zero."""

    def __init__(self, rows: Rows, random: Array) -> None:
        self.rows, size = rows, len(random)
        self._axes = np.zeros_like(random)
        self._triangle = np.zeros((size, size, rows.patients))  # Z = axes · triangle
        self.spare = np.bincount(rows.patient)  # dimensions outside the span
        for position, column in enumerate(random):
            inside, rest = self.split(column[None], position)
            length = np.sqrt(self._sum(rest[0] ** 2))
            # After nearly parallel columns, rounding alone can leave a rest where no dimension is left.
            length[(length <= 1e-10 * np.sqrt(self._sum(column**2))) | (self.spare == 0)] = 0
            self.spare -= length > 0
            self._triangle[:position, position], self._triangle[position, position] = inside[:, 0], length
            self._axes[position] = rest[0] / np.where(length > 0, length, np.inf)[rows.patient]
        self._filled = np.einsum("iim->im", self._triangle) > 0

    def _sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.rows.starts, axis=-1)

    def split(self, vectors: Array, axes: int | None = None) -> tuple[Array, Array]:
        """Axes × vectors × patients inside the span, and vectors × rows outside it."""
        inside, outside = np.zeros((len(self._axes[:axes]), len(vectors), self.rows.patients)), vectors.copy()
        for position, axis in enumerate(self._axes[:axes]):
            inside[position] = self._sum(outside * axis)
            outside -= inside[position].take(self.rows.patient, axis=1) * axis
        return inside, outside

    def inside(self, plain: float, weights: Array | None, positions: Sequence[int]) -> Array:
        """a·I + ZCZ′ on these axes. `positions` says which columns of Z the weights are for."""
        matrix = plain * np.eye(len(self._axes))[:, :, None] * self._filled
        if weights is None:
            return matrix
        triangle = self._triangle[:, list(positions)]
        return matrix + np.einsum("ijm,kjm->ikm", times(triangle, np.moveaxis(weights, 0, -1).copy()), triangle)


def times(left: Array, right: Array) -> Array:
    """Each patient's matrix product."""
    return np.einsum("ijm,jkm->ikm", left, right)


@dataclass(frozen=True)
class Weights:
    """Sums on the outcome e. Some are linear in e alone, and the last few have terms in its squares too."""

    inside: Array  # axes × sums × patients
    outside: Array  # vectors × rows
    mixing: Array  # vectors × sums: how much of each vector a sum has outside the span
    squares: Array  # terms × the last sums × patients

    @classmethod
    def linear(cls, frames: Frames, vectors: Array) -> "Weights":
        terms = len((split := frames.split(vectors))[0])
        return cls(*split, np.eye(len(vectors)), np.zeros((terms * (terms + 1) // 2 + 1, 0, frames.rows.patients)))


def square_terms(frames: Frames, plain: float, inside: Array, spread: float) -> Array:
    """The weights of e′(a·I + ZCZ′)e on uncorrelated terms, in units of e's standard deviation, `spread`."""
    first, second = np.triu_indices(len(inside))
    within = inside[first, second] * np.where(first == second, 1, np.sqrt(2))[:, None]
    return np.sqrt(2) * spread * np.vstack([within, plain * np.sqrt(frames.spare)])
