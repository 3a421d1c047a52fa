"""Chained imputation, learned and used on the training part only. The outcome plays no part in it."""

import warnings

import numpy as np

from wardgate import api

PASSES = 5


def impute(sample: api.Sample) -> dict[str, api.Array]:
    """Values or codes for each predictor's gaps. A predictor that fewer than k patients have keeps its gaps."""
    rows, owners = sample.rows, np.array([min(column.uses) for column in sample.inputs])
    gaps = {name: rows.lacks(name) for name in dict.fromkeys(owners.tolist())}
    gaps = {name: gap for name, gap in gaps.items() if gap.any() and np.count_nonzero(~gap) >= sample.k}
    fills: dict[str, api.Array] = {}
    design = sample.design.copy() if gaps else sample.design
    for name, gap in gaps.items():
        design[np.ix_(gap, owners == name)] = design[np.ix_(~gap, owners == name)].mean(axis=0)
    for _ in range(PASSES if len(gaps) > 1 else 1):
        for name, gap in gaps.items():
            others = np.column_stack([design[:, owners != name], np.zeros(len(rows))])
            fills[name] = _predict(rows.variables[name], others[~gap], rows.values[name][~gap], others[gap])
            own = [column for column in sample.inputs if name in column.uses]
            design[np.ix_(gap, owners == name)] = api.build(own, api.Rows.of(rows.variables, {name: fills[name]}))
    return fills


def _predict(variable: api.Number | api.Category, known: api.Array, values: api.Array, wanted: api.Array) -> api.Array:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge

    if not np.ptp(values):
        return np.full(len(wanted), values[0])
    if isinstance(variable, api.Number):
        return np.clip(Ridge().fit(known, values).predict(wanted), *variable.range)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LogisticRegression().fit(known, values).predict(wanted)
