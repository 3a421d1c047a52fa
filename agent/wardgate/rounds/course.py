"""Where a study stands at its coordinator."""

from collections.abc import Mapping
from typing import Self

from wardgate.methods.messages import Asked, Finished
from wardgate.rounds.messages import Agreement
from wardgate_gate.record import Record
from wardgate_gate.site.reply import AnalysisReply, CohortAccount, Reply
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.ledger import Head


class StoredReply(Record):
    reference: str
    reply: Reply


class Track(Record):
    """One analysis. It is under way for as long as it has an `ask`."""

    step: int = 0
    fitting_exchanges: int = 0
    ask: Asked | None = None
    finished: Finished | None = None
    failure: str = ""
    sat_out: dict[str, str] = {}  # site → the first rule that kept it out
    withheld: dict[str, dict[str, str]] = {}  # site → slot → rule

    @property
    def state(self) -> str:
        return self.ask.state if self.ask else ""

    def asks(self, site: str) -> bool:
        return self.ask is not None and (self.ask.sites is None or site in self.ask.sites)

    def asking(self, ask: Asked) -> Self:
        fitting = self.fitting_exchanges + (not ask.evaluates_only)
        return self.replace(ask=ask, step=self.step + 1, fitting_exchanges=fitting)

    def heard(self, answers: Mapping[str, AnalysisReply]) -> Self:
        sat_out = {site: answer.sits_out for site, answer in answers.items() if answer.sits_out}
        withheld = {site: self.withheld.get(site, {}) | a.withheld for site, a in answers.items() if a.withheld}
        return self.replace(sat_out=sat_out | self.sat_out, withheld=self.withheld | withheld)


class Course(Record):
    agreement: Agreement
    cards: dict[str, Card]
    exchange: int  # of the newest bundle sent; the results count as one
    reference: str = ""  # of that bundle
    tracks: dict[str, Track]
    heads: dict[str, Head] = {}
    accounts: dict[str, CohortAccount] = {}
    replied: dict[str, tuple[int, ...]] = {}

    @property
    def finished(self) -> bool:
        return not any(track.ask for track in self.tracks.values())

    def asked(self) -> list[str]:
        return [site for site in self.cards if any(track.asks(site) for track in self.tracks.values())]

    def heard(self, replies: Mapping[str, Reply]) -> Self:
        return self.replace(
            heads=self.heads | {site: reply.ledger for site, reply in replies.items()},
            accounts=self.accounts | {site: r.content.cohort for site, r in replies.items() if r.content.cohort},
            replied=self.replied | {site: (*self.replied.get(site, ()), self.exchange) for site in replies},
        )
