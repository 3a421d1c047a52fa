"""The order in which a site's scalar totals travel. `expansion.py` says what each one is."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, permutations
from math import comb
from typing import Self

import numpy as np

from wardgate.api import Array

NOTES = 6  # three blurs, the share omitted, whether the site stayed at its G₀, and whether there are cubes


def choices(size: int, factors: int) -> list[tuple[int, ...]]:
    """The distinct entries of a symmetric array."""
    return list(combinations_with_replacement(range(size), factors))


def _lengths(size: int, order: int, cubes: bool) -> list[int]:
    sloped, pairs = order > 0, comb(size + 1, 2)
    return [
        NOTES,
        1,
        size,
        pairs * sloped,
        size * sloped,
        comb(size + 2, 3) * cubes,
        size * sloped,
        pairs * (order > 1),
    ]


def count_totals(size: int, order: int, cubes: bool) -> int:
    return sum(_lengths(size, order, cubes))


@dataclass(frozen=True)
class Totals:
    base_blur: float
    slope_blur: float
    matrix_blur: float
    omitted: float
    stays: bool
    log_determinant: float
    information: Array
    squares: Array | None
    leverage: Array
    cubes: Array | None
    slopes: Array | None
    curvature: Array | None

    @classmethod
    def read(cls, values: Array, size: int) -> Self:
        """Raises ValueError if there are too many or too few."""
        cubes = len(values) >= NOTES and bool(values[NOTES - 1])
        order = [count_totals(size, order, cubes) for order in range(3)].index(len(values))
        parts = np.split(values, np.cumsum(_lengths(size, order, cubes))[:-1])
        notes, determinant, information, squares, leverage, cubed, slopes, curvature = parts
        return cls(
            base_blur=float(notes[0]),
            slope_blur=float(notes[1]),
            matrix_blur=float(notes[2]),
            omitted=float(np.clip(notes[3], 0, 1)),
            stays=bool(notes[4]),
            log_determinant=float(determinant[0]),
            information=information,
            squares=_symmetric(squares, size, 2),
            leverage=leverage,
            cubes=_symmetric(cubed, size, 3),
            slopes=_symmetric(slopes, size, 1),
            curvature=_symmetric(curvature, size, 2),
        )


def _symmetric(entries: Array, size: int, factors: int) -> Array | None:
    if not len(entries):
        return None
    array = np.zeros([size] * factors)
    for index in permutations(np.transpose(choices(size, factors))):
        array[index] = entries
    return array
