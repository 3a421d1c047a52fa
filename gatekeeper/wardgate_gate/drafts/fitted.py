"""Rules for any model that was fitted at the site."""

from collections.abc import Set

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import Context
from wardgate_gate.drafts.cells import no_implied_cell, no_thin_cell, tabulate
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.variables import Category

MEMORISED = Rule("memorised", "held", "the model fits its own patients so well that it may have memorised them")
FEWEST_TO_BE_A_MODEL = 3


def auc(scores: Array, events: Array) -> float:
    """The chance that an event outranks a non-event, with ties counting half."""
    cases, others = np.sort(scores[events]), np.sort(scores[~events])
    wins = np.searchsorted(others, cases, "left") + np.searchsorted(others, cases, "right")
    return float(wins.sum() / (2 * max(wins.size * others.size, 1)))


def not_memorised(context: Context, scores: Array, events: Array) -> list[Finding]:
    fit = auc(scores, events)
    return fits_loosely(context, max(fit, 1 - fit) if events.any() and not events.all() else 0)


def fits_loosely(context: Context, fit: float) -> list[Finding]:
    """`fit` is an AUC, or the share of a number's variance that the model explains."""
    return MEMORISED.check(
        fit > context.policy.most_training_auc,
        f"The model gets its own patients' outcomes almost perfectly right (it scores {fit:.3f} out of 1). "
        "Someone with a patient's details could learn their outcome, or that they were treated here.",
        "Hold this back, and ask the coordinator for a simpler model.",
    )


def not_a_thin_table(context: Context, rows: Rows, predictors: Set[str], outcome: str) -> list[Finding]:
    """A model on one or two categories says no more and no less than their table with the outcome."""
    variables = context.cohort.variables
    if len(predictors) >= FEWEST_TO_BE_A_MODEL or not all(isinstance(variables[n], Category) for n in predictors):
        return []
    names = sorted(predictors) + [outcome] * isinstance(variables[outcome], Category)
    if not names:
        return []
    pairs = {frozenset((name, names[-1])) for name in names[:-1]}
    return no_thin_cell(tabulate(context.cohort, rows, names), names, context.k) + no_implied_cell(context, pairs)
