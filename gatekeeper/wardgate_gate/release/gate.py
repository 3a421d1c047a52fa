"""The only way out of a site: submit, approve, release.

Invariants:
- A reply is built from the gate's own outputs, and sealed for the coordinator whom the site accepted.
- A person approved the hash of that very content, now or in advance.
- The policy, the terms, the cohort and the count of earlier releases are as they were when it was checked.
- A study's exchange is released once. Asking again gives the stored bytes, or the same reply under a replaced key.
"""

from collections.abc import Mapping, Sequence

from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.errors import Refusal
from wardgate_gate.plan import Slot
from wardgate_gate.protection.noise import Noise
from wardgate_gate.record import Binary, Record, digest
from wardgate_gate.release.checking import Checker, Offer, Totals
from wardgate_gate.release.format_1 import MUST_ATTACH_AGAIN, MUST_RESTART
from wardgate_gate.release.in_advance import ApprovalInAdvance
from wardgate_gate.release.lost_history import LostHistory
from wardgate_gate.release.membership import Assignment, Membership
from wardgate_gate.release.notices import Notices
from wardgate_gate.release.repeats import Repeat, Repeats
from wardgate_gate.release.reply import Address, CohortAccount, Content, Reply
from wardgate_gate.release.review import Decision, Review
from wardgate_gate.release.terms import Agreements, Terms
from wardgate_gate.secret import derive
from wardgate_gate.statistics.context import Context
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Head, Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.roster import is_confirmed, unconfirmed
from wardgate_gate.trust.sealing import seal
from wardgate_gate.trust.store import Store


class Approval(Record):
    review: str
    decision: Decision
    content: str  # its hash
    reviewer: str
    in_advance: bool


class Release(Record):
    address: Address
    sender: str  # the fingerprint of the key that signed
    ledger: Head
    reference: str
    bundle: Binary
    content: Content

    @property
    def exchange(self) -> int:
        return self.address.exchange


class ReleaseGate:
    def __init__(self, store: Store, identity: Identity, ledger: Ledger, retired: Sequence[Identity] = ()) -> None:
        self._store, self._identity, self._ledger, self._identities = store, identity, ledger, (identity, *retired)
        self.agreements = Agreements(store, ledger)
        self.repeats = Repeats(store)
        self.in_advance = ApprovalInAdvance(store, ledger)
        self.history = LostHistory(store, ledger)
        self.notices = Notices(store, ledger, self._identities, self.agreements)
        self._last_review: tuple[bytes | None, Review] | None = None  # with its stamp, to spare parsing it again

    def submit(self, study: str, assignment: Assignment, offers: Mapping[str, Offer]) -> Review:
        """Check the drafts for a task, and keep the review. Submitting again replaces it, until it is released."""
        People(self._store).require("analyst")
        circumstances, terms = self._circumstances(study), self.agreements.terms(study)
        steps = {name: offer.step for name, offer in offers.items()}
        self._require_unanswered(terms, assignment.exchange, assignment.attempt, steps)
        cohort = self.cohort_to_release(study)
        questions = {name: digest(f"{terms.settings[name]} {offer.task}".encode()) for name, offer in offers.items()}
        membership = self._membership(terms, assignment)
        repeat, totals = self._repeat(terms, cohort, membership, offers, questions)
        context = self._context(terms, cohort, repeat)
        checker = Checker(context, totals, [*self.history.findings(), *repeat.findings()])
        items = [
            item
            for name, offer in offers.items()
            for item in checker.check(name, terms.plans[name], offer, questions[name])
        ]
        # A step of which nothing can leave is not counted as answered, unless it was before.
        last = self.repeats.history(study).last
        counted = {f"{steps[item.analysis]} {item.analysis}" for item in items if item.output}
        unanswered = {f"{step} {name}" for name, step in steps.items()} - counted
        unanswered -= last.questions.keys() if last and last.number == repeat.number else set()
        repeat = repeat.replace(questions={s: asked for s, asked in repeat.questions.items() if s not in unanswered})
        review = Review(
            study=study,
            study_hash=terms.study_hash,
            exchange=assignment.exchange,
            answers=assignment.reference,
            steps=steps,
            analyst=self._store.person,
            circumstances=circumstances,
            cohort=CohortAccount.of(context),
            items=tuple(items),
            standing=tuple(checker.standing),
            repeat=repeat.number,
            commitment=membership.commitment,
            joining=membership.offer(repeat, self.repeats.next_number(study)),
            members=totals.members if totals else None,
        )
        stopped = ", ".join(f"{item.name}: {item.verdict}, {item.rule}" for item in items if item.verdict != "passes")
        pending = f"pending/{study}"
        with self._store.transaction():
            self._store.clear(pending)
            self._store.put(pending, "review", review.stored)
            self._last_review = self._store.stamp(pending, "review"), review
            self._store.save(pending, "repeat", repeat.replace(turns=context.turns))
            self._store.put(pending, "attempt", str(assignment.attempt).encode())
            self._store.put(pending, "basis", f"{assignment.reference} {circumstances}".encode())
            self._ledger.append(
                "verdict",
                study=study,
                exchange=review.exchange,
                verdict=review.verdict,
                review=review.hash,
                stopped=stopped,
            )
            self._apply_advance_approval(review)
        return review

    def cohort_to_release(self, study: str) -> Cohort:
        if self.agreements.terms(study).format == 1:
            raise Refusal(MUST_RESTART)
        cohort = self.agreements.cohort(study)
        if cohort.preparation.was_altered:
            raise Refusal(MUST_ATTACH_AGAIN)
        return cohort

    def peers_confirmed(self, terms: Terms) -> bool:
        if is_confirmed(self._store, terms.roster_code):  # which spares going through hundreds of cards
            return True
        others = (fingerprint for site, fingerprint in terms.peers.items() if site != self._identity.name)
        return not unconfirmed(self._store, set(others))

    def _membership(self, terms: Terms, assignment: Assignment) -> Membership:
        secret = self.agreements.secret
        return Membership(
            terms=terms,
            policy=self.agreements.policy_for(terms.study),
            assignment=assignment,
            identities=self._identities,
            secret=secret,
            commitment=self.repeats.commitment(secret, terms.study, self.agreements.cohort_id(terms.study)),
            peers_confirmed=self.peers_confirmed(terms),
        )

    def _repeat(
        self,
        terms: Terms,
        cohort: Cohort,
        membership: Membership,
        offers: Mapping[str, Offer],
        questions: Mapping[str, str],
    ) -> tuple[Repeat, Totals | None]:
        """Which release this reply is part of, and how its totals leave. Members count only once it adds to them."""
        study, cohort_id = terms.study, self.agreements.cohort_id(terms.study)
        members, last = membership.assignment.members, self.repeats.history(study).last
        # With the drafts, since the same noise must never be added to other sums.
        asked = {
            f"{offer.step} {name}": digest(questions[name].encode() + offer.to_bytes())
            for name, offer in offers.items()
        }
        alone = self.repeats.current(study, cohort_id, asked, None, excused=False)
        has_total = any(set(terms.plans[name].totals()) & set(offer.drafts) for name, offer in offers.items())
        if not (members and has_total):
            return alone, None
        excused = membership.excuses(last.members if last else None)
        together = self.repeats.current(study, cohort_id, asked, members, excused=excused)
        findings = membership.check(members, together)
        if findings:
            return alone, Totals(members, findings=findings)
        patients = sum(rows.patients for rows in cohort.parts.values())
        return together, Totals(members, None if membership.is_home else membership.member(members, patients))

    def _context(self, terms: Terms, cohort: Cohort, repeat: Repeat) -> Context:
        key = derive(self.agreements.secret, "noise", terms.study, repeat.number, repeat.cohort)
        return Context(
            cohort=cohort,
            policy=self.agreements.policy_for(terms.study),
            slot=Slot(kind="flow", purpose="The flow of patients", variables=()),
            noise=Noise(key, repeat.number),
            repeated=terms.repeated,
            complete=frozenset(name for plan in terms.plans.values() for name in plan.needs.inferential),
            predictors=frozenset(name for plan in terms.plans.values() for name in plan.predictors),
            related=terms.related,
            overlaps=terms.overlaps,
            is_member=repeat.members is not None,
            exact_waiver=terms.waivers.exact_by_site,
            turns={counter: list(seen) for counter, seen in repeat.turns.items()},
        )

    def review(self, study: str) -> Review | None:
        if self._last_review and self._last_review[0] == self._store.stamp(f"pending/{study}", "review"):
            return self._last_review[1]
        return self._store.load(Review, f"pending/{study}", "review")

    def has_current_review(self, study: str, answers: str) -> bool:
        """Whether this task was checked, and nothing that the verdicts depended on has changed since."""
        basis = self._store.get(f"pending/{study}", "basis")
        return basis is not None and basis.decode() == f"{answers} {self._circumstances(study)}"

    def approval(self, study: str) -> Approval | None:
        """One that was given in advance holds only for as long as that permission does."""
        approval = self._store.load(Approval, f"pending/{study}", "approval")
        lapsed = approval and approval.in_advance and approval.reviewer != self.in_advance.reviewer(study)
        return None if lapsed else approval

    def approve(self, study: str, review_hash: str, decision: Decision) -> Approval:
        """`review_hash` is that of the review that the person saw."""
        People(self._store).require("reviewer")
        with self._store.transaction():
            review = self._current_review(study)
            if review.hash != review_hash:
                raise Refusal("The drafts have changed since this review was opened. Open it again before approving.")
            if self._is_own_work(review, self._store.person):
                raise Refusal("This site requires a reviewer other than the analyst. Ask another reviewer to approve.")
            return self._record_approval(review, decision, self._store.person)

    def reject(self, study: str, reason: str) -> None:
        """Throw the drafts away. Any approval in advance ends too, or running again would release them."""
        People(self._store).require("reviewer")
        with self._store.transaction():
            review = self._current_review(study)
            self._store.clear(f"pending/{study}")
            self.in_advance.end(study)
            self._ledger.append("rejected", study=study, exchange=review.exchange, review=review.hash, reason=reason)

    def release(self, study: str) -> Release:
        with self._store.transaction():
            review, approval = self._current_review(study), self.approval(study)
            if not approval or approval.review != review.hash:
                raise Refusal("Nobody has approved this reply yet. A reviewer must review and approve it first.")
            content = review.content(approval.decision)
            if content.hash != approval.content:
                raise Refusal("The reply is not what was approved. Review and approve it again.")
            terms = self.agreements.terms(study)
            attempt = int(self._store.get(f"pending/{study}", "attempt") or 1)
            self._require_unanswered(terms, review.exchange, attempt, review.steps)
            self._remember(terms, review, approval.decision, attempt)
            self._ledger.append(
                "released", study=study, exchange=review.exchange, content=approval.content, repeat=review.repeat
            )
            self._store.put("last release", "", self._ledger.head().hash.encode())
            self._store.clear(f"pending/{study}")
            self._last_review = None
            address = Address(
                coordinator=terms.coordinator,
                study=study,
                study_hash=terms.study_hash,
                exchange=review.exchange,
                answers=review.answers,
            )
            return self._seal_reply(address, self._ledger.head(), content)

    def released(self, study: str, exchange: int) -> Release | None:
        return self._store.load(Release, f"release/{study}", str(exchange))

    def released_under_current_keys(self, study: str, exchange: int) -> Release | None:
        """The stored release. If either party's key has been replaced, the same reply is sealed for the new keys."""
        release = self.released(study, exchange)
        if not release:
            return None
        coordinator = self.agreements.terms(study).coordinator
        if (release.sender, release.address.coordinator) == (self._identity.card.fingerprint, coordinator):
            return release
        with self._store.transaction():
            self._ledger.append("release sealed again", study=study, exchange=exchange)
            return self._seal_reply(release.address.replace(coordinator=coordinator), release.ledger, release.content)

    def exchanges_released(self, study: str) -> list[int]:
        return sorted(map(int, self._store.keys(f"release/{study}")))

    def _seal_reply(self, address: Address, head: Head, content: Content) -> Release:
        payload = Reply(ledger=head, content=content).to_bytes()
        sealed = seal(self._identity, [address.coordinator], payload, kind="reply", **address.label)
        release = Release(
            address=address,
            sender=self._identity.card.fingerprint,
            ledger=head,
            reference=sealed.reference,
            bundle=sealed.data,
            content=content,
        )
        self._store.save(f"release/{address.study}", str(address.exchange), release)
        return release

    def _remember(self, terms: Terms, review: Review, decision: Decision, attempt: int) -> None:
        study, pending = terms.study, f"pending/{terms.study}"
        repeat = self._store.load(Repeat, pending, "repeat")
        assert repeat
        if review.content(decision).commitment:
            self.repeats.record(study, repeat)
            self._store.delete("abstention", study)
        for name, step in review.steps.items():
            self._store.put("step", _step_key(terms, name, attempt), str(step).encode())

    def _require_unanswered(self, terms: Terms, exchange: int, attempt: int, steps: Mapping[str, int]) -> None:
        if any(done >= exchange for done in self.exchanges_released(terms.study)):
            raise Refusal(f"This site has already released exchange {exchange}. Export that release again instead.")
        for name, step in steps.items():
            if name not in terms.plans:
                raise Refusal(f"The task asks for {name!r}, which this site never accepted. Tell the coordinator.")
            if step <= int(self._store.get("step", _step_key(terms, name, attempt)) or 0):
                raise Refusal(f"This site has already answered that step of {name}. Ask for the next task.")

    def _circumstances(self, study: str) -> str:
        last_release, unrelated = self._store.get("last release"), self.repeats.history(study).unrelated
        confirmed = self.peers_confirmed(self.agreements.terms(study))
        standing = (self.agreements.basis(study), last_release, unrelated, confirmed, self.history.unaccepted())
        return digest(repr(standing).encode())

    def _current_review(self, study: str) -> Review:
        review = self.review(study)
        if not review:
            raise Refusal("There is nothing to review or release in this study. Run its task first.")
        if review.circumstances != self._circumstances(study):
            raise Refusal(
                "The policy, the study or the data has changed, or another reply has left, since this one was "
                "checked. Run the task again, so that the gate checks it against those."
            )
        return review

    def _is_own_work(self, review: Review, reviewer: str) -> bool:
        return reviewer == review.analyst and self.agreements.policy_for(review.study).second_reviewer

    def _apply_advance_approval(self, review: Review) -> None:
        reviewer = self.in_advance.reviewer(review.study)
        if reviewer and review.verdict == "passes" and not self._is_own_work(review, reviewer):
            self._record_approval(review, Decision(), reviewer, in_advance=True)

    def _record_approval(
        self, review: Review, decision: Decision, reviewer: str, *, in_advance: bool = False
    ) -> Approval:
        content = review.content(decision).hash
        approval = Approval(
            review=review.hash, decision=decision, content=content, reviewer=reviewer, in_advance=in_advance
        )
        self._store.save(f"pending/{review.study}", "approval", approval)
        for item, reason in decision.exceptions.items():
            self._ledger.append("exception", study=review.study, exchange=review.exchange, item=item, reason=reason)
        self._ledger.append(
            "approved",
            study=review.study,
            exchange=review.exchange,
            content=content,
            reviewer=reviewer,
            in_advance=in_advance,
            held_back=", ".join(decision.hold_back),
        )
        return approval


def _step_key(terms: Terms, analysis: str, attempt: int) -> str:
    return f"{terms.study}/{terms.editions[analysis]}/{attempt}/{analysis}"
