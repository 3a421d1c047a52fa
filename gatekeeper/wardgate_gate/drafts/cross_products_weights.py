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

# Sums leave rounded to PRECISION/√patients of their largest possible size, or up to ten times finer.
PRECISION = 1e-6
# A combination of sums that cancels to this share of their size is far below that rounding.
LOST_IN_ROUNDING = 1e-9


def rounded(sums: Array, sizes: Array, patients: int) -> Array:
    decimals = -np.floor(np.log10(np.where(sizes > 0, sizes, 1) * PRECISION / np.sqrt(patients)))
    return np.array(
        [round(*pair) for pair in zip(sums.ravel().tolist(), map(int, decimals.ravel()), strict=True)]
    ).reshape(sums.shape)


class Frames:
    """For each patient, orthonormal axes of the span of Z. An axis that the patient's visits do not fill is zero."""

    def __init__(self, rows: Rows, random: Array) -> None:
        self.rows, size = rows, len(random)
        self._axes = np.zeros_like(random)
        self._triangle = np.zeros((size, size, rows.patients))  # Z = axes · triangle
        for position, column in enumerate(random):
            inside, rest = self.split(column[None], position)
            length = np.sqrt(self._sum(rest[0] ** 2))
            length[length <= 1e-10 * np.sqrt(self._sum(column**2))] = 0
            self._triangle[:position, position], self._triangle[position, position] = inside[:, 0], length
            self._axes[position] = rest[0] / np.where(length > 0, length, np.inf)[rows.patient]
        self._filled = np.einsum("iim->im", self._triangle) > 0
        self.spare = np.bincount(rows.patient) - self._filled.sum(axis=0)  # dimensions outside the span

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


def joint_span(parts: Sequence[Weights], rows: Rows, harmless: float, k: int) -> tuple[Array, Rows] | None:
    """An orthonormal basis of all combinations of the sums, and the patient of each of its rows.

    None where no k−1 patients together carry as much as `harmless` of any combination.
    """
    ends = np.cumsum([part.inside.shape[1] for part in parts])
    every = np.eye(ends[-1])
    own = [every[end - part.inside.shape[1] : end] for part, end in zip(parts, ends, strict=True)]
    squared = [its[len(its) - part.squares.shape[1] :] for part, its in zip(parts, own, strict=True)]
    # Each block holds vectors, the patient of each entry, and how much of each vector is in each sum.
    blocks = [
        (
            np.vstack([part.outside for part in parts]),
            rows.patient,
            np.vstack([part.mixing @ its for part, its in zip(parts, own, strict=True)]),
        ),
        (*_by_patient([part.inside for part in parts]), every),
        (*_by_patient([part.squares for part in parts]), np.vstack(squared)),
    ]
    small = np.vstack([_triangle(vectors) @ mixing for vectors, _, mixing in blocks])
    norms = np.linalg.norm(small, axis=0)
    norms[norms == 0] = np.inf
    _, strengths, directions = np.linalg.svd(small / norms, full_matrices=False)
    kept = strengths > LOST_IN_ROUNDING
    whitening = (directions[kept] / norms).T / strengths[kept]
    carried = np.zeros(rows.patients)
    for vectors, owner, mixing in blocks:
        basis = np.linalg.qr((mixing @ whitening).T, mode="r") @ vectors
        carried += np.bincount(owner, np.einsum("ij,ij->j", basis, basis))
    if np.sort(carried)[1 - k :].sum() < harmless:
        return None
    owners = np.concatenate([owner for _, owner, _ in blocks])
    order = np.argsort(owners, kind="stable")
    basis = np.vstack([vectors.T @ (mixing @ whitening) for vectors, _, mixing in blocks])
    return basis[order], rows.only().take(rows.starts[owners[order]])


def _by_patient(arrays: Sequence[Array]) -> tuple[Array, Array]:
    joined = np.concatenate([array.swapaxes(0, 1) for array in arrays])
    sums, terms, patients = joined.shape
    return joined.reshape(sums, terms * patients), np.tile(np.arange(patients), terms)


def _triangle(vectors: Array) -> Array:
    """A square matrix with the same cross-products, found in pieces that fit the processor's cache."""
    piece = max(1024, 8 * len(vectors))
    pieces = [np.linalg.qr(vectors[:, at : at + piece].T, mode="r") for at in range(0, vectors.shape[1], piece)]
    return np.asarray(np.linalg.qr(np.vstack(pieces), mode="r"))
