"""What a coordinator sends, and a bundle ready to travel."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from wardgate.methods.steps import Setting
from wardgate.study.design import Design
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Binary, Broadcast, Record, RecordT, added, digest
from wardgate_gate.totals.members import Members
from wardgate_gate.trust.bundle import BUNDLE_SUFFIX, Opened, app_version, short_code
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.ledger import Head


class Stale(Refusal):
    """The study has moved on from this bundle. A shared folder is full of them."""


class Late(Stale):
    """A reply that missed its exchange, from a site that has not been heard from since. It may still be waiting."""


class MethodTerms(Record):
    title: str
    version: str
    exchanges: int  # the most
    since: int = 1  # the version of the study in which this analysis last started


class Agreement(Broadcast):
    """What a site accepts. Any change to it is a new version."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    version: Annotated[int, Field(ge=1, lt=10_000)]
    study: Study  # with every option's default filled in
    roster: dict[str, str]  # site → fingerprint, for which the coordinator vouches
    methods: dict[str, MethodTerms]  # by analysis

    @model_validator(mode="after")
    def _has_terms_for_each_analysis(self) -> Self:
        if self.methods.keys() != self.study.analyses.keys():
            raise ValueError("methods and analyses must have the same names")
        return self

    @cached_property
    def hash(self) -> str:
        return digest(self.to_bytes())

    @cached_property
    def design(self) -> Design:
        return self.study.design(self.roster)

    @cached_property
    def _designs(self) -> dict[tuple[str, ...], Design]:
        return {(): self.design}

    def setting(self, analysis: str, members: tuple[str, ...] = ()) -> Setting:
        if members not in self._designs:
            self._designs[members] = self.design.model_copy(update={"members": members})
        return Setting(analysis, self.study.analyses[analysis].options, self._designs[members])

    def edition(self, analysis: str) -> str:
        return digest(b"%d %b" % (self.methods[analysis].since, self.study.analyses[analysis].to_bytes()))

    def require_method(self, analysis: str, installed: str) -> None:
        """Versions of a method work together while the part before the dot is the same."""
        method, agreed = self.study.analyses[analysis].method, self.methods[analysis].version
        if installed.partition(".")[0] == (major := agreed.partition(".")[0]):
            return
        remedy = f"Install version {major} of {method} here, or the Wardgate that comes with it."
        if _numbers(installed) > _numbers(agreed):
            remedy = f"The coordinator must update {method} to {installed} and amend the study. Or: {remedy}"
        raise Refusal(f"The study uses version {agreed} of {method}, and this computer has {installed}. {remedy}")


class Request(Record):
    step: int  # the analysis's own exchange, from 1
    task: str  # the method's own record, as JSON
    sites: tuple[str, ...] | None = None


class Task(Broadcast):
    format: Literal[1, 2] = 1
    requests: dict[str, Request]  # by analysis
    heads: dict[str, Head] = {}  # each site's ledger, as the coordinator last heard of it
    attempt: int = added(1, ge=1, le=10_000)  # it rises whenever steps are taken again
    dealers: tuple[str, ...] = added(())  # where sites are asked to join: those that deal a group secret
    members: Members | None = added(None)
    seals: dict[str, Binary] = added({})  # member → the group secret, as its dealer sealed it

    @cached_property
    def for_everyone(self) -> "Task":
        """Without what concerns single sites."""
        return self.replace(heads={}, seals={})

    @cached_property
    def stored(self) -> bytes:
        return self.to_bytes()

    @cached_property
    def requests_hash(self) -> str:
        return digest(self.for_everyone.stored)

    def reference(self, study_hash: str, exchange: int) -> str:
        """What a reply answers. It outlasts a new key, and a restored coordinator's making the same task again."""
        return digest(f"{study_hash} {exchange} {self.requests_hash}".encode())

    def requests_for(self, site: str) -> dict[str, Request]:
        return {name: r for name, r in self.requests.items() if r.sites is None or site in r.sites}


class Cards(Broadcast):
    """The roster's cards, as JSON. A site parses only its neighbours'."""

    by_site: dict[str, str] = {}

    @cached_property
    def stored(self) -> bytes:
        return self.to_bytes()

    def of(self, site: str) -> Card:
        try:
            return _card(self.by_site.get(site, ""))
        except ValidationError:
            raise Refusal(f"The invitation has no card for {site}. Ask the coordinator to amend the study.") from None


@lru_cache(maxsize=1024)  # in a rehearsal, each is parsed by all its neighbours in every exchange
def _card(text: str) -> Card:
    return Card.from_bytes(text.encode())


class Invitation(Broadcast):
    """It carries the first task, which saves an exchange."""

    format: Literal[1, 2] = 1
    agreement: Agreement
    task: Task
    cards: Cards = added(Cards())


@dataclass(frozen=True)
class Outgoing:
    data: bytes
    reference: str
    study: str
    kind: str

    @property
    def code(self) -> str:
        return short_code(self.reference)

    @property
    def file_name(self) -> str:
        """It names no site and no study, since a stick can be lost."""
        return f"wardgate-{self.code}{BUNDLE_SUFFIX}"


@dataclass(frozen=True)
class Received:
    study: str
    kind: str
    sender: str
    exchange: int
    reference: str
    is_new: bool

    @property
    def code(self) -> str:
        return short_code(self.reference)


def payload_of(opened: Opened, kind: type[RecordT]) -> RecordT:
    try:
        return kind.from_bytes(opened.payload)
    except ValidationError:
        raise unusable(opened, "holds something that this Wardgate does not accept") from None


def unusable(opened: Opened, why: str) -> Refusal:
    """A genuine bundle that cannot be used. If the two versions of Wardgate differ, it says who must update."""
    sender, theirs, ours = opened.sender.name, opened.header.app, app_version()
    remedy = f"Tell {sender}."
    if _numbers(theirs) > _numbers(ours):
        remedy = f"It was made by Wardgate {theirs}, and this is {ours}. Update Wardgate here to {theirs}."
    elif _numbers(theirs) < _numbers(ours):
        remedy = f"It was made by Wardgate {theirs}, and this is {ours}. Ask {sender} to update to {ours}."
    if opened.header.kind == "reply":
        remedy += " You can go on without this site, or amend the study to ask again."
    return Refusal(f"The {opened.header.kind} from {sender} {why}. {remedy}")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", version)]
