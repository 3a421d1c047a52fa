"""What a reviewer sees, and the payload that follows from their decision."""

from collections.abc import Collection
from functools import cached_property

from wardgate_gate.errors import Refusal
from wardgate_gate.findings import Finding, Rule, Verdict, worst
from wardgate_gate.models.columns import Column
from wardgate_gate.record import Record, added, digest
from wardgate_gate.release.reply import AnalysisReply, CohortAccount, Content, Sent
from wardgate_gate.totals.masking import OwnSums
from wardgate_gate.totals.members import Joining, Members

HELD_BACK = Rule("held-back", "held", "the site chose not to release it", "The reviewer chooses to keep it")


class Item(Record):
    """One slot of one analysis."""

    analysis: str
    slot: str
    purpose: str
    required: bool
    findings: tuple[Finding, ...] = ()
    output: Sent | None = None  # exactly what would leave; never there when blocked
    own: OwnSums | None = None  # of a total: this site's sums and the lock's counts, before masking. They stay here
    skipped: str | None = None  # the rule that the method foresaw, when it drafted nothing
    draft: str = ""  # the hash of the draft: equal drafts leave once
    inputs: tuple[Column, ...] = added(())  # of a network, so that the reviewer sees its weights by name

    @property
    def name(self) -> str:
        return f"{self.analysis}/{self.slot}"

    @property
    def verdict(self) -> Verdict:
        return worst(finding.verdict for finding in self.findings)

    @property
    def rule(self) -> str:
        """Why it cannot leave."""
        return self.skipped or next(finding.rule for finding in self.findings if finding.verdict == self.verdict)


class Decision(Record):
    """Whatever is held stays back, unless it has an exception."""

    hold_back: tuple[str, ...] = ()  # analyses, or items as "analysis/slot"
    exceptions: dict[str, str] = {}  # item → the reviewer's reason


class Review(Record):
    study: str
    study_hash: str
    exchange: int
    answers: str  # the task's reference
    steps: dict[str, int]  # analysis → its own exchange
    analyst: str
    circumstances: str  # the hash of all that the verdicts depended on
    cohort: CohortAccount
    items: tuple[Item, ...]
    standing: tuple[Finding, ...] = ()  # what holds every item
    repeat: int = 1  # j: this is the j-th release on the population
    commitment: str = ""
    joining: Joining | None = None  # the site's offer to be a member
    members: Members | None = None  # with whom its totals are added

    @cached_property
    def stored(self) -> bytes:
        return self.to_bytes(packed=True)

    @cached_property
    def hash(self) -> str:
        return digest(self.stored)

    @property
    def verdict(self) -> Verdict:
        """An optional item that cannot leave is only withheld. No item takes another with it."""
        required = [item.verdict for item in self.items if item.required]
        return worst([*required, *(finding.verdict for finding in self.standing)])

    def leaving(self, decision: Decision) -> list[Item]:
        self._check(decision)
        return [item for item in self.items if not self._stop(item, decision)]

    @cached_property
    def _contents(self) -> dict[bytes, Content]:
        return {}

    def content(self, decision: Decision) -> Content:
        key = decision.to_bytes()
        if key not in self._contents:
            self._contents[key] = self._content(decision)
        return self._contents[key]

    def _content(self, decision: Decision) -> Content:
        leaving = self.leaving(decision)
        carriers = {item.draft: item for item in reversed(leaving)}  # of equal drafts, the first carries the output
        names = {item.name for item in leaving}
        analyses = {name: self._reply(name, decision, names, carriers) for name in self.steps}
        if self.items and all(self._stop(item, decision) == HELD_BACK.name for item in self.items):
            return Content(cohort=None, analyses=analyses)
        account = self.cohort if leaving else None
        return Content(cohort=account, analyses=analyses, commitment=self.commitment, joining=self.joining)

    def _reply(
        self, name: str, decision: Decision, leaving: Collection[str], carriers: dict[str, Item]
    ) -> AnalysisReply:
        items = [item for item in self.items if item.analysis == name]
        sent = [(item, carriers[item.draft]) for item in items if item.name in leaving]
        required = [item for item in items if item.required]
        stops = {item.slot: self._stop(item, decision) for item in items}
        if required and not sent:
            return AnalysisReply(sits_out=stops[required[0].slot])
        return AnalysisReply(
            outputs={item.slot: item.output for item, carrier in sent if carrier is item and item.output},
            shared={item.slot: (carrier.analysis, carrier.slot) for item, carrier in sent if carrier is not item},
            withheld={slot: rule for slot, rule in stops.items() if rule},
        )

    def _stop(self, item: Item, decision: Decision) -> str | None:
        """The rule that keeps the item back, or None if it leaves."""
        if item.analysis in decision.hold_back or item.name in decision.hold_back:
            return HELD_BACK.name
        excepted = item.verdict == "held" and item.name in decision.exceptions
        return None if item.output and (item.verdict == "passes" or excepted) else item.rule

    def _check(self, decision: Decision) -> None:
        items = {item.name: item for item in self.items}
        for name in decision.hold_back:
            if name not in items and name not in self.steps:
                raise Refusal(f"This review has nothing called {name!r}. Its analyses are {', '.join(self.steps)}.")
        for name, reason in decision.exceptions.items():
            if name not in items:
                raise Refusal(f"This review has no item called {name!r}. Name it as the review does: analysis/slot.")
            if items[name].verdict == "blocked":
                raise Refusal(f"{name} is blocked, and no exception can release it. Approve the rest without it.")
            if items[name].verdict == "passes" or not items[name].output:
                raise Refusal(f"{name} has nothing that an exception would release. Approve without one.")
            if not reason.strip():
                raise Refusal(f"An exception for {name} needs a written reason, which goes into the ledger.")
