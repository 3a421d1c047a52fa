"""The natural cubic spline basis of R's splines::ns, so that coefficients can be compared with R's."""

import numpy as np

from wardgate_gate.arrays import Array


def natural_spline(values: Array, knots: tuple[float, ...], bounds: tuple[float, float]) -> Array:
    """len(knots) + 1 columns, without an intercept, for values within the bounds."""
    from scipy.interpolate import BSpline

    low, high = bounds
    if not (np.diff([low, *knots, high]) > 0).all():
        raise ValueError("knots must rise, and lie inside the variable's range")
    sequence = np.array([*[low] * 4, *knots, *[high] * 4], float)
    identity = np.eye(len(knots) + 4)[:, 1:]
    curvature_at_bounds = BSpline(sequence, identity, 3)(bounds, nu=2)
    straight_at_bounds = np.linalg.qr(curvature_at_bounds.T, mode="complete").Q[:, 2:]
    return BSpline(sequence, identity @ straight_at_bounds, 3)(values)
