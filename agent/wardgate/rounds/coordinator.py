"""One study at its coordinator: invite, import replies, and send the next task or the results."""

import secrets
from typing import TYPE_CHECKING, Self

from wardgate.methods.design import suggestion
from wardgate.methods.host import MethodError
from wardgate.methods.messages import Asked, Combined
from wardgate.progress import Progress, silent
from wardgate.results import Results
from wardgate.rounds.concluding import conclude
from wardgate.rounds.course import Course, StoredReply, Track
from wardgate.rounds.messages import Agreement, Invitation, MethodTerms, Outgoing, Request, Task, payload_of
from wardgate.study.schema import Analysis, Study
from wardgate_gate.errors import Refusal
from wardgate_gate.outbox import send_to_sites
from wardgate_gate.record import Record
from wardgate_gate.site.reply import Reply
from wardgate_gate.trust.bundle import Opened

if TYPE_CHECKING:
    from wardgate.workspace import Workspace


class ExchangeOffered(Refusal):
    """An analysis could stop now, or gain from one more exchange. The coordinator chooses."""


class CoordinatedStudy:
    def __init__(self, workspace: "Workspace", study: str) -> None:
        self._workspace, self._store, self.id = workspace, workspace.store, study

    @classmethod
    def invite(cls, workspace: "Workspace", study: Study, sites: list[str]) -> Self:
        roster = workspace.contacts.named(sites)
        if not roster:
            raise Refusal("A study needs at least one site. Pin the sites' cards, and name them.")
        if (strangers := study.named_sites() - set(roster)) and not workspace.store.rehearsal:
            name = min(strangers)
            raise Refusal(f"The study's [sites] names {name!r}, which is not on the roster. {suggestion(name, roster)}")
        plans = workspace.methods.plan(study, study.design(roster))
        filled = {name: Analysis(method=study.analyses[name].method, **one.options) for name, one in plans.items()}
        agreement = Agreement(
            id=secrets.token_hex(16),
            version=1,
            study=study.replace(analyses=filled),
            roster={name: card.fingerprint for name, card in roster.items()},
            methods={
                name: MethodTerms(title=one.title, version=one.version, exchanges=one.plan.exchanges)
                for name, one in plans.items()
            },
        )
        tracks = {
            name: Track().asking(workspace.methods.call(analysis.method, Asked, "start", agreement.setting(name)))
            for name, analysis in study.analyses.items()
        }
        course = Course(agreement=agreement, cards=roster, exchange=1, tracks=tracks)
        self = cls(workspace, agreement.id)
        with workspace.store.transaction():
            self._send(course, Invitation(agreement=agreement, task=self._task(course)))
        return self

    @property
    def course(self) -> Course:
        if not (course := self._workspace.cached(Course, "course", self.id)):
            raise Refusal("This bundle answers a study that this workspace does not coordinate. Tell its sender.")
        return course

    def outgoing(self) -> Outgoing:
        """The newest invitation, task or results: one file for every site."""
        course = self.course
        return Outgoing(self._store.get("sent", f"{self.id}/{course.exchange:04}") or b"", course.reference)

    def take(self, opened: Opened) -> None:
        """Import a verified reply, inside the workspace's transaction."""
        course, header, site = self.course, opened.header, opened.sender.name
        if course.cards.get(site) != opened.sender:
            raise Refusal(f"{site} is not on this study's roster, so its reply cannot be used.")
        if self.reply(header.exchange, site):
            raise Refusal(f"{site} already sent a different reply to exchange {header.exchange}. The first one stands.")
        if course.finished or (header.answers, header.exchange) != (course.reference, course.exchange):
            raise Refusal(f"The reply from {site} is stale: it answers an earlier task. Send {site} the newest bundle.")
        if header.kind != "reply" or header.study_hash != course.agreement.hash:
            raise Refusal(f"The reply from {site} is for another version of the study. Send {site} the invitation.")
        reply = payload_of(opened, Reply)
        try:
            for name in reply.content.analyses:
                reply.content.unshared(name)
        except KeyError:
            raise Refusal(f"The reply from {site} is incomplete. Ask {site} to check its version.") from None
        stored = StoredReply(reference=opened.reference, reply=reply)
        self._store.save("reply", f"{self.id}/{course.exchange:04}/{site}", stored)

    def reply(self, exchange: int, site: str) -> StoredReply | None:
        return self._store.load(StoredReply, "reply", f"{self.id}/{exchange:04}/{site}")

    def replies(self, exchange: int) -> dict[str, Reply]:
        return {site: stored.reply for site in self.course.cards if (stored := self.reply(exchange, site))}

    def awaited(self) -> list[str]:
        course = self.course
        prefix = f"{self.id}/{course.exchange:04}/"
        replied = {key.removeprefix(prefix) for key in self._store.keys("reply", prefix)}
        return [site for site in course.asked() if site not in replied]

    def advance(
        self, *, without_late: bool = False, extra_exchange: bool | None = None, progress: Progress = silent
    ) -> Outgoing:
        """Combine the replies. `extra_exchange` answers an `ExchangeOffered`."""
        before = self.course
        if before.finished:
            raise Refusal("This study has finished. Write its report, or export its results again.")
        if (late := self.awaited()) and not without_late:
            raise Refusal(
                f"No reply yet from {', '.join(late)}. Import their replies, or go on without the late sites."
            )
        replies = self.replies(before.exchange)
        if not replies:
            raise Refusal("No site has replied to this exchange yet. Import at least one reply first.")
        tracks = dict(before.tracks)
        for name, track in before.tracks.items():
            if track.ask:
                progress(f"Combining {name}", None)
                tracks[name] = self._combine(before, name, replies, extra_exchange)
        course = before.heard(replies).replace(tracks=tracks, exchange=before.exchange + 1)
        message = conclude(self._workspace, course, progress) if course.finished else self._task(course)
        with self._store.transaction():
            if self.course.reference != before.reference or self.awaited() != late:
                raise Refusal(
                    "Another copy of Wardgate has just changed this study. Look at its status, and try again."
                )
            self._send(course, message)
        return self.outgoing()

    def _combine(self, course: Course, name: str, replies: dict[str, Reply], extra_exchange: bool | None) -> Track:
        track, agreement = course.tracks[name], course.agreement
        assert track.ask
        answers = {
            site: reply.content.unshared(name)
            for site, reply in replies.items()
            if name in reply.content.analyses and track.asks(site)
        }
        track = track.heard(answers)
        method = agreement.study.analyses[name].method
        try:
            combined = self._workspace.methods.call(
                method, Combined, "combine", agreement.setting(name), track.state, answers
            )
        except MethodError as error:
            if error.details:  # a fault, not a conclusion: keep the replies for a mended method
                raise
            return track.replace(ask=None, failure=str(error))
        may_ask = track.step < agreement.methods[name].exchanges
        if combined.ask and combined.finished and may_ask and extra_exchange is None:
            raise ExchangeOffered(f"{name}: {combined.why_ask} Choose whether to ask for one more exchange.")
        if combined.ask and may_ask and (extra_exchange or not combined.finished):
            return track.asking(combined.ask)
        failure = "" if combined.finished else "The method needed more exchanges than the sites accepted."
        return track.replace(ask=None, finished=combined.finished, failure=failure)

    def _task(self, course: Course) -> Task:
        requests = {
            name: Request(step=track.step, task=track.ask.task, sites=track.ask.sites)
            for name, track in course.tracks.items()
            if track.ask
        }
        return Task(requests=requests, heads=course.heads)

    def _send(self, course: Course, message: Record) -> None:
        sealed = send_to_sites(
            self._workspace.identity,
            self._workspace.ledger,
            list(course.cards.values()),
            message,
            kind="invitation" if isinstance(message, Invitation) else "results" if course.finished else "task",
            study=self.id,
            study_hash=course.agreement.hash,
            exchange=course.exchange,
        )
        self._store.put("sent", f"{self.id}/{course.exchange:04}", sealed.data)
        self._store.save("course", self.id, course.replace(reference=sealed.reference))
        if course.finished:
            self._store.save("conclusion", self.id, message)

    def results(self) -> Results:
        if not (results := self._store.load(Results, "conclusion", self.id)):
            raise Refusal("This study has not finished. Import the sites' replies, and advance it.")
        return results
