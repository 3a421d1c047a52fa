"""One study at its coordinator: invite, import replies, and send the next task, an amendment or the results."""

import secrets
from collections.abc import Collection, Iterable
from typing import Self

from wardgate.progress import Progress, silent
from wardgate.rounds.advancing import Choices, Exchange, ways_on
from wardgate.rounds.advancing import SitesLate as SitesLate
from wardgate.rounds.advancing import TotalsStopped as TotalsStopped
from wardgate.rounds.agreeing import Proposal, differences, propose, propose_next
from wardgate.rounds.combining import ExchangeOffered as ExchangeOffered
from wardgate.rounds.combining import start
from wardgate.rounds.concluding import conclude, withdrawals
from wardgate.rounds.grouping import first_dealers
from wardgate.rounds.messages import Cards, Invitation, Outgoing, Task
from wardgate.rounds.party import Party
from wardgate.rounds.sent_bundles import Label, SentBundles
from wardgate.rounds.site_states import SiteStates
from wardgate.rounds.stages import SiteLine, Status, require
from wardgate.rounds.study_state import SiteState, StudyState
from wardgate.study.results import Results
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.plan import MAX_EXCHANGES
from wardgate_gate.release.format_1 import MUST_RESTART
from wardgate_gate.release.reply import Reply
from wardgate_gate.secret import derive
from wardgate_gate.trust.bundle import Opened, short_code
from wardgate_gate.trust.ledger import now
from wardgate_gate.trust.roster import roster_code


class CoordinatedStudy:
    def __init__(self, workspace: Party, study: str) -> None:
        self.workspace, self._store, self.id = workspace, workspace.store, study
        self._site_states, self._sent = SiteStates(workspace, study), SentBundles(workspace, study)

    @classmethod
    def invite(cls, workspace: Party, study: Study, sites: Iterable[str]) -> Self:
        workspace.people.require("analyst")
        proposal = propose(workspace, study, workspace.contacts.roster(sites), _new_id(workspace), version=1)
        agreement = proposal.agreement
        tracks = {name: start(workspace.methods, agreement, name) for name in study.analyses}
        self = cls(workspace, agreement.id)
        course = StudyState(format=2, agreement=agreement, plans=proposal.plans, tracks=tracks, exchange=1)
        with workspace.store.transaction():
            self._send(course.replace(dealers=first_dealers(course, workspace.name, {})).with_waits())
        return self

    @property
    def course(self) -> StudyState:
        if not (course := self._store.load_once(StudyState, "course", self.id)):
            raise Refusal(
                "This workspace does not coordinate that study. Tell the bundle's sender. "
                "If it once did, it was restored from an older backup: restore a newer one."
            )
        return course

    def status(self) -> Status:
        course, board = self.course, self._site_states.board(self.course)
        site_states = self._site_states.all(course)
        missing = [line.site for line in board if line.state != "replied"]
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
            warnings=(*course.warnings(), *withdrawals(course, site_states)),
            ways_on=tuple(ways_on(course, site_states, missing)) if self._asks_for_totals(course) else (),
            sites=tuple(board),
        )

    def _asks_for_totals(self, course: StudyState) -> bool:
        return any(course.plans[name].totals(request.step) for name, request in course.requests().items())

    def _stage(self, course: StudyState, board: list[SiteLine]) -> str:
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
        require(self._stage(self.course, self._site_states.board(self.course)), action)

    def _readers(self, course: StudyState | None = None) -> list[str]:
        """A site that has left is sent nothing more."""
        return [
            site for site, site_state in self._site_states.all(course or self.course).items() if not site_state.has_left
        ]

    def outgoing(self) -> Outgoing:
        """The newest invitation, task or results: one file for every site."""
        return self._sent.outgoing(self.course.exchange, self._readers())

    def to_export(self, *, everything: bool = False) -> list[Outgoing]:
        """The newest bundle, after the invitation if a site may still lack it."""
        course, site_states = self.course, self._site_states.all(self.course).values()
        lacking = everything or any(
            not site_state.has_left and site_state.study_hash != course.agreement.hash for site_state in site_states
        )
        exchanges = sorted({course.exchange, course.invitation if lacking else course.exchange})
        return [self._sent.outgoing(exchange, self._readers()) for exchange in exchanges]

    def take(self, opened: Opened) -> None:
        self._site_states.take(self.course, opened)

    def replies(self, exchange: int) -> dict[str, Reply]:
        """Those that count: not one that was set aside, or whose site withdrew before it was combined."""
        site_states = self._site_states.all(self.course).items()
        sites = (
            site for site, site_state in site_states if exchange in site_state.used or site_state.answered(exchange)
        )
        return {site: reply for site in sites if (reply := self._site_states.reply(exchange, site))}

    def awaited(self) -> list[str]:
        return [line.site for line in self._site_states.board(self.course) if line.state == "owes a reply"]

    def set_aside(self, site: str, *, aside: bool = True) -> None:
        """Stop waiting for a site, and leave out its reply to this exchange. Its next reply brings it back."""
        with self._store.transaction():
            self._require("set-aside")
            self._site_states.set_aside(self.course, site, aside)
            self.workspace.ledger.append("site set aside" if aside else "site awaited again", study=self.id, site=site)

    def advance(
        self,
        *,
        without_late: bool = False,
        conclude_early: bool = False,
        extra_exchange: bool | None = None,
        progress: Progress = silent,
    ) -> Outgoing:
        """Combine the replies.

        `without_late` answers `SitesLate`, either it or `conclude_early` answers `TotalsStopped`, and `extra_exchange`
        answers `ExchangeOffered`.
        """
        before, site_states = self.course, self._site_states.all(self.course)
        self._require("advance")
        if before.format == 1:
            raise Refusal(MUST_RESTART)
        choices = Choices(without_late, conclude_early, extra_exchange)
        course = self._exchange(before, site_states).advance(before.tracks, choices, progress)
        members = course.members if course.under_way else before.in_force
        course = course.replace(exchange=before.exchange + 1, members=members).with_waits()
        after = self._after_combining(before, site_states)
        results = None if course.under_way else conclude(self.workspace, course, after, progress)
        return self._commit(before, site_states, course, after, results)

    def ask_again(self, after: int = 0) -> Outgoing:
        """Send the present task as a new exchange, past `after`. It leads on where sites answered one that was lost.

        A site for which it differs from the lost one counts it as a repeat.
        """
        before, site_states = self.course, self._site_states.all(self.course)
        self._require("ask-again")
        if before.format == 1:
            raise Refusal(MUST_RESTART)
        if not 0 <= after <= before.exchange + MAX_EXCHANGES:
            raise Refusal(f"No site can have reached exchange {after}. Give the one that its refused reply names.")
        exchange = max(before.exchange, after) + 1
        return self._commit(before, site_states, before.replace(exchange=exchange, attempt=exchange), site_states)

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
        before, site_states, agreement = self.course, self._site_states.all(self.course), proposal.agreement
        self._require("amend")
        if (agreement.id, agreement.version) != (self.id, before.agreement.version + 1):
            raise Refusal("The study has been amended since this amendment was drawn up. Draw it up again.")
        carried = [name for name in agreement.methods if not proposal.starts(name)]
        choices = Choices(without_late=without_late, extra_exchange=extra_exchange)
        course = self._exchange(before, site_states).advance(carried, choices, progress)
        exchange, changes = before.exchange + 1, " ".join(differences(before.agreement, agreement))
        course = course.replace(
            format=2,
            agreement=agreement,
            plans=proposal.plans,
            tracks={n: course.tracks.get(n) or start(self.workspace.methods, agreement, n) for n in agreement.methods},
            exchange=exchange,
            invitation=exchange,
            amendments=(*before.amendments, f"Amended to version {agreement.version}. {changes}".strip()),
        )
        after = self._after_combining(before, site_states)
        for site in proposal.added:
            after[site] = after.get(site, SiteState()).replace(standing="active", joined=exchange)
        if proposal.added or not course.in_force:
            dealers = first_dealers(course, self.workspace.name, after)
            course = course.replace(dealers=dealers, members=course.members if dealers else None)
        return self._commit(before, site_states, course.with_waits(), after)

    def _exchange(self, course: StudyState, site_states: dict[str, SiteState]) -> Exchange:
        return Exchange(self.workspace.methods, self.workspace.name, course, site_states, self.awaited(), self.replies)

    def _after_combining(self, course: StudyState, site_states: dict[str, SiteState]) -> dict[str, SiteState]:
        return {
            site: site_state.replace(used=(*site_state.used, course.exchange), corrected=False)
            if site_state.answered(course.exchange)
            else site_state
            for site, site_state in site_states.items()
        }

    def _commit(
        self,
        before: StudyState,
        site_states: dict[str, SiteState],
        course: StudyState,
        after: dict[str, SiteState],
        results: Results | None = None,
    ) -> Outgoing:
        with self._store.transaction():
            if self.course.exchange != before.exchange or self._site_states.all(before) != site_states:
                raise Refusal(
                    "Another copy of Wardgate has just changed this study. Look at its status, and try again."
                )
            for site, site_state in after.items():
                if site_state != site_states.get(site):
                    self._site_states.put(site, site_state)
            return self._send(course, results)

    def _send(self, course: StudyState, results: Results | None = None) -> Outgoing:
        agreement, exchange, readers = course.agreement, course.exchange, self._readers(course)
        members = course.in_force if course.under_way else None
        seals = self._site_states.seals(members.dealer) if members else {}
        task = Task(
            format=2,
            requests=course.requests(),
            heads=self.workspace.contacts.heads(readers),
            attempt=course.attempt,
            dealers=course.dealers,
            members=members,
            seals={site: seals[site] for site in (members.names if members else ()) if site in seals},
        )
        label = Label(kind="task", study_hash=agreement.hash, exchange=exchange)
        if results:
            label, message = label.replace(kind="results"), results.to_bytes()
        elif exchange == course.invitation:
            cards = self.workspace.contacts.named(agreement.roster if course.dealers or members else ())
            spelled = Cards(by_site={site: card.to_bytes().decode() for site, card in cards.items()})
            invitation = Invitation(format=2, agreement=agreement, task=task, cards=spelled)
            label, message = label.replace(kind="invitation"), invitation.to_bytes()
        else:
            message = task.to_bytes()
        outgoing = self._sent.seal(label, message, readers)
        course = course.replace(
            finished=results is not None,
            task=task.reference(agreement.hash, exchange),
            made=course.made | {exchange: now()},
            tasks=(*course.tasks, exchange) if course.under_way else course.tasks,
            concluded=exchange if results else course.concluded,
        )
        self._store.save("course", self.id, course)
        if self.workspace.name in readers:
            self.workspace.receive(outgoing.data)
        return outgoing

    @property
    def roster_code(self) -> str:
        """What every site must see too, before it joins the totals."""
        return roster_code([*self.course.agreement.roster.values(), self.workspace.identity.card.fingerprint])

    def interim_results(self, progress: Progress = silent) -> Results:
        """The analyses that have finished so far, to look at their diagnostics. Nothing is stored or sent."""
        if (course := self.course).format == 1:
            raise Refusal(MUST_RESTART)
        tracks = {
            name: analysis.replace(failure="It is still under way.") if analysis.ask else analysis
            for name, analysis in course.tracks.items()
        }
        results = conclude(self.workspace, course.replace(tracks=tracks), self._site_states.all(course), progress)
        return results.replace(notes=("These are interim results, which the sites have not been sent.", *results.notes))

    def results(self) -> Results:
        """The newest, which during an amendment are those of an earlier version."""
        if not (course := self.course).concluded:
            raise Refusal("This study has not finished. Import the replies and advance it, or ask for interim results.")
        results = Results.from_bytes(self._sent.message(course.concluded))
        since = withdrawals(course, self._site_states.all(course)) if course.finished else []
        return results.replace(notes=tuple(dict.fromkeys((*results.notes, *since))))


def _new_id(workspace: Party) -> str:
    """Noise depends on it, so a rehearsal's follows from its seed."""
    if workspace.store.rehearsal:
        return derive(workspace.desk.agreements.secret, "study", len(workspace.store.keys("course"))).hex()[:32]
    return secrets.token_hex(16)
