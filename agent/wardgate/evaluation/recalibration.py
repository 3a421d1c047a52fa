"""Logistic regression on a few columns, such as a model's own logit: for calibration, and for recalibrating."""

import numpy as np

from wardgate.modelling.optimiser import newton
from wardgate_gate.arrays import Array, sigmoid


def fit_logistic(columns: Array, offset: Array | float, patients: Array, totals: Array, penalty: Array) -> Array:
    """The coefficients. Each row stands for some `patients`, and `totals` is X′y.

    `penalty` is the precision matrix of a normal prior on zero. Where there is no maximum, the fit stops short.
    """

    def objective(coefficients: Array) -> tuple[float, Array, Array]:
        log_odds, shrinkage = offset + columns @ coefficients, penalty @ coefficients
        risks = sigmoid(log_odds)
        value = (totals - shrinkage / 2) @ coefficients - patients @ np.logaddexp(0, log_odds)
        score = totals - columns.T @ (patients * risks) - shrinkage
        information = columns.T * (patients * risks * (1 - risks)) @ columns + penalty
        return float(value), score, information

    return newton(objective, np.zeros(len(totals)))[0]
