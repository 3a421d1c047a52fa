"""The rules on Scores. All but the first withhold single figures, and let the rest of the draft leave."""

from collections.abc import Sequence

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.isolation import is_no_query, span
from wardgate_gate.drafts.moments import MOST_OF_TOP_TWO
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.scoring.floor import Floor

SCORED_TRAINING = Rule("scored-training", "blocked", "scores of the training patients never leave a site")
FEW_EVENTS = Rule("few-events", "passes", "too few of the site's patients had, or did not have, the outcome")
FEW_TO_RANK = Rule("few-to-rank", "passes", "the site has so few held-out patients that each weighs too much in it")
THIN_SIDE = Rule("thin-side", "passes", "too few events or non-events lie on one side of the cut")
NEAR_COUNT = Rule("near-count", "passes", "subtracting it from another count would leave a few patients")
SINGLES_OUT = Rule("singles-out", "passes", "alone or with other figures, it would single out a few patients")
PINS_COUNT = Rule("pins-count", "passes", "alone or with other figures, it would give away a small count")
OUTLIERS = Rule("outliers", "passes", "one or two patients supply nearly all of the outcome's spread")
NO_THRESHOLD = Rule("no-threshold", "passes", "the site has too few training patients to choose a threshold from")

WITHHELD = "Nothing to do: the gate has left such figures out, and the rest can go."


def _as_patients(size: int) -> Rows:
    return Rows.of({}, {"": np.zeros(size)})


def enough_events(fewest: int, k: int) -> list[Finding]:
    reveals = f"Only {fewest} held-out patients are in one class of the outcome. Its figures would describe those few."
    return FEW_EVENTS.check(fewest < k, reveals, WITHHELD)


def is_evenly_spread(scores: Array, k: int) -> list[Finding]:
    """For ranks and logits. The highest of n ranks carries 4/n, so a small part fails whatever the model."""
    size = len(scores)
    query = is_no_query(span(np.column_stack([np.ones(size), scores])), _as_patients(size), k)
    reveals = f"With only {size} held-out patients, a figure could tell the outcomes of the highest and lowest risks."
    return FEW_TO_RANK.check(query and size < 4 * (k - 1), reveals, WITHHELD) or [
        finding.replace(verdict="passes", remedy=WITHHELD) for finding in query
    ]


def thick_sides(risks: Array, events: Array, cuts: Sequence[float], floor: Floor) -> list[Finding]:
    """Every interval that these cuts make must hold enough of both classes."""
    short = floor.shortfalls(np.searchsorted(sorted(cuts), risks, "right"), events)
    reveals = "A table by predicted risk would count only a few patients who had, or did not have, the outcome."
    return THIN_SIDE.check(short.any() or len(short) <= len(cuts), reveals, WITHHELD)


def _near_count(broken: object, k: int) -> list[Finding]:
    reveals = f"Subtracting one count from another would tell the outcomes of fewer than {k} patients."
    return NEAR_COUNT.check(broken, reveals, WITHHELD)


def thick_intervals(risks: Array, events: Array, cuts: Sequence[float], floor: Floor) -> list[Finding]:
    """One model's cuts are nested, so whatever lies between any two of them follows by subtraction."""
    interval = np.searchsorted(sorted(cuts), risks, "right")
    return _near_count(floor.shortfalls(interval, events)[interval].any(), floor.k)


def counts_stay_apart(groups: Sequence[Array], k: int) -> list[Finding]:
    """No combination of these groups' sizes may come down to a few patients, whichever models or levels they are of."""
    return _near_count(combine_into_few(groups, k), k)


def combine_into_few(groups: Sequence[Array], k: int) -> bool:
    members = np.column_stack(groups)
    packed = np.ascontiguousarray(np.packbits(members, axis=1))
    _, example, sizes = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_counts=True)
    basis = span(members[example] * np.sqrt(sizes)[:, None])  # a row for each set of patients who are always together
    # Each of such a few carries at least 1/(k−1) of their combination. So keep only the combinations that leave out
    # everyone who carries less. That lowers what the others carry, so repeat until nobody, or nothing, is left.
    while basis.size and (safe := (sizes >= k) | ((basis**2).sum(axis=1) * (k - 1) < sizes - 1e-9)).any():
        strengths, directions = np.linalg.eigh(basis[safe].T @ basis[safe])
        basis, sizes = basis[~safe] @ directions[:, strengths < 1e-10], sizes[~safe]
    return bool(basis.size)


def singles_out_nobody(broken: bool) -> list[Finding]:
    reveals = (
        "A model, or the difference between two models, responds mostly to a few patients. Its figures would tell "
        "about them. That is common at a small site; at a large one, ask the coordinator about the models."
    )
    return SINGLES_OUT.check(broken, reveals, WITHHELD)


def pins_no_count(broken: bool, k: int) -> list[Finding]:
    reveals = f"A figure would give away that a group has fewer than {k} patients with, or without, the outcome."
    return PINS_COUNT.check(broken, reveals, WITHHELD)


def is_no_thin_number(outcomes: Array, k: int) -> list[Finding]:
    """A number that is nearly always the same, such as a count of rare events, has a thin class too."""
    usual = int(np.unique(outcomes, return_counts=True)[1].max())
    squares = np.sort((outcomes - outcomes.mean()) ** 2)
    reveals = "One or two patients' outcomes are so far from the rest that a mean error would tell them."
    return enough_events(len(outcomes) - usual if 2 * usual > len(outcomes) else k, k) or OUTLIERS.check(
        squares[-2:].sum() >= MOST_OF_TOP_TWO * squares.sum(), reveals, WITHHELD
    )
