"""The plan that a site accepts: the bound on all that an analysis may ever draft."""

from typing import Annotated

from pydantic import Field

from wardgate_gate.cohort.criteria import Needs
from wardgate_gate.record import Record, added

MAX_EXCHANGES = 100


class Slot(Record):
    """Room for one draft in each of its exchanges."""

    kind: str  # of the draft
    purpose: str  # plain words for the invitation and the review
    variables: tuple[str, ...]  # all that the draft may use
    exchanges: tuple[int, ...] | None = None  # of the analysis, from 1; None is every one
    required: bool = True  # whether a person must look when this draft cannot leave
    size: int = 1  # the most variances, matrices, trees, scored models, or sets of a network's weights
    shape: tuple[int, ...] = ()  # a network's widths; the most columns and totals of sums; a tree's most leaves
    # Whether it goes masked into the network's total. Without three members it leaves by site, and is added up.
    total: bool = added(False)
    bounds: tuple[tuple[float, float], ...] = added(())  # open sums: the range of each of a patient's values
    norm: float = added(0.0)  # open sums, in place of bounds: the greatest length of a patient's vector

    def is_open(self, step: int) -> bool:
        return self.exchanges is None or step in self.exchanges


class Plan(Record):
    """Made from the options and the study alone, before any data is attached."""

    slots: dict[str, Slot]
    exchanges: Annotated[int, Field(ge=1, le=MAX_EXCHANGES)]  # the most, evaluation included
    needs: Needs = Needs()

    @property
    def predictors(self) -> set[str]:
        """Of its regressions that keep the patients who lack one."""
        slots = (slot for slot in self.slots.values() if slot.kind == "regression")
        return {name for slot in slots for name in slot.variables} - {*self.needs.inferential, *self.needs.outcomes}

    def totals(self, step: int | None = None) -> list[str]:
        """The slots that go into a total in this step, or in any."""
        return [name for name, slot in self.slots.items() if slot.total and (step is None or slot.is_open(step))]
