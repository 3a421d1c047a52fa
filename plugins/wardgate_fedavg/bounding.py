"""Multipliers for the patients' losses, so that training never follows one of them."""

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_fedavg import local
from wardgate_fedavg.layout import Layout

# A site draws its limit from this range, so that a start which is far out for everyone tells no exact mean.
PULL_LIMITS = specialised.MAX_PULL / 2, specialised.MAX_PULL
# Of the others' sum of squares. A patient's outcome then moves a slope by at most its standard error.
MAX_SQUARES = 0.25
_LEAST_BALANCE = 0.25  # for the patients on one side of the fit, where those on the other were weighted down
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


def by_outcome(layout: Layout, rows: api.Rows, k: int, of_inputs: api.Array) -> api.Array:
    """A far-out outcome would move the weights of its patient's own inputs, and so tell what those are.

    Only these shares depend on the outcome. They lower the predictions for a thin level with a long tail.
    """
    if layout.link in ("logit", "softmax") or len(rows) <= _FURTHEST:
        return np.ones(len(rows))
    # A fit can take up a far-out outcome, as in a level that is too thin to leave. So first come the outcomes alone.
    outcomes = layout.targets(rows)[:, 0]
    shares = _within_each_input(layout, rows, k, outcomes)
    fitted = layout.network(local.fit_near(layout, rows, None, shares * of_inputs))
    residuals = outcomes - specialised.means(fitted.raw(rows), layout.link)
    shares = np.minimum(shares, _within_each_input(layout, rows, k, residuals))

    # The whole site hides more than a level does, so its mean need not fall with theirs.
    errors = residuals - np.average(residuals, weights=specialised.shares_of_scores(residuals[None]) * of_inputs)
    above, below = (shares * of_inputs @ np.maximum(sign * errors, 0) + 1e-150 for sign in (1, -1))
    return np.asarray(shares * np.where(errors > 0, below / above, above / below).clip(_LEAST_BALANCE, 1))


def _within_each_input(layout: Layout, rows: api.Rows, k: int, values: api.Array) -> api.Array:
    """The share of each value that hides among the others in each of its levels, and along each number."""
    deviations, targets = values - np.median(values), layout.targets(rows)
    # What the gate's noise covers counts fully, even where the others hardly vary: one event, or an ordinary value.
    squares = np.sort(deviations[targets[:, 0] != np.median(targets)] ** 2)[:-_FURTHEST]
    ordinary = 1 if layout.link == "log" else np.clip(np.sqrt(squares.mean()) if len(squares) else 0, 1e-150, 1)
    shares = np.ones(len(rows))
    for name in layout.options.predictors:
        is_number = rows.variables[name].type == "number"
        codes = rows.lacks(name).astype(int) if is_number else rows.codes(name)
        for code in np.unique(codes):
            members = np.flatnonzero(codes == code)
            if len(members) < k:  # too few to hide in
                scores, hidden = deviations[members][None], np.zeros(len(members))
            else:
                scores = values[members][None] - np.median(values[members])
                if is_number and not code:
                    inputs = rows.values[name][members]
                    scores = np.vstack([scores, scores * (inputs - inputs.mean())])
                hidden = specialised.shares_of_scores(scores)
            hidden = np.maximum(hidden, ordinary / np.abs(scores[0]).clip(ordinary))
            shares[members] = np.minimum(shares[members], hidden)
    return shares


def by_start(layout: Layout, rows: api.Rows, start: api.Array, rng: np.random.Generator) -> api.Array:
    """For a patient whom the coordinator's weights put far out. A class's loss is bounded already."""
    if layout.link in ("logit", "softmax") or not len(rows):
        return np.ones(len(rows))
    raw, limit = layout.network(start).raw(rows), rng.uniform(*PULL_LIMITS)
    if layout.link == "identity":
        return np.asarray(limit / np.maximum(np.abs(raw), limit))
    usual = max(float(layout.targets(rows).mean()), 1 / len(rows))
    return np.asarray(np.exp(-np.maximum(raw - np.log(limit * usual), 0)))
