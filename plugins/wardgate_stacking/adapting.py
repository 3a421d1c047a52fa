"""A site's own copy of the network's model. It never leaves the site."""

import numpy as np

from wardgate import api
from wardgate_stacking.stack import Stack, rounded

# Normal priors, centred on no change: for the intercept, the slope, and the share of the site's own model.
PRECISIONS = np.array([2.0, 40.0, 25.0])


def adapt(stack: Stack, outcome: str, site: api.Site, out_of_fold: api.OutOfFold | None) -> api.Blend:
    """Refit the intercept and slope to the site's patients, and blend in its own model as far as that helps."""
    rows, start = site.cohort.for_model(outcome).first, stack.at_site(site.name)
    if not len(rows):
        return stack.stacked()
    is_own = np.array(stack.sites) == site.name
    own = out_of_fold if is_own.any() else None
    network = start.replace(members=stack.members({site.name: own} if own else {})).raw(rows)
    centre = float(network.mean())
    columns = np.column_stack([np.ones(len(rows)), network - centre, own.raw(rows) - network if own else 0 * network])
    shift, stretch, share = rounded(penalised_logistic(columns, rows.codes(outcome) >= stack.level, network))
    scale = 1 + stretch - share
    return stack.blend(scale * start.weights + share * is_own, scale * start.intercept + shift - stretch * centre)


def penalised_logistic(columns: api.Array, events: api.Array, offset: api.Array) -> api.Array:
    def cost(coefficients: api.Array) -> float:
        logits = offset + columns @ coefficients
        return float(np.sum(np.logaddexp(0, logits) - events * logits) + PRECISIONS @ coefficients**2 / 2)

    coefficients = np.zeros(columns.shape[1])
    for _ in range(50):
        risk = api.sigmoid(offset + columns @ coefficients)
        hessian = columns.T * (risk * (1 - risk)) @ columns + np.diag(PRECISIONS)
        step = np.linalg.solve(hessian, columns.T @ (events - risk) - PRECISIONS * coefficients)
        if np.abs(step).max() < 1e-10:
            break
        while np.abs(step).max() > 1e-3 and cost(coefficients + step) > cost(coefficients):
            step /= 2
        coefficients += step
    return coefficients
