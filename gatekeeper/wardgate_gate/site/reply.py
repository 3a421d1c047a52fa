"""All that a site can send. Every text in it is a name from the study, from the accepted plan, or of a rule."""

from typing import Literal

from wardgate_gate.cohort.frozen import Action, Cohort
from wardgate_gate.drafts.base import blur
from wardgate_gate.drafts.closed_list import AnyOutput
from wardgate_gate.record import Record
from wardgate_gate.trust.ledger import Head

_LEAVE_OUT: tuple[Action, ...] = ("ineligible", "incomplete", "no-outcome", "thin-cell")


class Step(Record):
    action: Action
    subject: str
    patients: int | None  # to the nearest ten; None is fewer than k, perhaps none


class CohortAccount(Record):
    """What preparation did, without the small counts."""

    k: int
    extracted: int | None  # without the patients of any step or part that has fewer than k
    steps: tuple[Step, ...]
    parts: dict[str, int | None]

    @classmethod
    def of(cls, cohort: Cohort) -> "CohortAccount":
        def shown(count: int) -> int | None:
            return blur(count, cohort.k) if count >= cohort.k else None

        # What was done to a handful of training patients would describe them.
        is_large = cohort.train.patients >= cohort.k
        changes = [change for change in cohort.preparation.changes if is_large or change.action == "ineligible"]
        # Nor is a hidden count in the total: 74 shown as 70, beside a cohort of 73, would say that it is one.
        losses = [change.patients for change in cohort.preparation.changes if change.action in _LEAVE_OUT]
        sizes = [rows.patients for rows in cohort.parts.values()]
        hidden = sum(count for count in (*losses, *sizes) if count < cohort.k)
        return cls(
            k=cohort.k,
            extracted=shown(cohort.preparation.extracted - hidden),
            steps=tuple(Step(action=c.action, subject=c.subject, patients=shown(c.patients)) for c in changes),
            parts={part: shown(rows.patients) for part, rows in cohort.parts.items()},
        )


class AnalysisReply(Record):
    outputs: dict[str, AnyOutput] = {}  # by slot
    withheld: dict[str, str] = {}  # slot → rule
    sits_out: str | None = None  # rule
    shared: dict[str, tuple[str, str]] = {}  # slot → the analysis and slot that carry the same output


class Content(Record):
    """What a reviewer approves."""

    cohort: CohortAccount | None
    analyses: dict[str, AnalysisReply]

    def unshared(self, analysis: str) -> AnalysisReply:
        """One analysis's reply, with the outputs that it shares filled in."""
        reply = self.analyses[analysis]
        shared = {slot: self.analyses[owner].outputs[its] for slot, (owner, its) in reply.shared.items()}
        return reply.model_copy(update={"outputs": reply.outputs | shared, "shared": {}})


class Reply(Record):
    format: Literal[1] = 1
    ledger: Head
    content: Content


class Notice(Record):
    format: Literal[1] = 1
    ledger: Head
    says: Literal["declines", "withdraws", "has no data"]
