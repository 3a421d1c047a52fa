"""All that a site can send. Every text in it is a name from the study, from the accepted plan, or of a rule."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from wardgate_gate.cohort.frozen import Action
from wardgate_gate.protection.blocks import COUNT_SD, Block, Condition
from wardgate_gate.protection.by_site import protect
from wardgate_gate.record import Binary, Record, added, digest
from wardgate_gate.release.format_1 import Format1Output
from wardgate_gate.statistics.base import Output
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.kinds import AnyOutput
from wardgate_gate.totals.masking import MaskedSums, OwnSums
from wardgate_gate.totals.members import Joining
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.ledger import Head


class MaskedOutput(Output):
    """A member's part of a total. `of` has no figures: it says how to read the total."""

    kind: Literal["masked"] = "masked"
    of: AnyOutput
    sums: MaskedSums

    def in_words(self) -> str:
        return f"Masked, for the network's total: {self.of.in_words()}"


class HomeOutput(Output):
    """The part of the coordinator's own site, in a reply that only this workspace can open."""

    kind: Literal["home"] = "home"
    of: AnyOutput
    sums: OwnSums

    def in_words(self) -> str:
        return f"Added to the network's total in this workspace: {self.of.in_words()}"


Sent = Annotated[
    Annotated[AnyOutput | MaskedOutput | HomeOutput, Field(discriminator="kind")] | Format1Output,
    Field(union_mode="left_to_right"),
]


class Step(Record):
    action: Action
    subject: str
    patients: int | None  # None is fewer than k, perhaps none


class CohortAccount(Record):
    """The site's flow of patients, with noise, and without the small counts."""

    k: int
    extracted: int | None
    steps: tuple[Step, ...]
    parts: dict[str, int | None]
    noise_sd: float = added(0.0)  # of each count. Format 1 has none: it rounded them to the nearest ten

    @classmethod
    def of(cls, context: Context) -> Self:
        cohort = context.cohort
        everyone = Block.count(Condition("patients in the extract", cohort.preparation.extracted), None, "flow", ())
        figures = protect([everyone, *Flow().blocks(context)[1]], context.noise, context.k).select()
        extracted, *counts = (
            None if hidden else int(count) for count, hidden in zip(figures.values, figures.hidden, strict=True)
        )
        steps = [change for change in cohort.preparation.changes if change.action == "ineligible"]
        return cls(
            k=cohort.k,
            extracted=extracted,
            steps=tuple(
                Step(action=step.action, subject=step.subject, patients=count)
                for step, count in zip(steps, counts, strict=False)
            ),
            parts=dict(zip(cohort.parts, counts[len(steps) :], strict=True)),
            noise_sd=COUNT_SD * context.noise.scale,
        )


class AnalysisReply(Record):
    outputs: dict[str, Sent] = {}  # by slot
    withheld: dict[str, str] = {}  # slot → rule
    sits_out: str | None = None  # the rule, where nothing of the analysis leaves
    shared: dict[str, tuple[str, str]] = {}  # slot → the analysis and slot that carry the same output


class Content(Record):
    """What a reviewer approves."""

    cohort: CohortAccount | None
    analyses: dict[str, AnalysisReply]
    commitment: str = added("")  # a salted hash of the frozen cohort: it changes with a corrected extract
    joining: Joining | None = added(None)

    @cached_property
    def hash(self) -> str:
        return digest(self.to_bytes())

    def unshared(self, analysis: str) -> AnalysisReply:
        """One analysis's reply, with the outputs that it shares filled in."""
        reply = self.analyses[analysis]
        shared = {slot: self.analyses[owner].outputs[its] for slot, (owner, its) in reply.shared.items()}
        return reply.model_copy(update={"outputs": reply.outputs | shared, "shared": {}})


class Reply(Record):
    format: Literal[1, 2] = 2
    ledger: Head
    content: Content


class Address(Record):
    """Whom a reply or notice is for, and what it answers."""

    coordinator: Card
    study: str
    study_hash: str
    exchange: int
    answers: str

    @property
    def label(self) -> dict[str, Any]:
        """Its fields in a bundle's header."""
        return self.model_dump(exclude={"coordinator"})


Says = Literal["declines", "withdraws", "has no data"]


class Notice(Record):
    format: Literal[1] = 1
    ledger: Head
    says: Says
    abstention: Binary = added(b"")  # the site's signed word that it has added to no total, where that is so
