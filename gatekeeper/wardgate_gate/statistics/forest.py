"""Boosted trees. The method chooses the splits, and the gate fits the leaves' values itself, from noisy counts.

So a leaf can carry no number of the method's choosing, and it says no more than a table by site would about the
patients in it. Noise that was only added afterwards could be averaged away over the trees that share a leaf.
"""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.findings import Finding
from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import COUNT_SD, Condition
from wardgate_gate.protection.memorisation import check_memorisation
from wardgate_gate.protection.minimum_cell import check_minimum_cell, large_enough
from wardgate_gate.record import digest
from wardgate_gate.statistics.base import Draft, Output
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.sample import Sample, quoted


def outcome_classes(context: Context, outcome: str, level: int) -> tuple[Sample, Array, list[Condition]]:
    """The patients with a known outcome, which of them are at `level` or a later one, and both classes' counts."""
    variable = context.cohort.variables[outcome]
    if variable.type != "category" or not 0 < level < len(variable.levels):
        raise ValueError(f"{outcome} has no level {level} to predict")
    sample = context.everyone(having=[outcome])
    events = sample.rows.codes(outcome) >= level
    classes = {f"{quoted(outcome)} from level {level}": events, f"{quoted(outcome)} below level {level}": ~events}
    return sample, events, [sample.count(among=among) for among in classes.items()]


class TreesOutput(Output):
    kind: Literal["forest"] = "forest"
    patients: int  # with noise
    forest: Forest

    def in_words(self) -> str:
        trees = len(self.forest.roots)
        return f"{trees} small decision trees, fitted with noise to about {self.patients} patients, without counts."


class Trees(Draft):
    """The log-odds of the outcome being at `level` or a later one, in `cohort.for_model(outcome).first`.

    Only the splits of `forest` are used, in its order of trees. Those with too few patients on a side are pruned, and
    trees past the site's size limit are dropped.
    """

    output_type = TreesOutput
    kind: Literal["forest"] = "forest"
    outcome: str
    level: int
    forest: Forest
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None  # by default 2 ÷ √trees, up to 1
    l2: Annotated[float, Field(ge=0)] = 5.0

    @property
    def uses(self) -> frozenset[str]:
        return self.forest.uses | {self.outcome}

    def fits(self, slot: Slot) -> bool:
        leaves = np.bincount(self.forest.tree_of_node()[self.forest.feature == LEAF])
        is_small = len(self.forest.roots) <= slot.size and leaves.max(initial=0) <= slot.shape[0]
        return is_small and self.outcome not in self.forest.uses

    def supplied_numbers(self) -> int:
        return 0  # the values are the gate's, and `examine` limits the splits

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        sample, events, classes = outcome_classes(context, self.outcome, self.level)
        rows, patients, noise = sample.rows, context.noisy_size(sample), context.noise
        findings = check_minimum_cell(patients is None or not context.is_large_enough(*classes), context.k)
        if findings:
            return None, findings
        assert patients is not None
        # Even with a forest for each level of the outcome, the site sends fewer splits than it has patients.
        max_splits = patients // max(context.policy.patients_per_term, rows.variables[self.outcome].missing_code)
        forest = _first_trees(_pruned(self.forest, rows, context), max_splits)

        # The same patients get the same noise in any tree, by any path.
        labels = [f"leaf\0{classes[0].name}\0{group}" for group in ("everyone", *_groups(forest, rows))]
        extra = COUNT_SD * noise.scale * noise.normals(labels, np.full(len(labels), 2)).reshape(-1, 2)
        cases, others = np.maximum([condition.patients for condition in classes] + extra[0], 1)
        forest = forest.replace(base=round(math.log(cases / others), 2) + 0.0).with_fitted_leaves(
            rows,
            events,
            self.learning_rate or 2 / math.sqrt(max(len(self.forest.roots), 4)),
            self.l2,
            # Fresh noise too, since the risks that a leaf adds up depend on the exact counts within it.
            noise=np.column_stack([extra[1:], noise.scale * noise.normal("leaves", len(forest.left))]),
        )
        findings = check_memorisation(forest.raw(rows), events, context.policy, noise)
        return TreesOutput(patients=patients, forest=_sorted(forest)), findings


def _groups(forest: Forest, rows: Rows) -> list[str]:
    """For each node, a name for the set of patients who reach it."""
    return [digest(bits.tobytes()) for bits in forest.members(rows)]


def _pruned(forest: Forest, rows: Rows, context: Context) -> Forest:
    """Each side of a split must pass the minimum cell, with its secret margin."""
    groups = _groups(forest, rows)
    passing = large_enough(list(map(Condition, groups, forest.sizes(rows).tolist())), context.noise, context.k)
    return forest.pruned(np.array([group in passing for group in groups], bool))


def _first_trees(forest: Forest, max_splits: int) -> Forest:
    splits = np.bincount(forest.tree_of_node()[forest.feature != LEAF], minlength=len(forest.roots))
    return forest if splits.sum() <= max_splits else forest.rebuilt(forest.roots[splits.cumsum() <= max_splits])


def _sorted(forest: Forest) -> Forest:
    """Published attacks work from the first tree onwards (arXiv 2506.07605), so the order stays at the site."""
    tree, roots = forest.tree_of_node(), forest.roots
    totals = [np.bincount(tree, of_node) for of_node in (forest.value, forest.cut, forest.feature)]
    return forest.rebuilt(roots[np.lexsort([*totals, forest.cut[roots], forest.feature[roots]])])
