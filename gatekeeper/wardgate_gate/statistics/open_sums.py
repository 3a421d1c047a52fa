"""Open sums: a method hands over a vector for each patient, and the gate clips, sums and adds noise. Never exact."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from wardgate_gate.arrays import Floats
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block, Estimate
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.tables import noisy_count, size_of


class OpenSumsOutput(SumsOutput):
    kind: Literal["open-sums"] = "open-sums"
    part: Part

    @property
    def patients(self) -> int:
        return round(float(self.figures.values[0]))

    @property
    def sums(self) -> Estimate:
        return self.figures.select("sum")

    def in_words(self) -> str:
        return "Sums of a few numbers for each patient. The method worked those out, and the gate bounded each one."


class OpenSums(Statistic):
    """`values` has a row for each patient of the part, in the cohort's order. Give zeros for one who does not count.

    The slot states `bounds` for each column, or else a `norm` for the whole row and its length in `shape`. They are in
    the plan, and not here, because the noise shows them: a bound that came from the data would give a value away.
    """

    output_type = OpenSumsOutput
    kind: Literal["open-sums"] = "open-sums"
    values: Floats
    part: Part = "train"

    @property
    def uses(self) -> frozenset[str]:
        return frozenset()

    def fits(self, slot: Slot) -> bool:
        if slot.bounds:
            is_bounded = all(low < high for low, high in slot.bounds)
            return is_bounded and self.values.ndim == 2 and self.values.shape[1] == len(slot.bounds)
        return slot.norm > 0 and self.values.ndim == 2 and self.values.shape[1:] == slot.shape

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        slot = context.slot
        sample = context.everyone() if self.part == "train" else context.held_out(self.part)
        if len(self.values) != sample.rows.patients:
            raise ValueError(f"open sums need one row for each patient of the {self.part} part")
        if slot.bounds:
            low, high = np.array(slot.bounds).T
            columns = np.clip(self.values, low, high).T[:, :, None]
            # Zero is within reach too, by leaving the patient out. All the columns can move at once.
            sensitivities = (np.maximum(high, 0) - np.minimum(low, 0)) * math.sqrt(len(low))
        else:
            lengths = np.linalg.norm(self.values, axis=1, keepdims=True)
            columns = (self.values * (slot.norm / np.maximum(lengths, slot.norm)))[None]
            sensitivities = np.array([2 * slot.norm])
        blocks = [noisy_count(sample)]
        for number, (values, sensitivity) in enumerate(zip(columns, sensitivities, strict=True), 1):
            behind = sample.count(among=(f"in sum {number} of {context.noise.question}", values.any(axis=1)))
            sums = values.sum(axis=0)
            blocks.append(
                Block(
                    name=f"sum {number}",
                    sums=sums,
                    sensitivity=sensitivity,
                    rests_on=(behind,),
                    exact=None,
                    exact_if=(),
                    grows_with=size_of(sample, ()),
                )
            )
        return OpenSumsOutput(part=self.part), blocks
