"""The shapes that a covariance matrix of random effects may take."""

from collections.abc import Callable

import numpy as np

from wardgate.api import Array
from wardgate.api.specialised import random_effects
from wardgate_peal.options import Shape


class Structure:
    """The span of a few patterns of 0 and 1. It is closed under inverses, roots and products ABA.

    Every method takes stacks of matrices, or of their coordinates.
    """

    def __init__(self, size: int, shape: Shape) -> None:
        groups = [[(i, i)] for i in range(size)]
        if shape == "correlated":
            groups += [[(i, j), (j, i)] for i in range(size) for j in range(i)]
        elif shape == "common-slopes" and size > 1:
            groups = [[(0, 0)], [(i, i) for i in range(1, size)]]
        self.size, self.patterns = size, np.zeros((len(groups), size, size))
        for pattern, cells in zip(self.patterns, groups, strict=True):
            pattern[tuple(zip(*cells, strict=True))] = 1
        self.cells = self.patterns.sum(axis=(1, 2))

    def __len__(self) -> int:
        return len(self.patterns)

    def matrix(self, coordinates: Array) -> Array:
        return np.einsum("...d,dij->...ij", coordinates, self.patterns)

    def traces(self, matrix: Array) -> Array:
        """Against each pattern. This turns a gradient in the matrix into one in the coordinates."""
        return np.einsum("...ij,dij->...d", matrix, self.patterns)

    def coordinates(self, matrix: Array) -> Array:
        """Of the nearest matrix of this shape."""
        return self.traces(matrix) / self.cells

    def apply(self, function: Callable[[Array], Array], matrix: Array) -> Array:
        """A function of the eigenvalues of the nearest matrix of this shape."""
        nearest = self.matrix(self.coordinates(matrix))
        return self.matrix(self.coordinates(random_effects.of_eigenvalues(function, nearest)))

    def covariance(self, coordinates: Array) -> Array:
        """Noisy variances and covariances need not quite make a covariance matrix. This is the nearest one."""
        return self.apply(lambda values: values.clip(0), self.matrix(coordinates))


def inverse_where_known(values: Array) -> Array:
    """For eigenvalues of information. A direction with none is treated like the best known one."""
    top = values.max(axis=-1, keepdims=True, initial=1e-300)
    return 1 / np.where(values > 1e-12 * top, values, top)
