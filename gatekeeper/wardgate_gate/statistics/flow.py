"""The flow of patients: everyone in the extract, divided among the exclusions and the parts."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import PARTS
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block, Condition, Estimate
from wardgate_gate.statistics import tables
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context


class FlowOutput(SumsOutput):
    """Those whom each criterion excluded, and then the training, validation and test parts. They add up to everyone."""

    kind: Literal["flow"] = "flow"
    criteria: tuple[str, ...]

    @property
    def table(self) -> Estimate:
        return self.figures.select()

    @property
    def small(self) -> Array:
        return tables.under_k(self.table, np.isin(self.figures.names, self.figures.closed), self.figures.k)

    def in_words(self) -> str:
        return "The number of patients whom each criterion left out, and the number in each part of the cohort."


class Flow(Statistic):
    """Their sum is not sent, so no thin step follows from the others."""

    output_type = FlowOutput
    only_names_its_sums = True
    kind: Literal["flow"] = "flow"

    @property
    def uses(self) -> frozenset[str]:
        return frozenset()

    def fits(self, slot: Slot) -> bool:
        return True

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        def block(name: str, count: int) -> Block:
            # Whole sites can be set aside for testing, so a step's patients may come from only two.
            patients = Condition(name, count)
            return Block.count(
                patients, (patients, Condition(f"sites with {name}", count, "several sites")), "flow", ()
            )

        steps = [change for change in context.cohort.preparation.changes if change.action == "ineligible"]
        blocks = [block(f"patients left out by criterion {at}", step.patients) for at, step in enumerate(steps, 1)]
        blocks.append(tables.count_block(context.everyone(), ()))
        blocks += [block(f"{part} patients", context.cohort.parts[part].patients) for part in PARTS[1:]]
        return FlowOutput(criteria=tuple(step.subject for step in steps)), blocks
