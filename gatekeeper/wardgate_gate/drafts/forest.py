"""Forest: splits on the study's grid and rounded leaf values. No counts, gains, ranges or order of trees."""

from typing import Literal

import numpy as np

from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import (
    SIT_OUT,
    TELL_AUTHOR,
    THIN_CLASS,
    Context,
    Draft,
    Output,
    enough_patients,
    is_thin,
)
from wardgate_gate.drafts.cells import no_thin_cell, none_or_many_left_out
from wardgate_gate.drafts.fitted import FEWEST_TO_BE_A_MODEL, not_a_thin_table, not_memorised
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.plan import Slot
from wardgate_gate.variables import Category
from wardgate_gate.words import counted

THIN_LEAF = Rule("thin-leaf", "held", "a leaf of a tree holds too few patients")
PATIENT_LEAF = Rule("patient-leaf", "blocked", "a leaf of a tree describes a single patient, or none")
NO_FIT = Rule("no-fit", "blocked", "the trees are no model of the site's own patients")
UNSHRUNK_LEAF = Rule("unshrunk-leaf", "held", "a leaf's value would give away a count of too few patients")

MOST_EXCESS_LOSS = 0.05  # over that of giving every patient the site's rate
LARGEST_LEAF = 10.0  # in log-odds
MOST_OF_STEP = 0.5


def patient_thresholds(cohort: Cohort, outcome: str) -> tuple[int, ...]:
    """Those of `cohort.thresholds` that also hold on each patient's first row, which is all that prediction uses."""
    codes, groups = cohort.for_model(outcome).first.codes(outcome), cohort.groups(outcome, "patients")
    return tuple(
        level
        for level in cohort.thresholds(outcome)
        if min(np.count_nonzero(codes >= level), np.count_nonzero(codes < level)) >= cohort.k
        and not any(min(group) < level <= max(group) for group in groups)
    )


def enough_either_side(cohort: Cohort, outcome: str, level: int) -> list[Finding]:
    return THIN_CLASS.check(
        level not in patient_thresholds(cohort, outcome),
        f"Fewer than {cohort.k} training patients are on one side of this level of {outcome}. "
        "The numbers would describe those few patients.",
        SIT_OUT,
    )


class TreesOutput(Output):
    kind: Literal["forest"] = "forest"
    patients: int
    forest: Forest

    def in_words(self) -> str:
        return f"{len(self.forest.roots)} small decision trees trained on {self.patients} patients, without counts."


class Trees(Draft):
    """The log-odds of the outcome being at `level` or a later one, fitted to `cohort.for_model(outcome).first`."""

    kind: Literal["forest"] = "forest"
    outcome: str
    level: int
    forest: Forest

    @property
    def uses(self) -> frozenset[str]:
        return self.forest.uses | {self.outcome}

    def fits(self, slot: Slot) -> bool:
        leaves = np.bincount(self.forest.tree_of_node()[self.forest.feature == LEAF])
        small = len(self.forest.roots) <= slot.size and leaves.max(initial=0) <= slot.shape[0]
        return small and self.outcome not in self.forest.uses

    def tables(self, cohort: Cohort) -> set[frozenset[str]]:
        used = self.forest.rebuilt(self.forest.roots).features
        is_table = len(used) < FEWEST_TO_BE_A_MODEL and all(isinstance(cohort.variables[n], Category) for n in used)
        return {frozenset((name, self.outcome)) for name in used if is_table}

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        rows, k = context.cohort.for_model(self.outcome).first, context.k
        if too_few := enough_patients(rows, k):
            return None, too_few
        forest, order = _as_released(self.forest)
        events = rows.codes(self.outcome) >= self.level
        (sizes, with_event), scores = forest.sizes(rows, events), forest.raw(rows)
        smallest = int(sizes.min(initial=len(rows)))
        reveals = f"A leaf holds {counted(smallest, 'patient')}. Its path tells who, and its value their outcome."
        findings = PATIENT_LEAF.check(smallest < 2, reveals, TELL_AUTHOR) or THIN_LEAF.check(
            smallest < k, reveals, TELL_AUTHOR
        )
        findings += enough_either_side(context.cohort, self.outcome, self.level)
        findings += none_or_many_left_out(context.cohort, len(rows), self.outcome)
        findings += _is_a_fit(forest, scores, events, self.forest.value[self.forest.feature == LEAF])
        findings += not_memorised(context, scores, events)
        if order.size:
            first = (forest.tree_of_node() == order.argmin()) & (forest.feature == LEAF)
            findings += _is_shrunk(forest.base, forest.value[first], sizes[first], with_event[first], k)
        findings += not_a_thin_table(context, rows, forest.uses, self.outcome)
        findings += self._not_a_thin_histogram(forest, rows, events, k)
        return TreesOutput(patients=len(rows), forest=forest), findings

    def _not_a_thin_histogram(self, forest: Forest, rows: Rows, events: Array, k: int) -> list[Finding]:
        """Trees on one number converge on the rate between each two of their cuts, and a histogram gives the rest."""
        if len(forest.features) != 1 or isinstance(rows.variables[name := forest.features[0]], Category):
            return []
        cuts = np.unique(forest.cut[forest.feature != LEAF])
        band = np.where(rows.lacks(name), len(cuts) + 1, np.searchsorted(cuts, rows.codes(name), "right"))
        return no_thin_cell(np.bincount(2 * band + events), (name, self.outcome), k)


def _as_released(given: Forest) -> tuple[Forest, Array]:
    """Rounded and sorted, with each tree's place in the given order. A tree with no split joins the base.

    Known attacks work from the first tree onwards, because its leaves are plain functions of their counts.
    """
    splits = given.feature[given.roots] != LEAF
    base = round(given.base + float(given.value[given.roots[~splits]].sum()), 2) + 0.0
    forest = given.replace(base=base, value=given.value.round(2) + 0.0).rebuilt(given.roots[splits])
    tree, roots = forest.tree_of_node(), forest.roots
    totals = [np.bincount(tree, of_node) for of_node in (forest.value, forest.cut, forest.feature)]
    order = np.lexsort([*totals, forest.cut[roots], forest.feature[roots]])
    return forest.rebuilt(order), order


def _is_a_fit(forest: Forest, scores: Array, events: Array, leaves: Array) -> list[Finding]:
    rate = np.clip(events.mean(), 1e-9, 1 - 1e-9)
    excess = np.mean(np.logaddexp(0, scores) - events * scores) + rate * np.log(rate) + (1 - rate) * np.log(1 - rate)
    return NO_FIT.check(
        excess > MOST_EXCESS_LOSS or np.abs([forest.base, *leaves]).max() > LARGEST_LEAF,
        "The numbers in these trees do not describe the outcomes of this site's patients. "
        "They could be something else, such as values from patients' records.",
        TELL_AUTHOR,
    )


def _is_shrunk(base: float, values: Array, sizes: Array, events: Array, k: int) -> list[Finding]:
    """A first tree that takes its whole Newton step states each leaf's rate of events, to two decimals."""
    risk = sigmoid(np.array(base))
    weighted_step, weight = events - sizes * risk, sizes * risk * (1 - risk)
    # Small values are left alone: against a step near zero, any of them would look large.
    unshrunk = (np.abs(values) >= 0.2) & (values * weighted_step > 0)
    unshrunk &= np.abs(values) * weight > MOST_OF_STEP * np.abs(weighted_step)
    return UNSHRUNK_LEAF.check(
        (unshrunk & (is_thin(events, k) | is_thin(sizes - events, k))).any(),
        f"A leaf of the first tree states the rate of the outcome in a group where fewer than {k} patients have it, "
        "or lack it. With the group's size from a table, that gives their number.",
        "Hold this back, and ask the coordinator for a lower learning rate.",
    )
