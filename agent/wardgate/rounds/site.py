"""One study at one site: accept, attach, run, review and release."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from wardgate.methods.host import MethodError
from wardgate.methods.messages import Answered, Planned
from wardgate.progress import Progress, silent
from wardgate.rounds.agreeing import differences, require_same_cohort
from wardgate.rounds.messages import Agreement, Cards, Outgoing, Request
from wardgate.rounds.participation import GivenNotice, Inbox
from wardgate.rounds.recovery import unseal_kept
from wardgate.rounds.site_results import SiteResults
from wardgate.rounds.stages import Status, require
from wardgate.study.limits import check_limits
from wardgate.study.relations import overlaps, related
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal
from wardgate_gate.record import digest
from wardgate_gate.release.checking import Offer
from wardgate_gate.release.format_1 import MUST_ATTACH_AGAIN, MUST_RESTART
from wardgate_gate.release.gate import ReleaseGate
from wardgate_gate.release.membership import Assignment
from wardgate_gate.release.reply import Address, Says
from wardgate_gate.release.review import Decision, Review
from wardgate_gate.release.terms import Terms
from wardgate_gate.totals.members import Members
from wardgate_gate.trust.bundle import Opened, short_code
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.roster import confirm_roster, roster_code, unconfirmed

if TYPE_CHECKING:
    from wardgate.reading.matching import Matching


class SiteStudy(SiteResults):
    @property
    def _gate(self) -> ReleaseGate:
        return self.workspace.desk

    @property
    def agreement(self) -> Agreement:
        """The newest version, whether or not it has been accepted."""
        return self._inbox.agreement()

    @property
    def coordinator(self) -> Card:
        name = self._inbox.state.coordinator
        return self.workspace.contacts.named([name])[name]

    def take(self, opened: Opened) -> None:
        self._inbox.take(opened)

    def require_remembered(self, opened: Opened) -> None:
        self._inbox.require_remembered(opened)

    def status(self) -> Status:
        state, own = self._inbox.state, self._own_reference()
        return Status(
            study=self.id,
            role="site",
            title=self.agreement.study.title,
            version=state.version,
            coordinator=state.coordinator,
            exchange=state.exchange,
            stage=self._stage(),
            since=state.received,
            code=short_code(state.reference),
            sent_code=short_code(own or ""),
            warnings=tuple(f"{finding.reveals} {finding.remedy}" for finding in self._gate.history.findings())
            + self.data.warnings()
            + self._study_warnings(),
        )

    def _study_warnings(self) -> tuple[str, ...]:
        if self._stage() in ("finished", "leaving", "left"):
            return ()
        if self._inbox.task().format == 1:
            return (MUST_RESTART,)
        if self.data.attached and self.data.must_attach_again:
            return (MUST_ATTACH_AGAIN,)
        if not self.needs_roster_code:
            return ()
        return (
            "The roster code has not been confirmed, so this site cannot join the network's totals, and only its "
            "noisy figures by site count. Compare the code with the other sites before you release the first reply.",
        )

    @property
    def roster_code(self) -> str:
        """It stands for the cards of the coordinator and of every site in the newest version."""
        return roster_code(self._roster_fingerprints())

    def _roster_fingerprints(self) -> list[str]:
        return [*self.agreement.roster.values(), self.coordinator.fingerprint]

    @property
    def needs_roster_code(self) -> bool:
        """Whether the study has totals, with sites whose cards are neither pinned here nor in a confirmed roster."""
        if self._inbox.state.coordinator == self.workspace.name:
            return False
        task, ours = self._inbox.task(), (self.workspace.name, self._inbox.state.coordinator)
        peers = [fingerprint for site, fingerprint in self.agreement.roster.items() if site not in ours]
        return bool(task.dealers or task.members) and bool(unconfirmed(self._store, peers))

    def confirm_roster(self, code: str) -> None:
        """`code` is the one that the other sites read out. It shows that they are real, with the same roster."""
        confirm_roster(self._store, self.workspace.ledger, self._roster_fingerprints(), code)

    def earlier_studies(self) -> dict[str, str]:
        """Id → title, of the other studies in which this site has released. By default each makes this one a repeat."""
        earlier = self._gate.repeats.earlier(self.id)
        return {study: Inbox(self.workspace, study).agreement().study.title for study in earlier}

    def _stage(self) -> str:
        state, own = self._inbox.state, self._own_reference()
        unsent = own is not None and state.coordinator != self.workspace.name and not self.workspace.was_exported(own)
        if state.has_left:
            return "leaving" if unsent else "left"
        if state.version not in state.accepted:
            return "amended" if state.accepted else "invited"
        if not state.task:
            return "finished"
        if own is not None:
            return "to-send" if unsent else "waiting"
        if not self.data.attached or (self.data.must_attach_again and self._inbox.task().format > 1):
            return "needs-data"
        if not state.asked:
            return "waiting"
        if not self._gate.has_current_review(self.id, state.task):
            return "to-run"
        return "approved" if self._gate.approval(self.id) else "to-review"

    def _own_reference(self) -> str | None:
        """Of this site's notice, or its reply to this exchange. Empty if it must be sealed again, for a new key."""
        state = self._inbox.state
        if release := not state.has_left and self._gate.released(self.id, state.exchange):
            sealed = (release.sender, release.address.coordinator.fingerprint)
            return release.reference if sealed == self._fingerprints() else ""
        if notice := state.says and self._store.load(GivenNotice, "notice", self.id):
            return notice.reference if notice.fingerprints == self._fingerprints() else ""
        return None

    def _fingerprints(self) -> tuple[str, str]:
        return self.workspace.identity.card.fingerprint, self.coordinator.fingerprint

    def plans(self) -> dict[str, Planned]:
        """What each analysis could ever send, worked out here and not taken from the coordinator."""
        agreement = self.agreement
        if self._inbox.task().format > 1:  # an older invitation can be read, though not accepted
            self._require_methods(agreement, agreement.methods, libraries=False)
        return self.workspace.methods.plan(agreement.study, agreement.design)

    def _require_methods(self, agreement: Agreement, analyses: Collection[str], *, libraries: bool) -> None:
        methods = agreement.study.methods(analyses)
        self.workspace.methods.warm_up(methods, to_run=agreement.study if libraries else None)
        for name, method in zip(analyses, methods, strict=True):
            agreement.require_method(name, self.workspace.methods.describe(method).version)

    def changes(self) -> list[str]:
        """How the newest version differs from the last other one that this site accepted."""
        state = self._inbox.state
        earlier = max((version for version in state.accepted if version != state.version), default=0)
        return differences(self._inbox.agreement(earlier), self.agreement) if earlier else []

    def terms(self) -> Terms:
        """Those that the site accepted for the newest version, or else those that it would."""
        accepted = self._store.load_once(Terms, "terms", self.id)
        if accepted and accepted.study_hash == self.agreement.hash:
            return accepted
        agreement, plans = self.agreement, self.plans()
        study = agreement.study
        return Terms(
            format=2,
            study=self.id,
            study_hash=agreement.hash,
            coordinator=self.coordinator,
            demands=agreement.study.policy,
            criteria=agreement.study.criteria(self.workspace.name, (planned.plan.needs for planned in plans.values())),
            plans={name: planned.plan for name, planned in plans.items()},
            editions={name: agreement.edition(name) for name in plans},
            settings={name: digest(study.analyses[name].to_bytes() + study.sites.to_bytes()) for name in plans},
            roster=agreement.roster,
            evaluate_only=agreement.design.evaluate_only,
            repeated=agreement.design.repeated,
            related=related(study),
            overlaps=overlaps(study),
            waivers=study.waivers,
        )

    def accept(
        self, study_hash: str | None = None, *, unrelated: Collection[str] | None = None, waiver_reason: str = ""
    ) -> None:
        """`study_hash` is that of the version that the person read.

        `unrelated` are those of `earlier_studies` that drew on another register, clinic or trial.
        """
        if self._inbox.task().format == 1 and self._inbox.state.task:
            raise Refusal(MUST_RESTART)
        check_limits(self.agreement.study)
        terms = self.terms()
        with self._store.transaction():
            require(self._stage(), "accept")
            state, agreement = self._inbox.state, self.agreement
            if {terms.study_hash, study_hash or agreement.hash} != {agreement.hash}:
                raise Refusal("The study has been amended since you read it. Read the invitation again.")
            if self.data.attached:
                require_same_cohort(self._inbox.agreement(state.accepted[-1]), agreement.study)
            self._gate.agreements.accept(terms, unrelated=unrelated, waiver_reason=waiver_reason)
            self.data.retain_until(agreement.study.retain_until)
            self._inbox.update(accepted=(*state.accepted, state.version))

    def attach(
        self, extract: Extract | Cohort, *, matching: "Matching | None" = None, one_row_each: bool = False
    ) -> Cohort:
        """Freeze an extract, or the cohort that `data.prepare` made of it. `matching` is kept for the next extract.

        Where no column identifies a patient, `one_row_each`, here or in `matching`, affirms that none has two rows.
        """
        require(self._stage(), "attach")
        self.data.require_retained()
        cohort = extract if isinstance(extract, Cohort) else self._gate.agreements.prepare(self.id, extract)
        if cohort.counts_rows_as_patients and not (one_row_each or (matching and matching.one_row_each)):
            raise Refusal(
                "Nothing was attached, since visits must not count as people. Name the column that identifies a "
                "patient, or affirm that each row is another person (one_row_each)."
            )
        with self._store.transaction():
            require(self._stage(), "attach")
            self._gate.agreements.freeze(self.id, cohort)
            unseal_kept(self._store, self.id, self._gate.agreements.cohort_id(self.id), cohort)
            if matching:
                self.data.keep_matching(matching)
            self._inbox.update(says=None)
        return cohort

    def delete_data(self) -> None:
        self.workspace.people.require("analyst")
        with self._store.transaction():
            require(self._stage(), "delete-data")
            self.data.delete()

    def run(self, progress: Progress = silent) -> Review:
        """Answer the current task, and have the gate check the answer. Nothing leaves."""
        self.workspace.people.require("analyst")
        with self._store.database.snapshot():
            require(self._stage(), "run")
            self.data.require_retained()
            state, agreement, cohort = self._inbox.state, self.agreement, self._gate.cohort_to_release(self.id)
            cohort_id, task = self._gate.agreements.cohort_id(self.id), self._inbox.task()
            plans, requests = self._gate.agreements.terms(self.id).plans, task.requests_for(self.workspace.name)
            cards = self._inbox.cards() if task.members or task.dealers else Cards()
            assignment = Assignment(
                state.exchange, state.task, task.attempt, task.dealers, task.members, self._inbox.seal(), cards.of
            )
        # A first step by site is the same whoever the members are, so that it need never be taken again.
        members = {
            name: task.members if request.step > 1 or plans[name].totals(1) else None
            for name, request in requests.items()
        }
        self._require_methods(agreement, requests, libraries=True)
        answers: dict[str, Answered] = {}
        for name, request in requests.items():
            progress(f"Running {name}", len(answers) / (len(requests) + 1))
            method, at = agreement.study.analyses[name].method, self.data.at_site(agreement, name, cohort, request.step)
            try:
                group = members[name]
                setting = agreement.setting(name, group.covered if group else ())
                answers[name] = self.workspace.methods.answer(method, setting, request.task, at)
            except MethodError as error:
                answers[name] = Answered(offer=Offer(step=request.step, failure=str(error)), kept=None)
        progress("Checking what would leave", len(answers) / (len(requests) + 1))
        with self._store.transaction():
            if (self._inbox.state.task, self._gate.agreements.cohort_id(self.id)) != (state.task, cohort_id):
                raise Refusal(
                    "Another copy of Wardgate has just changed this study. Look at its status, and try again."
                )
            for name, answer in answers.items():
                if answer.kept:
                    self.data.keep(agreement, name, requests[name].step, answer.kept)
            offers = {
                name: answer.offer.replace(step=requests[name].step, task=_question(requests[name], members[name]))
                for name, answer in answers.items()
            }
            return self._gate.submit(self.id, assignment, offers)

    def review(self) -> Review:
        require(self._stage(), "approve")
        review = self._gate.review(self.id)
        assert review
        return review

    def approve(self, review: Review, decision: Decision | None = None) -> None:
        with self._store.transaction():
            require(self._stage(), "approve")
            self._gate.approve(self.id, review.hash, decision or Decision())

    def reject(self, reason: str) -> None:
        with self._store.transaction():
            require(self._stage(), "reject")
            self._gate.reject(self.id, reason)

    def approve_in_advance(self, *, allowed: bool = True) -> None:
        with self._store.transaction():
            require(self._stage(), "approve-in-advance")
            self._gate.in_advance.set(self.id, allowed=allowed)

    def release(self) -> Outgoing:
        """Seal the approved reply. Asking again gives the same bytes."""
        with self._store.transaction():
            state = self._inbox.state
            if not state.has_left and (earlier := self.released(state.exchange)):
                return earlier
            require(self._stage(), "release")
            release = self._gate.release(self.id)
            return self._deliver(Outgoing(release.bundle, release.reference, self.id, "reply"))

    def agreement_of(self, study_hash: str) -> Agreement:
        """The accepted version that a release was made under."""
        return next(a for a in map(self._inbox.agreement, self._inbox.state.accepted) if a.hash == study_hash)

    def released(self, exchange: int) -> Outgoing | None:
        release = self._gate.released_under_current_keys(self.id, exchange)
        return Outgoing(release.bundle, release.reference, self.id, "reply") if release else None

    def give_notice(self, says: Says) -> Outgoing:
        """A site that has no data still gets the results. One that declines or withdraws is sent nothing more."""
        with self._store.transaction():
            require(self._stage(), {"declines": "decline", "withdraws": "withdraw", "has no data": "no-data"}[says])
            self._inbox.update(says=says)
            return self._deliver(self._seal_notice(says))

    def _seal_notice(self, says: Says) -> Outgoing:
        state = self._inbox.state
        address = Address(
            coordinator=self.coordinator,
            study=self.id,
            study_hash=self.agreement.hash,
            exchange=state.exchange,
            answers=state.task,
        )
        sealed = self._gate.notices.give(address, says, self.agreement.roster[self.workspace.name])
        notice = GivenNotice(
            says=says, fingerprints=self._fingerprints(), reference=sealed.reference, bundle=sealed.data
        )
        self._store.save("notice", self.id, notice)
        return Outgoing(sealed.data, sealed.reference, self.id, "notice")

    def _deliver(self, outgoing: Outgoing) -> Outgoing:
        if self._inbox.state.coordinator == self.workspace.name:
            self.workspace.receive(outgoing.data)
        return outgoing

    def to_export(self, *, everything: bool = False) -> list[Outgoing]:
        """The notice that stands, or else the newest reply. `everything` is for a coordinator who lost some."""
        with self._store.transaction():
            state, exchanges = self._inbox.state, self._gate.exchanges_released(self.id)
            if state.says and (notice := self._store.load(GivenNotice, "notice", self.id)):
                current = notice.fingerprints == self._fingerprints()
                stored = Outgoing(notice.bundle, notice.reference, self.id, "notice")
                if state.has_left or state.exchange not in exchanges:
                    return [stored if current else self._seal_notice(state.says)]
            if not exchanges:
                require(self._stage(), "export")
                raise Refusal("This site has released nothing in this study yet. Wait for the coordinator's task.")
            return [reply for exchange in exchanges[0 if everything else -1 :] if (reply := self.released(exchange))]


def _question(request: Request, members: Members | None) -> str:
    return digest(f"{members.hash if members else ''} {request.task}".encode())
