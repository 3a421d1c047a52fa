"""From the sites' figures to the network's."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from wardgate_gate.scoring.sheets import Bin, Confusion, Estimate, Z

from wardgate_gate.arrays import sigmoid

_LEAST_SE = 1e-6


def random_effects(estimates: Sequence[Estimate]) -> Estimate:
    """DerSimonian and Laird's meta-analysis."""
    if len(estimates) == 1:
        return estimates[0]
    values = np.array([one.value for one in estimates])
    variances = np.array([max(one.se, _LEAST_SE) ** 2 for one in estimates])
    weights = 1 / variances
    excess = weights @ (values - np.average(values, weights=weights)) ** 2 - (len(values) - 1)
    between = max(excess / (weights.sum() - weights @ weights / weights.sum()), 0)
    weights = 1 / (variances + between)
    return Estimate.around(np.average(values, weights=weights), weights.sum() ** -0.5)


def network_auc(estimates: Sequence[Estimate]) -> Estimate:
    """On the logit scale, where AUCs are nearer to normal and the interval stays between 0 and 1."""
    if len(estimates) == 1:
        return estimates[0]
    logits = []
    for one in estimates:
        # An AUC of 1 has no logit, so it is moved in by its own uncertainty.
        edge = max(one.se, one.step / 2, _LEAST_SE) if not 0 < one.value < 1 else 0
        value = min(max(one.value, edge), 1 - edge)
        logits.append(Estimate.around(np.log(value / (1 - value)), max(one.se, edge) / (value * (1 - value))))
    pooled = random_effects(logits)
    value, low, high = sigmoid(np.array([pooled.value, pooled.low, pooled.high]))
    return Estimate(value=value, low=low, high=high, se=pooled.se * value * (1 - value))


def wilson(hits: int, total: int) -> Estimate | None:
    """A proportion with Wilson's score interval."""
    if not total:
        return None
    share = hits / total
    centre, margin = hits + Z**2 / 2, Z * sqrt(hits * (1 - share) + Z**2 / 4)
    low, high = ((centre + sign * margin) / (total + Z**2) for sign in (-1, 1))
    return Estimate(value=share, low=low, high=high, se=(high - low) / (2 * Z)).within(0, 1)


def rates(tables: Sequence[Confusion]) -> dict[str, Estimate | None]:
    """Of the tables added together."""
    counts = [(one.true_positive, one.false_positive, one.false_negative, one.true_negative) for one in tables]
    found, alarms, missed, cleared = map(sum, zip(*counts, (0, 0, 0, 0), strict=True))
    return {
        "sensitivity": wilson(found, found + missed),
        "specificity": wilson(cleared, cleared + alarms),
        "ppv": wilson(found, found + alarms),
        "npv": wilson(cleared, cleared + missed),
        "accuracy": wilson(found + cleared, found + alarms + missed + cleared),
    }


def regrouped(bins: Sequence[Bin], most: int) -> list[Bin]:
    """Many sites' bins in order of mean risk, joined into at most `most` groups of about equal size."""
    ordered = sorted(bins, key=lambda one: one.risk)
    if len(ordered) <= most:
        return ordered
    sizes = np.array([one.patients for one in ordered])
    group = (most * (sizes.cumsum() - sizes / 2) / sizes.sum()).astype(int)
    patients, risks, events = (
        np.bincount(group, amounts)
        for amounts in (sizes, sizes * [one.risk for one in ordered], [one.events for one in ordered])
    )
    return [
        Bin(start=0, risk=risks[at] / patients[at], patients=int(patients[at]), events=int(events[at]))
        for at in np.unique(group)
    ]
