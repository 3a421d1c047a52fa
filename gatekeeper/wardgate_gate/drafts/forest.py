"""Forest: splits on the study's grid and rounded leaf values. No counts, gains or ranges of features."""

from typing import Literal

import numpy as np

from wardgate_gate.drafts.base import TELL_AUTHOR, Context, Draft, Output, enough_in_classes, enough_patients
from wardgate_gate.drafts.fitted import not_a_thin_table, not_memorised
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.plan import Slot

THIN_LEAF = Rule("thin-leaf", "held", "a leaf of a tree holds too few patients")
PATIENT_LEAF = Rule("patient-leaf", "blocked", "a leaf of a tree describes a single patient, or none")


class TreesOutput(Output):
    kind: Literal["forest"] = "forest"
    patients: int
    forest: Forest

    def in_words(self) -> str:
        return f"{len(self.forest.roots)} small decision trees trained on {self.patients} patients, without counts."


class Trees(Draft):
    """A model of the outcome being at `level` or a later one, fitted to `cohort.for_model(outcome)`."""

    kind: Literal["forest"] = "forest"
    outcome: str
    level: int
    forest: Forest

    @property
    def uses(self) -> frozenset[str]:
        return self.forest.uses | {self.outcome}

    def fits(self, slot: Slot) -> bool:
        trees = len(self.forest.roots)
        return trees <= slot.size and int((self.forest.feature == LEAF).sum()) <= trees * slot.shape[0]

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        rows, given = context.cohort.for_model(self.outcome), self.forest
        if too_few := enough_patients(rows, context.k):
            return None, too_few
        # Fields that the trees do not use are zeroed, so that nothing can ride in them.
        splits = given.feature != LEAF
        forest = given.replace(
            base=round(given.base, 2),
            value=np.where(splits, 0, given.value.round(2)),
            cut=given.cut * splits,
            left=given.left * splits,
            missing_left=(given.missing_left == 1) & splits,
        )
        sizes = sum(rows.tally(leaves, len(splits)) for leaves in forest.leaves(rows)) + splits * rows.patients
        smallest = int(np.min(sizes, initial=rows.patients))
        reveals = f"A leaf holds {smallest} patient(s). Its path describes them, and its value tells their outcome."
        findings = PATIENT_LEAF.check(smallest < 2, reveals, TELL_AUTHOR) or THIN_LEAF.check(
            smallest < context.k, reveals, TELL_AUTHOR
        )
        findings += enough_in_classes(context.cohort, self.outcome, [self.level])
        findings += not_memorised(context, forest.raw(rows), rows.codes(self.outcome) >= self.level)
        used = {forest.features[position] for position in forest.feature[splits]}
        findings += not_a_thin_table(context, rows, used, self.outcome)
        return TreesOutput(patients=rows.patients, forest=forest), findings
