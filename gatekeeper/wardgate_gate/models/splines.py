"""The natural cubic spline basis of R's splines::ns, so that coefficients can be compared with R's."""

from functools import lru_cache

import numpy as np

from wardgate_gate.arrays import Array


def natural_spline(values: Array, knots: tuple[float, ...], bounds: tuple[float, float]) -> Array:
    """len(knots) + 1 columns, without an intercept, for values within the bounds."""
    pieces = _cubics(knots, bounds)
    piece = np.searchsorted(knots, values, side="right")
    offset = values - np.array([bounds[0], *knots])[piece]
    columns = pieces[3].take(piece, axis=1)
    for power in (2, 1, 0):
        columns *= offset
        columns += pieces[power].take(piece, axis=1)
    return columns.T


@lru_cache(maxsize=16)
def _cubics(knots: tuple[float, ...], bounds: tuple[float, float]) -> Array:
    """Power × column × piece: each column as a cubic in the distance from its piece's start."""
    low, high = bounds
    if not (np.diff([low, *knots, high]) > 0).all():
        raise ValueError("knots must rise, and lie inside the variable's range")
    sequence, starts = np.array([*[low] * 4, *knots, *[high] * 4], float), np.array([low, *knots], float)
    splines = np.zeros((4, len(sequence) - 1, len(starts)))
    splines[0] = np.eye(len(sequence) - 1, len(starts), -3)
    for degree in (1, 2, 3):  # the Cox–de Boor recursion, on polynomials
        widths = sequence[degree:] - sequence[:-degree]
        times_x = np.roll(splines, 1, axis=0) + splines * (starts - sequence[:-degree, None])
        rising = times_x / np.where(widths > 0, widths, 1)[:, None]
        splines = rising[:, :-1] + splines[:, 1:] - rising[:, 1:]
    splines = splines[:, 1:]
    curvature_at_bounds = np.column_stack(
        [splines[2, :, 0], splines[2, :, -1] + 3 * (high - starts[-1]) * splines[3, :, -1]]
    )
    return np.linalg.qr(curvature_at_bounds, mode="complete").Q[:, 2:].T @ splines
