"""Chained imputation, learned and used on a site's training part only. The outcome plays no part in it."""

import warnings
from math import ceil
from typing import Any

import numpy as np

from wardgate import api
from wardgate_fedavg.layout import Layout

PASSES = 5
MAX_CELLS = 2**23  # of the table that each predictor's model is learned from


def impute(layout: Layout, rows: api.Rows, k: int) -> dict[str, api.Array]:
    """Values or codes for each predictor's gaps. A predictor that fewer than k patients have keeps its gaps."""
    gaps = {name: rows.lacks(name) for name in layout.options.predictors}
    gaps = {name: gap for name, gap in gaps.items() if gap.any() and np.count_nonzero(~gap) >= k}
    fills = {name: np.full(gap.sum(), _typical(rows, name, ~gap)) for name, gap in gaps.items()}
    at_once = MAX_CELLS // len(layout.inputs)
    for _ in range(PASSES if len(gaps) > 1 else 1):
        for name, gap in gaps.items():
            variable, current = rows.variables[name], filled(rows, fills)
            others = [api.One(), *(column for column in layout.inputs if column.variable != name)]
            known = current.take(np.flatnonzero(~gap)[:at_once])
            if np.ptp(known.values[name]):
                model = _fitted(variable, api.modelling.build(others, known), known.values[name])
                parts = np.array_split(np.flatnonzero(gap), ceil(gap.sum() / at_once))
                fills[name] = np.concatenate(
                    [model.predict(api.modelling.build(others, current.take(part))) for part in parts]
                )
            if isinstance(variable, api.Number):
                fills[name] = np.clip(fills[name], *variable.range)
    return fills


def filled(rows: api.Rows, fills: dict[str, api.Array]) -> api.Rows:
    values = {name: rows.values[name].copy() for name in fills}
    for name, fill in fills.items():
        values[name][rows.lacks(name)] = fill
    return rows.with_values(values)


def _typical(rows: api.Rows, name: str, known: api.Array) -> float:
    values = rows.values[name][known]
    return float(values.mean() if isinstance(rows.variables[name], api.Number) else np.bincount(values).argmax())


def _fitted(variable: api.Number | api.Category, design: api.Array, values: api.Array) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return (Ridge() if isinstance(variable, api.Number) else LogisticRegression()).fit(design, values)
