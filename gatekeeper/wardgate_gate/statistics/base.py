"""What every kind of draft has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal

from wardgate_gate.findings import Finding
from wardgate_gate.models.columns import Column
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block, Figures
from wardgate_gate.protection.by_site import protect
from wardgate_gate.protection.minimum_cell import check_minimum_cell
from wardgate_gate.record import Record
from wardgate_gate.statistics.context import Context

TELL_AUTHOR = "Hold this back, and tell the coordinator: the method has a fault."


class Output(Record, ABC):
    """What leaves: numbers, and labels that come from the study."""

    format: Literal[2] = 2

    @abstractmethod
    def in_words(self) -> str:
        """One sentence for a reviewer who is no statistician."""


class SumsOutput(Output):
    """A statistic's own fields say how to read `figures`. They depend on no patient, and are alike at every site."""

    figures: Figures = Figures()

    @property
    def exact(self) -> bool:
        return all(state == "exact" for state in self.figures.states)


class Draft(Record, ABC):
    """What a method hands over. It names its material, and the gate does the counting."""

    output_type: ClassVar[type[Output]]
    # Whether equal drafts may leave once. Not where the site works out their contents: being equal would tell on them.
    only_names_its_sums: ClassVar[bool] = False
    is_checked_as_a_fit: ClassVar[bool] = True  # or else its supplied numbers count in every exchange of its slot
    is_on_complete_cases: ClassVar[bool] = False  # whether it can use `context.complete_cases`

    @property
    @abstractmethod
    def uses(self) -> frozenset[str]:
        """Every variable that it touches."""

    @property
    def network_inputs(self) -> tuple[Column, ...]:
        return ()

    @abstractmethod
    def fits(self, slot: Slot) -> bool:
        """Whether it keeps to the slot's size and shape. This is asked before anything is computed."""

    @abstractmethod
    def supplied_numbers(self) -> int:
        """How many numbers of the method's own choosing would leave, as opposed to sums that the gate works out."""

    @abstractmethod
    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        """What would leave by site, and all that is wrong with it. Only a finding that blocks may leave no output."""


class Statistic(Draft):
    """Sums over patients. They can leave by site, or masked into a total."""

    @abstractmethod
    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        """An output without figures, and the sums. Each block states its sensitivity and the patients behind it.

        Unless `context.route` is "site", the output and the blocks' names, sizes, sensitivities and conditions must be
        the same at every site, even one with no patients.
        """

    def supplied_numbers(self) -> int:
        return 0

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        output, blocks = self.blocks(context)
        figures = protect(blocks, context.noise, context.k, exact_waiver=context.exact_waiver)
        findings = check_minimum_cell(set(figures.states) == {"hidden"}, context.k)
        if findings:
            return None, findings
        return output.replace(figures=figures), []
