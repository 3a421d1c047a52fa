"""A site's own copy of the network's model. It never leaves the site."""

import numpy as np

from wardgate import api
from wardgate_stacking.logistic import fit_logistic
from wardgate_stacking.stack import Stack

# Normal priors, centred on no change: for the intercept, the slope, and the share of the site's own model.
PRECISIONS = np.array([2.0, 40.0, 25.0])


def adapt(stack: Stack, outcome: str, site: api.Site, own: api.OutOfFold | None) -> api.Blend:
    """Refit the intercept and slope to the site's patients, and blend in its own model as far as that helps."""
    rows, start = site.cohort.for_model(outcome).first, stack.at_site(site.name)
    if not len(rows):
        return stack.stacked()
    is_own = np.arange(len(start.members)) == (stack.sites.index(site.name) if own else -1)
    members = tuple(own if own and flag else member for member, flag in zip(start.members, is_own, strict=True))
    network = start.replace(members=members).raw(rows)
    centre = float(network.mean())
    columns = np.column_stack([np.ones(len(rows)), network - centre, own.raw(rows) - network if own else 0 * network])
    totals = columns.T @ (rows.codes(outcome) >= stack.level)
    shift, stretch, share = api.rounded(fit_logistic(columns, network, np.ones(len(rows)), totals, np.diag(PRECISIONS)))
    scale = 1 + stretch - share
    return start.replace(
        weights=scale * start.weights + share * is_own, intercept=scale * start.intercept + shift - stretch * centre
    )
