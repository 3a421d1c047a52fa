"""Where a study stands at one site, and the checks on what its coordinator sends."""

import zlib
from datetime import datetime
from functools import lru_cache

from wardgate.rounds.messages import Agreement, Cards, Invitation, Stale, Task, payload_of, unusable
from wardgate.rounds.party import Party
from wardgate.rounds.study_state import StudyState
from wardgate.study.results import Results
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Binary, Record
from wardgate_gate.release.reply import Says
from wardgate_gate.trust.bundle import Opened
from wardgate_gate.trust.ledger import now

_WORTH_DEFLATING = 2**18  # bytes


class NotInvited(Refusal):
    """The bundle can be imported once the invitation has been."""


class GivenNotice(Record):
    says: Says
    fingerprints: tuple[str, str]  # this site's and the coordinator's, when it was sealed
    reference: str
    bundle: Binary


class Participation(Record):
    coordinator: str
    version: int  # the newest that was offered
    accepted: tuple[int, ...] = ()
    concluded: tuple[int, ...] = ()  # the versions whose results have come
    exchange: int = 0
    task: str = ""  # the newest task's reference; empty once the results have come
    asked: bool = False  # whether it asks anything of this site
    reference: str = ""  # of the coordinator's newest bundle
    received: datetime
    says: Says | None = None  # the notice that stands

    @property
    def has_left(self) -> bool:
        return self.says in ("declines", "withdraws")


class Inbox:
    """All that the coordinator has sent this site in one study."""

    def __init__(self, workspace: Party, study: str) -> None:
        self._workspace, self._store, self._study = workspace, workspace.store, study

    @property
    def state(self) -> Participation:
        if not (state := self._store.load_once(Participation, "participation", self._study)):
            raise NotInvited("This site has no invitation to that study. Import the invitation first, or ask for it.")
        return state

    def update(self, **changes: object) -> None:
        self._store.keep("participation", self._study, self.state.replace(**changes))

    def agreement(self, version: int | None = None) -> Agreement:
        """By default the newest, whether or not it has been accepted."""
        agreement = self._store.load_once(Agreement, "agreement", f"{self._study}/{version or self.state.version}")
        assert agreement
        return agreement

    def task(self) -> Task:
        task = self._store.load_once(Task, "task", self._study)
        assert task
        return task

    def seal(self) -> bytes:
        """This site's copy of the group secret, from the newest task."""
        return self._store.get("seal", self._study) or b""

    def cards(self) -> Cards:
        return self._store.load_once(Cards, "cards", self._study) or Cards()

    def results(self, version: int) -> Results:
        return _inflated(self._store.get("results", f"{self._study}/{version}") or b"")

    def require_remembered(self, own: Opened) -> None:
        """A restored coordinator needs its own site's replies again, so that site must not run ahead of it.

        Call it outside the import's transaction: the evidence of lost releases must outlast the refusal.
        """
        course = self._store.load_once(StudyState, "course", self._study)
        if not course or own.header.exchange <= course.exchange:
            return
        if own.header.kind != "results":
            self._compare_history(
                payload_of(own, Task) if own.header.kind == "task" else payload_of(own, Invitation).task
            )
        raise Refusal(
            "This workspace sent this after the backup that it was restored from. Restore a newer backup, or catch up "
            f"from exchange {course.exchange}: give this site's reply again, import the other sites', and advance."
        )

    def take(self, opened: Opened) -> None:
        """Import a verified invitation, task or results, inside the workspace's transaction."""
        header, sender = opened.header, opened.sender.name
        known = self._store.get("participation", self._study) is not None
        if known and sender != self.state.coordinator:
            raise Refusal(f"{sender} sent this, but {self.state.coordinator} coordinates the study. Ignore it.")
        if header.kind == "invitation":
            return self._take_invitation(opened, known)
        state, agreement = self.state, self.agreement()
        if state.has_left:
            raise Stale("This site has left the study. To take part again, ask the coordinator for a new invitation.")
        task = payload_of(opened, Task) if header.kind == "task" else None
        reference = task.reference(header.study_hash, header.exchange) if task else ""
        if (header.exchange, header.study_hash, reference) == (state.exchange, agreement.hash, state.task):
            return None  # the same again, sealed for a new key
        if task and state.task and (header.exchange, header.study_hash) == (state.exchange, agreement.hash):
            raise Stale(
                f"This is a second, different task for exchange {state.exchange}: the coordinator's workspace must "
                f"have been restored. Tell them to ask again after exchange {state.exchange}."
            )
        if header.exchange <= state.exchange:
            raise Stale(f"This bundle is stale: the study is past exchange {header.exchange}. Use the newest one.")
        if header.study_hash != agreement.hash:
            raise NotInvited(
                "This bundle is for another version of the study. Import the amended invitation first, or ask for it."
            )
        if not state.task:
            raise Refusal("This version of the study has finished. To go on, the coordinator must send an amendment.")
        return self._take_task(task, opened) if task else self._take_results(opened)

    def _take_invitation(self, opened: Opened, known: bool) -> None:
        invitation, header = payload_of(opened, Invitation), opened.header
        agreement, own = invitation.agreement, self._workspace.identities
        if (agreement.id, agreement.hash) != (header.study, header.study_hash):
            raise unusable(opened, "does not match its own label")
        if agreement.roster.get(self._workspace.name) not in [identity.card.fingerprint for identity in own]:
            raise Refusal("This site's card is not on the roster. Ask the coordinator to pin it, and amend the study.")
        if not known:
            state = Participation(coordinator=opened.sender.name, version=agreement.version, received=now())
            self._store.save("participation", self._study, state)
        elif agreement.hash == self.agreement().hash:
            return
        elif agreement.version <= self.state.version or header.exchange <= self.state.exchange:
            raise Stale("This invitation is stale: the site already has a later bundle. Use the newest one.")
        self._store.keep("agreement", f"{self._study}/{agreement.version}", agreement)
        self._store.keep("cards", self._study, invitation.cards, invitation.cards.stored)
        # A site that left is asked again. If its notice had not yet arrived, it declines once more.
        self.update(version=agreement.version, says=None if self.state.has_left else self.state.says)
        self._take_task(invitation.task, opened)

    def _take_task(self, task: Task, opened: Opened) -> None:
        agreement, name = self.agreement(), self._workspace.name
        if unknown := task.requests.keys() - agreement.methods.keys():
            raise unusable(opened, f"asks for {min(unknown)!r}, which is not in the study")
        self._compare_history(task)
        self._store.keep("task", self._study, task.for_everyone, task.for_everyone.stored)
        self._store.put("seal", self._study, task.seals.get(name, b""))
        reference = task.reference(agreement.hash, opened.header.exchange)
        self._arrived(opened, task=reference, asked=bool(task.dealers or task.requests_for(name)))

    def _compare_history(self, task: Task) -> None:
        if head := task.heads.get(self._workspace.name):
            self._workspace.desk.history.compare(head)

    def _take_results(self, opened: Opened) -> None:
        results, agreement = payload_of(opened, Results), self.agreement()
        methods = {name: analysis.method for name, analysis in agreement.study.analyses.items()}
        if (
            (results.study, results.version, results.study_hash) != (agreement.study, agreement.version, agreement.hash)
            or {name: analysis.method for name, analysis in results.analyses.items()} != methods
            or (results.coordinator, set(results.sites)) != (opened.sender.name, set(agreement.roster))
        ):
            raise Refusal(
                f"The results from {opened.sender.name} describe another study than the one that this site was "
                "invited to. Do not use them, and phone the coordinator."
            )
        self._store.put("results", f"{self._study}/{agreement.version}", _deflated(opened.payload))
        self._arrived(opened, task="", asked=False, concluded=(*self.state.concluded, agreement.version))

    def _arrived(self, opened: Opened, **changes: object) -> None:
        self.update(exchange=opened.header.exchange, reference=opened.reference, received=now(), **changes)


# The results of hundreds of sites run to megabytes, and each of a rehearsal's sites stores the same ones.
@lru_cache(maxsize=1)
def _deflated(results: bytes) -> bytes:
    return zlib.compress(results, 3) if len(results) > _WORTH_DEFLATING or results[:1] != b"{" else results


@lru_cache(maxsize=1)
def _inflated(stored: bytes) -> Results:
    return Results.from_bytes(stored if stored[:1] == b"{" else zlib.decompress(stored))
