"""What a coordinator sends, and a bundle ready to travel."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, ValidationError

from wardgate.files import write_file
from wardgate.methods.design import Design
from wardgate.methods.steps import Setting
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record, digest
from wardgate_gate.trust.bundle import BUNDLE_SUFFIX, Opened, short_code
from wardgate_gate.trust.ledger import Head

RecordT = TypeVar("RecordT", bound=Record)


class MethodTerms(Record):
    title: str
    version: str
    exchanges: int  # the most


class Agreement(Record):
    """What a site accepts. Any change to it is a new version."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    version: int
    study: Study  # with every option's default filled in
    roster: dict[str, str]  # site → fingerprint, for which the coordinator vouches
    methods: dict[str, MethodTerms]  # by analysis

    @cached_property
    def hash(self) -> str:
        return digest(self.to_bytes())

    @cached_property
    def design(self) -> Design:
        return self.study.design(self.roster)

    def setting(self, analysis: str) -> Setting:
        return Setting(analysis, self.study.analyses[analysis].options, self.design)

    def edition(self, analysis: str) -> str:
        return digest(self.study.analyses[analysis].to_bytes())


class Request(Record):
    step: int  # the analysis's own exchange, from 1
    task: str  # the method's own record, as JSON
    sites: tuple[str, ...] | None = None


class Task(Record):
    format: Literal[1] = 1
    requests: dict[str, Request]  # by analysis
    heads: dict[str, Head] = {}  # each site's ledger, as the coordinator last heard of it

    def requests_for(self, site: str) -> dict[str, Request]:
        return {name: r for name, r in self.requests.items() if r.sites is None or site in r.sites}


class Invitation(Record):
    """It carries the first task, which saves an exchange."""

    format: Literal[1] = 1
    agreement: Agreement
    task: Task


@dataclass(frozen=True)
class Outgoing:
    data: bytes
    reference: str

    @property
    def code(self) -> str:
        return short_code(self.reference)

    @property
    def file_name(self) -> str:
        """It names no site and no study, since a stick can be lost."""
        return f"wardgate-{self.code.replace(' ', '-')}{BUNDLE_SUFFIX}"

    def write(self, folder: Path) -> Path:
        return write_file(folder / self.file_name, self.data)


@dataclass(frozen=True)
class Received:
    study: str
    kind: str
    sender: str
    exchange: int
    reference: str
    is_new: bool


def payload_of(opened: Opened, kind: type[RecordT]) -> RecordT:
    try:
        return kind.from_bytes(opened.payload)
    except ValidationError:
        raise Refusal(
            f"The {opened.header.kind} from {opened.sender.name} holds something that this Wardgate does not accept, "
            "such as a number that is not finite. Check that both run the same version, and ask for it again."
        ) from None
