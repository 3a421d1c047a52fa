"""What every kind of draft has in common, and the rules that several share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.plan import Slot
from wardgate_gate.policy import Policy
from wardgate_gate.record import Record

OUTSIDE_PLAN = Rule("outside-plan", "blocked", "the method drafted something that the site had not accepted")
TOO_FEW = Rule("too-few-patients", "blocked", "the site has too few patients")
THIN_CLASS = Rule("thin-class", "held", "too few of the site's patients are in one of the outcome's classes")
TOO_RICH = Rule("too-rich", "held", "the model has too many terms for the site's number of patients")
AS_MANY_AS_PATIENTS = Rule("number-per-patient", "blocked", "the draft has as many terms as the site has patients")

SIT_OUT = "Hold this back. The site still receives the study's results and models."
TELL_AUTHOR = "Hold this back, and tell the coordinator: the method has a fault."


@dataclass(frozen=True)
class Context:
    cohort: Cohort
    policy: Policy
    slot: Slot
    # The study's drafts that were released, or that pass earlier in this same reply.
    earlier: Callable[[], Sequence["Draft"]]
    # Those that were released on the site's other cohorts: other studies, and this one's earlier extracts.
    elsewhere: Callable[[], Sequence[tuple[Cohort, "Draft"]]] = tuple

    def everywhere(self) -> list[tuple[Cohort, "Draft"]]:
        return [*self.elsewhere(), *((self.cohort, draft) for draft in self.earlier())]

    @property
    def k(self) -> int:
        return self.cohort.k


class Output(Record):
    """What leaves: numbers, and labels that come from the study."""

    def in_words(self) -> str:
        """One sentence for a reviewer who is no statistician."""
        raise NotImplementedError


class Draft(Record):
    """What a method hands over. It names its material, and the gate does the counting."""

    # Whether the site must keep it, so that later drafts can be checked together with it.
    constrains_later_drafts: ClassVar[bool] = True

    @property
    def uses(self) -> frozenset[str]:
        """Every variable that it touches."""
        raise NotImplementedError

    @property
    def describes(self) -> tuple[Part, frozenset[str]]:
        """For differencing: the part that it covers, and the variables whose cells or values it sums."""
        return "train", self.uses

    def fits(self, slot: Slot) -> bool:
        """Whether it keeps to the slot's size and shape."""
        return True

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        """What would leave, and all that is wrong with it. The output may be None only where a finding stops it."""
        raise NotImplementedError

    def as_sent(self, output: Output) -> "Draft":
        """What the site keeps of it once it has left, for checking later drafts."""
        return self

    def tables(self, cohort: Cohort) -> set[frozenset[str]]:
        """The pairs of variables whose two-way counts it gives away."""
        return set()


def is_thin(counts: ArrayLike, k: int) -> Array:
    return (np.asarray(counts) > 0) & (np.asarray(counts) < k)


def blur(count: int, k: int) -> int:
    """A count to the nearest ten, for where its exact value could be subtracted from another. Never 1 to k−1."""
    return max(k, (int(count) + 5) // 10 * 10) if count else 0


def enough_patients(rows: Rows, k: int) -> list[Finding]:
    return TOO_FEW.check(
        rows.patients < k,
        f"This would describe only {rows.patients} patients, and the site's policy asks for at least {k}.",
        SIT_OUT,
    )


def enough_in_classes(cohort: Cohort, outcome: str, levels: Sequence[int]) -> list[Finding]:
    """Each of these thresholds of the outcome must have k patients on either side."""
    return THIN_CLASS.check(
        not set(levels) <= set(cohort.thresholds(outcome)),
        f"Fewer than {cohort.k} training patients are in one class of {outcome}. "
        "A model of them would describe those few patients.",
        SIT_OUT,
    )


def enough_per_term(terms: int, patients: int, policy: Policy) -> list[Finding]:
    reveals = f"A model with {terms} numbers in it, from {patients} patients, could be worked back to their records."
    remedy = "Hold this back, or ask the coordinator for a smaller model."
    return AS_MANY_AS_PATIENTS.check(terms >= patients, reveals, remedy) or TOO_RICH.check(
        terms * policy.patients_per_term > patients, reveals, remedy
    )
