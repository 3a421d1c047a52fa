"""A small penalised logistic regression with an offset."""

import numpy as np

from wardgate import api


def fit_logistic(
    columns: api.Array, offset: api.Array, patients: api.Array, totals: api.Array, penalty: api.Array
) -> api.Array:
    """Each row stands for some `patients`. `totals` is X′y, and `penalty` the precision of a normal prior on zero."""
    from scipy.optimize import root

    def equations(coefficients: api.Array) -> tuple[api.Array, api.Array]:
        risks = api.sigmoid(offset + columns @ coefficients)
        information = columns.T * (patients * risks * (1 - risks)) @ columns
        return columns.T @ (patients * risks) - totals + penalty @ coefficients, information + penalty

    # A root is found to the last digits, and so alike on any computer. A minimum is flat, and is not.
    return np.asarray(root(equations, np.zeros(len(totals)), jac=True, method="lm", tol=1e-13).x)
