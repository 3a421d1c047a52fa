"""Where a study stands at its coordinator."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, Self

from wardgate.methods.messages import Asked, Finished
from wardgate.rounds.messages import Agreement, Request
from wardgate_gate.plan import Plan
from wardgate_gate.record import Binary, Record
from wardgate_gate.release.format_1 import MUST_RESTART
from wardgate_gate.release.reply import AnalysisReply, CohortAccount
from wardgate_gate.totals.members import Joining, Members

Standing = Literal["active", "set aside", "has no data", "declined", "withdrew"]


class SiteState(Record):
    """One site in one study. It is stored by itself, so that importing a reply costs the same on any roster."""

    standing: Standing = "active"
    joined: int = 1  # the exchange of its invitation
    study_hash: str = ""  # the version that it last answered under
    latest: int = 0  # the exchange of its newest reply
    content: str = ""  # earlier versions kept that reply's hash here
    reference: str = ""  # of its newest bundle
    heard: datetime | None = None
    used: tuple[int, ...] = ()  # the exchanges whose replies were combined
    account: CohortAccount | None = None
    commitment: str = ""  # to its cohort
    corrected: bool = False  # whether that has changed since the last exchange was combined
    joining: Joining | None = None  # its newest offer to be a member, without the seals
    dealt_to: tuple[str, ...] = ()  # the sites for which it has sealed a group secret
    abstention: Binary = b""

    @property
    def has_left(self) -> bool:
        return self.standing in ("declined", "withdrew")

    def answered(self, exchange: int) -> bool:
        return self.standing == "active" and self.latest == exchange


class AnalysisState(Record):
    """One analysis. It is under way for as long as it has an `ask`."""

    step: int = 0
    fitting_exchanges: int = 0
    ask: Asked | None = None
    waiting: bool = False  # its step needs totals, and the sites are still joining
    began: int = 0  # the study's exchange in which its first step was answered
    finished: Finished | None = None
    failure: str = ""
    answered: tuple[str, ...] = ()  # the sites that ever did
    ended: int = 0  # the study's exchange in which it last heard from them
    sat_out: dict[str, str] = {}  # site → the first rule that kept it out
    withheld: dict[str, dict[str, str]] = {}  # site → slot → rule

    @property
    def state(self) -> str:
        return self.ask.state if self.ask else ""

    def asks(self, site: str) -> bool:
        return self.ask is not None and not self.waiting and (self.ask.sites is None or site in self.ask.sites)

    def asking(self, ask: Asked) -> Self:
        fitting = self.fitting_exchanges + (not ask.evaluates_only)
        return self.replace(ask=ask, step=self.step + 1, fitting_exchanges=fitting)

    def after(self, earlier: "AnalysisState", replayed: int) -> Self:
        """Started again. The earlier exchanges still count, and those that were replayed count once."""
        held = earlier.fitting_exchanges - earlier.waiting
        return self.replace(fitting_exchanges=held + self.fitting_exchanges - replayed)

    def concluded(self) -> Self:
        """From its last whole exchange."""
        assert self.ask
        failure = "" if self.ask.provisional else "A member's part of its totals was missing, and it had no result yet."
        fitting = self.fitting_exchanges - (not self.ask.evaluates_only)
        return self.replace(ask=None, finished=self.ask.provisional, failure=failure, fitting_exchanges=fitting)

    def heard(self, answers: Mapping[str, AnalysisReply], exchange: int) -> Self:
        sat_out = {site: answer.sits_out for site, answer in answers.items() if answer.sits_out}
        withheld = {site: self.withheld.get(site, {}) | a.withheld for site, a in answers.items() if a.withheld}
        return self.replace(
            answered=tuple(sorted({*self.answered, *answers})),
            began=self.began or exchange,
            ended=exchange,
            sat_out=sat_out | self.sat_out,
            withheld=self.withheld | withheld,
        )


class StudyState(Record):
    format: Literal[1, 2] = 1
    agreement: Agreement
    plans: dict[str, Plan]
    tracks: dict[str, AnalysisState]
    exchange: int  # of the newest bundle sent; the results count as one
    invitation: int = 1  # the exchange of this version's invitation
    finished: bool = False  # whether the newest bundle holds the results
    task: str = ""  # the reference of the newest task
    concluded: int = 0  # the exchange of the newest results
    made: dict[int, datetime] = {}  # when each bundle was
    tasks: tuple[int, ...] = ()  # the exchanges that asked for something
    amendments: tuple[str, ...] = ()  # for the report
    notes: tuple[str, ...] = ()  # likewise
    attempt: int = 1
    dealers: tuple[str, ...] = ()  # while the sites are joining
    members: Members | None = None  # the newest that were drawn up
    opened_under: str = ""  # the hash of the members whose total was last opened

    @property
    def in_force(self) -> Members | None:
        return None if self.dealers else self.members

    @property
    def covered(self) -> tuple[str, ...]:
        return self.in_force.covered if self.in_force else ()

    @property
    def under_way(self) -> bool:
        return any(analysis.ask for analysis in self.tracks.values())

    def with_waits(self) -> Self:
        """For the next exchange. While the sites are joining, a step that needs totals waits, which counts as one."""

        def with_wait(name: str, analysis: AnalysisState) -> AnalysisState:
            waiting = bool(analysis.ask and self.dealers and self.plans[name].totals(analysis.step))
            return analysis.replace(waiting=waiting, fitting_exchanges=analysis.fitting_exchanges + waiting)

        tracks = {name: with_wait(name, analysis) for name, analysis in self.tracks.items()}
        return self.replace(tracks=tracks, dealers=self.dealers if self.under_way else ())

    def requests(self) -> dict[str, Request]:
        return {
            name: Request(step=analysis.step, task=analysis.ask.task, sites=analysis.ask.sites)
            for name, analysis in self.tracks.items()
            if analysis.ask and not analysis.waiting
        }

    def warnings(self) -> list[str]:
        """What a finished analysis wants the coordinator to know before the others go further."""
        summaries = {name: analysis.finished.summary for name, analysis in self.tracks.items() if analysis.finished}
        warnings = [f"{name}: {text}" for name, summary in summaries.items() for text in summary.get("warnings", ())]
        return [] if self.finished else [MUST_RESTART] if self.format == 1 else warnings

    def asked(self) -> list[str]:
        tracks = self.tracks.values()
        return [
            site for site in self.agreement.roster if self.dealers or any(analysis.asks(site) for analysis in tracks)
        ]
