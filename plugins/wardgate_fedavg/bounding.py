"""Multipliers for the patients' losses, so that training never follows one of them."""

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_fedavg.layout import Layout

# A site draws its limit from this range, so that a start which is far out for everyone tells no exact mean.
PULL_LIMITS = specialised.MAX_PULL / 2, specialised.MAX_PULL
# Of the others' sum of squares. A patient's outcome then moves a slope by at most its standard error.
MAX_SQUARES = 0.25
_FURTHEST = 4  # these are not among the others, so that a few who are far out do not cover each other


def by_inputs(layout: Layout, rows: api.Rows, k: int) -> api.Array:
    """A patient who is far out on some number would otherwise decide its weight alone."""
    shares = np.ones(len(rows))
    for column in layout.inputs if len(rows) >= k else ():
        if isinstance(column, api.Value):
            values = column.evaluate(rows, {})
            squares = (values - np.median(values)) ** 2
            if np.count_nonzero(squares) >= max(k, _FURTHEST + 1):  # or else the gate keeps that weight
                limit = MAX_SQUARES * np.partition(squares, -_FURTHEST)[:-_FURTHEST].sum()
                shares = np.minimum(shares, limit / np.maximum(squares, limit))
    return shares


def by_outcome(layout: Layout, rows: api.Rows, k: int) -> api.Array:
    """A far-out outcome would move the weight of its patient's rarest level by more than a standard error.

    Only these shares depend on the outcome. They lower the predictions for a rare level with a very long tail.
    """
    if layout.link in ("logit", "softmax") or len(rows) <= _FURTHEST:
        return np.ones(len(rows))
    outcomes, sizes = layout.targets(rows)[:, 0], np.full(len(rows), len(rows))
    for name in {column.variable for column in layout.inputs if isinstance(column, api.Level)}:
        codes = rows.codes(name) if rows.variables[name].type == "category" else rows.lacks(name).astype(int)
        sizes = np.minimum(sizes, np.bincount(codes)[codes])
    squares = (outcomes - np.median(outcomes)) ** 2
    limits = np.maximum(sizes, k) * np.partition(squares, -_FURTHEST)[:-_FURTHEST].mean() + 1e-150
    return np.sqrt(limits / np.maximum(squares, limits))


def by_start(layout: Layout, rows: api.Rows, start: api.Array, rng: np.random.Generator) -> api.Array:
    """For a patient whom the coordinator's weights put far out. A class's loss is bounded already."""
    if layout.link in ("logit", "softmax") or not len(rows):
        return np.ones(len(rows))
    raw, limit = layout.network(start).raw(rows), rng.uniform(*PULL_LIMITS)
    if layout.link == "identity":
        return np.asarray(limit / np.maximum(np.abs(raw), limit))
    usual = max(float(layout.targets(rows).mean()), 1 / len(rows))
    return np.asarray(np.exp(-np.maximum(raw - np.log(limit * usual), 0)))
