"""A small penalised logistic regression with an offset."""

import numpy as np

from wardgate import api


def fit_logistic(
    columns: api.Array, offset: api.Array, patients: api.Array, totals: api.Array, penalty: api.Array
) -> api.Array:
    """Each row stands for some `patients`. `totals` is X′y, and `penalty` the precision of a normal prior on zero."""

    def objective(coefficients: api.Array) -> tuple[float, api.Array, api.Array]:
        log_odds, pull = offset + columns @ coefficients, penalty @ coefficients
        risks = api.sigmoid(log_odds)
        value = (totals - pull / 2) @ coefficients - patients @ np.logaddexp(0, log_odds)
        information = columns.T * (patients * risks * (1 - risks)) @ columns + penalty
        return float(value), totals - columns.T @ (patients * risks) - pull, information

    start = np.zeros(len(totals))
    return api.modelling.maximise(objective, start, *objective(start)[1:])[0]
