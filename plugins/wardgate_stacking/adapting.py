"""A site's own copy of the network's model. It never leaves the site."""

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking.stack import Stack

# Normal priors, centred on no change: for the intercept, the slope, and the share of the site's own model.
PRECISIONS = np.array([2.0, 40.0, 25.0])


def adapt(stack: Stack, outcome: str, site: api.Site, own: specialised.OutOfFold | None) -> specialised.Blend:
    """Refit the intercept and slope to the site's patients, and blend in its own model as far as that helps."""
    rows, start = site.cohort.for_model(outcome).first, stack.at_site(site.name)
    if not len(rows):
        return stack.stacked()
    members, is_own = list(start.members), np.zeros(len(start.members))
    if own:
        position = stack.sites.index(site.name)
        members[position], is_own[position] = own, 1
    network = start.replace(members=tuple(members)).raw(rows)
    centre = float(network.mean())
    own_departure = own.raw(rows) - network if own else np.zeros(len(rows))
    columns = np.column_stack([np.ones(len(rows)), network - centre, own_departure])
    totals = columns.T @ (rows.codes(outcome) >= stack.level)
    fitted = api.evaluation.fit_logistic(columns, network, np.ones(len(rows)), totals, np.diag(PRECISIONS))
    shift, stretch, share = api.rounded(fitted)
    scale = 1 + stretch - share
    return start.replace(
        weights=scale * start.weights + share * is_own, intercept=scale * start.intercept + shift - stretch * centre
    )
