"""One study at its coordinator: invite, import replies, and send the next task, an amendment or the results."""

import secrets
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Self

from wardgate.progress import Progress, silent
from wardgate.results import Results
from wardgate.rounds.agreeing import Proposal, differences, propose, propose_next
from wardgate.rounds.combining import ExchangeOffered as ExchangeOffered
from wardgate.rounds.combining import combine, start
from wardgate.rounds.concluding import conclude, withdrawals
from wardgate.rounds.course import Course, Seat, Track
from wardgate.rounds.dispatch import Dispatches, Label
from wardgate.rounds.messages import Invitation, Outgoing, Task
from wardgate.rounds.seats import Seats
from wardgate.rounds.stages import SiteLine, Status, require
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.release.reply import Reply
from wardgate_gate.trust.bundle import Opened, short_code
from wardgate_gate.trust.ledger import now

if TYPE_CHECKING:
    from wardgate.workspace import Workspace


class SitesLate(Refusal):
    """The coordinator may wait, or go on without them."""


class CoordinatedStudy:
    def __init__(self, workspace: "Workspace", study: str) -> None:
        self.workspace, self._store, self.id = workspace, workspace.store, study
        self._seats, self._sent = Seats(workspace, study), Dispatches(workspace, study)

    @classmethod
    def invite(cls, workspace: "Workspace", study: Study, sites: Iterable[str]) -> Self:
        workspace.people.require("analyst")
        proposal = propose(workspace, study, workspace.contacts.roster(sites), secrets.token_hex(16), version=1)
        agreement = proposal.agreement
        tracks = {name: start(workspace.methods, agreement, name) for name in study.analyses}
        self = cls(workspace, agreement.id)
        with workspace.store.transaction():
            self._send(Course(agreement=agreement, plans=proposal.plans, tracks=tracks, exchange=1))
        return self

    @property
    def course(self) -> Course:
        if not (course := self._store.load_once(Course, "course", self.id)):
            raise Refusal(
                "This workspace does not coordinate that study. Tell the bundle's sender. "
                "If it once did, it was restored from an older backup: restore a newer one."
            )
        return course

    def status(self) -> Status:
        course, board = self.course, self._seats.board(self.course)
        return Status(
            study=self.id,
            role="coordinator",
            title=course.agreement.study.title,
            version=course.agreement.version,
            coordinator=self.workspace.name,
            exchange=course.exchange,
            stage=self._stage(course, board),
            since=course.made[course.exchange],
            code=short_code(self._sent.label(course.exchange).reference),
            warnings=(*course.warnings(), *withdrawals(course, self._seats.all(course))),
            sites=tuple(board),
        )

    def _stage(self, course: Course, board: list[SiteLine]) -> str:
        others = [line for line in board if line.site != self.workspace.name]
        label = self._sent.label(course.exchange)
        sent = not others or self.workspace.was_exported(label.reference)
        sent = (sent or any(line.state == "replied" for line in others)) and self._sent.is_current(
            label, self._readers()
        )
        if course.finished:
            return "concluded" if sent else "results-to-send"
        owed = any(line.state == "owes a reply" for line in board)
        if not owed and any(line.state == "replied" for line in others):
            return "to-combine"
        return "task-to-send" if not sent else "collecting" if owed else "to-combine"

    def _require(self, action: str) -> None:
        self.workspace.people.require("analyst")
        require(self._stage(self.course, self._seats.board(self.course)), action)

    def _readers(self, course: Course | None = None) -> list[str]:
        """A site that has left is sent nothing more."""
        return [site for site, seat in self._seats.all(course or self.course).items() if not seat.has_left]

    def outgoing(self) -> Outgoing:
        """The newest invitation, task or results: one file for every site."""
        return self._sent.outgoing(self.course.exchange, self._readers())

    def to_export(self, *, everything: bool = False) -> list[Outgoing]:
        """The newest bundle, after the invitation if a site may still lack it."""
        course, seats = self.course, self._seats.all(self.course).values()
        lacking = everything or any(not seat.has_left and seat.study_hash != course.agreement.hash for seat in seats)
        exchanges = sorted({course.exchange, course.invitation if lacking else course.exchange})
        return [self._sent.outgoing(exchange, self._readers()) for exchange in exchanges]

    def take(self, opened: Opened) -> None:
        self._seats.take(self.course, opened)

    def replies(self, exchange: int) -> dict[str, Reply]:
        """Those that count: not one that was set aside, or whose site withdrew before it was combined."""
        seats = self._seats.all(self.course).items()
        sites = (site for site, seat in seats if exchange in seat.used or seat.answered(exchange))
        return {site: reply for site in sites if (reply := self._seats.reply(exchange, site))}

    def awaited(self) -> list[str]:
        return [line.site for line in self._seats.board(self.course) if line.state == "owes a reply"]

    def set_aside(self, site: str, *, aside: bool = True) -> None:
        """Stop waiting for a site, and leave out its reply to this exchange. Its next reply brings it back."""
        with self._store.transaction():
            self._require("set-aside")
            self._seats.set_aside(self.course, site, aside)
            self.workspace.ledger.append("site set aside" if aside else "site awaited again", study=self.id, site=site)

    def advance(
        self, *, without_late: bool = False, extra_exchange: bool | None = None, progress: Progress = silent
    ) -> Outgoing:
        """Combine the replies. `without_late` answers `SitesLate`, and `extra_exchange` an `ExchangeOffered`."""
        before, seats = self.course, self._seats.all(self.course)
        self._require("advance")
        tracks = self._combined(before, before.tracks, without_late, extra_exchange, progress)
        course = before.replace(tracks=tracks, exchange=before.exchange + 1)
        after = self._after_combining(before, seats)
        results = None if course.requests() else conclude(self.workspace, course, after, progress)
        return self._commit(before, seats, course, after, results)

    def propose_amendment(
        self, study: Study, *, add: Collection[str] = (), restart: Collection[str] = (), keep: Collection[str] = ()
    ) -> Proposal:
        """The next version. It changes nothing; `agreeing.differences` shows it as the sites will see it.

        An analysis starts again if it changed or is in `restart`. When a site is added all do, so that the new site
        catches up, except those in `keep`.
        """
        return propose_next(self.workspace, self.course, study, add, restart, keep, waiting=bool(self.awaited()))

    def amend(
        self,
        proposal: Proposal,
        *,
        without_late: bool = False,
        extra_exchange: bool | None = None,
        progress: Progress = silent,
    ) -> Outgoing:
        """Send the new version in place of the next task. Analyses that carry on are advanced along with it."""
        before, seats, agreement = self.course, self._seats.all(self.course), proposal.agreement
        self._require("amend")
        if (agreement.id, agreement.version) != (self.id, before.agreement.version + 1):
            raise Refusal("The study has been amended since this amendment was drawn up. Draw it up again.")
        carried = {name: before.tracks[name] for name in agreement.methods if not proposal.starts(name)}
        carried = self._combined(before, carried, without_late, extra_exchange, progress)
        exchange, changes = before.exchange + 1, " ".join(differences(before.agreement, agreement))
        course = before.replace(
            agreement=agreement,
            plans=proposal.plans,
            tracks={n: carried.get(n) or start(self.workspace.methods, agreement, n) for n in agreement.methods},
            exchange=exchange,
            invitation=exchange,
            amendments=(*before.amendments, f"Amended to version {agreement.version}. {changes}".strip()),
        )
        after = self._after_combining(before, seats)
        for site in proposal.added:
            after[site] = after.get(site, Seat()).replace(standing="active", joined=exchange)
        return self._commit(before, seats, course, after)

    def _combined(
        self, course: Course, tracks: dict[str, Track], without_late: bool, extra: bool | None, progress: Progress
    ) -> dict[str, Track]:
        if not (under_way := [name for name, track in tracks.items() if track.ask]):
            return tracks
        self.workspace.methods.warm_up(course.agreement.study.methods(under_way))
        late, replies = self.awaited(), self.replies(course.exchange)
        if late and not replies:
            raise Refusal(f"No site has replied yet for {', '.join(under_way)}. Import at least one reply first.")
        if late and not without_late:
            raise SitesLate(f"No reply yet from {', '.join(late)}. Import their replies, or go on without late sites.")
        combined = dict(tracks)
        for number, name in enumerate(under_way):
            progress(f"Combining {name}", number / len(under_way))
            combined[name] = combine(self.workspace.methods, course, name, replies, extra)
        return combined

    def _after_combining(self, course: Course, seats: dict[str, Seat]) -> dict[str, Seat]:
        return {
            site: seat.replace(used=(*seat.used, course.exchange)) if seat.answered(course.exchange) else seat
            for site, seat in seats.items()
        }

    def _commit(
        self,
        before: Course,
        seats: dict[str, Seat],
        course: Course,
        after: dict[str, Seat],
        results: Results | None = None,
    ) -> Outgoing:
        with self._store.transaction():
            if self.course.exchange != before.exchange or self._seats.all(before) != seats:
                raise Refusal(
                    "Another copy of Wardgate has just changed this study. Look at its status, and try again."
                )
            for site, seat in after.items():
                if seat != seats.get(site):
                    self._seats.put(site, seat)
            return self._send(course, results)

    def _send(self, course: Course, results: Results | None = None) -> Outgoing:
        agreement, exchange, readers = course.agreement, course.exchange, self._readers(course)
        task = Task(requests=course.requests(), heads=self.workspace.contacts.heads(readers))
        label, message = Label(kind="task", study_hash=agreement.hash, exchange=exchange), task.to_bytes()
        if results:
            label, message = label.replace(kind="results"), results.to_bytes()
        elif exchange == course.invitation:
            label, message = label.replace(kind="invitation"), Invitation(agreement=agreement, task=task).to_bytes()
        outgoing = self._sent.seal(label, message, readers)
        course = course.replace(
            finished=results is not None,
            task=task.reference(agreement.hash, exchange),
            made=course.made | {exchange: now()},
            tasks=(*course.tasks, exchange) if task.requests else course.tasks,
            concluded=exchange if results else course.concluded,
        )
        self._store.save("course", self.id, course)
        if self.workspace.name in readers:
            self.workspace.receive(outgoing.data)
        return outgoing

    def interim_results(self, progress: Progress = silent) -> Results:
        """The analyses that have finished so far, to look at their diagnostics. Nothing is stored or sent."""
        course = self.course
        tracks = {
            name: track.replace(failure="It is still under way.") if track.ask else track
            for name, track in course.tracks.items()
        }
        results = conclude(self.workspace, course.replace(tracks=tracks), self._seats.all(course), progress)
        return results.replace(notes=("These are interim results, which the sites have not been sent.", *results.notes))

    def results(self) -> Results:
        """The newest, which during an amendment are those of an earlier version."""
        if not (course := self.course).concluded:
            raise Refusal("This study has not finished. Import the replies and advance it, or ask for interim results.")
        results = Results.from_bytes(self._sent.message(course.concluded))
        since = withdrawals(course, self._seats.all(course)) if course.finished else []
        return results.replace(notes=tuple(dict.fromkeys((*results.notes, *since))))
