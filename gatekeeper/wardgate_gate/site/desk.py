"""The only way out of a site: submit, approve, release.

Invariants:
- A reply is built from the gate's own outputs, and sealed for the coordinator whom the site accepted.
- A person approved the hash of that very content, now or in advance.
- The policy, the terms, the cohort and the memory of earlier releases are as they were when it was checked.
- A study's exchange is released once. Asking again gives the stored bytes, or the same reply under a replaced key.
"""

from collections.abc import Mapping
from typing import Literal

from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.errors import Refusal
from wardgate_gate.findings import Finding
from wardgate_gate.record import Binary, Record, digest
from wardgate_gate.site.amendments import would_hold
from wardgate_gate.site.checking import WHOLE_ANALYSIS, Checker, Offer
from wardgate_gate.site.differencing import Memory, parse_draft
from wardgate_gate.site.in_advance import ApprovalInAdvance
from wardgate_gate.site.lost_history import LostHistory
from wardgate_gate.site.reply import CohortAccount, Content, Notice, Reply
from wardgate_gate.site.review import Decision, Item, Review
from wardgate_gate.site.terms import Agreements, Terms
from wardgate_gate.trust.identity import Card, Identity
from wardgate_gate.trust.ledger import Head, Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.sealing import Sealed, seal
from wardgate_gate.trust.store import Store

Says = Literal["declines", "withdraws", "has no data"]


class Address(Record):
    """Whom a reply or notice is for, and what it answers."""

    coordinator: Card
    study: str
    study_hash: str
    exchange: int
    answers: str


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


class Desk:
    def __init__(self, store: Store, identity: Identity, ledger: Ledger) -> None:
        self._store, self._identity, self._ledger = store, identity, ledger
        self.agreements = Agreements(store, ledger)
        self.in_advance = ApprovalInAdvance(store, ledger)
        self.history = LostHistory(store, ledger)

    def submit(self, study: str, exchange: int, answers: str, offers: Mapping[str, Offer]) -> Review:
        """Check the drafts for a task, and keep the review. Submitting again replaces it, until it is released."""
        People(self._store).require("analyst")
        circumstances, terms = self._circumstances(study), self.agreements.terms(study)
        steps = {name: offer.step for name, offer in offers.items()}
        self._require_unanswered(terms, exchange, steps)
        cohort = self.agreements.cohort(study)
        memory, policy = self._memory(study, cohort), self.agreements.policy_for(study)
        checker = Checker(cohort, policy, memory, memory.released, self.history.findings())
        unmet, items = self.agreements.unmet_needs(terms, cohort), list[Item]()
        for name, offer in offers.items():
            items += [_stopped(name, unmet[name])] if name in unmet else checker.check(name, terms.plans[name], offer)
        items = checker.in_case_of_exceptions(items)
        review = Review(
            study=study,
            study_hash=terms.study_hash,
            exchange=exchange,
            answers=answers,
            steps=steps,
            analyst=self._store.person,
            circumstances=circumstances,
            cohort=CohortAccount.of(cohort),
            items=tuple(items),
        )
        stopped = ", ".join(f"{item.name}: {item.verdict}, {item.rule}" for item in items if item.verdict != "passes")
        with self._store.transaction():
            self._store.clear(pending := f"pending/{study}")
            self._store.save(pending, "review", review)
            self._store.put(pending, "basis", f"{answers} {circumstances}".encode())
            for name, text in checker.chosen.items():
                self._store.put(pending, f"draft/{name}", text.encode())
            self._ledger.append(
                "verdict", study=study, exchange=exchange, verdict=review.verdict, review=review.hash, stopped=stopped
            )
            self._apply_advance_approval(review)
        return review

    def foresee(self, study: str, cohort: Cohort) -> list[Finding]:
        """What differencing would hold, if this cohort were frozen in place of the present one. It changes nothing."""
        memory = Memory(self._store, cohort, self.agreements.id_for(study, cohort))
        return would_hold(memory, self.agreements.terms(study).plans.values())

    def review(self, study: str) -> Review | None:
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
            if digest(content.to_bytes()) != approval.content:
                raise Refusal("The reply is not what was approved. Review and approve it again.")
            terms = self.agreements.terms(study)
            self._require_unanswered(terms, review.exchange, review.steps)
            self._remember(terms, review, approval.decision)
            self._ledger.append("released", study=study, exchange=review.exchange, content=approval.content)
            self._store.put("last release", "", self._ledger.head().hash.encode())
            self._store.clear(f"pending/{study}")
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
        if not (release := self.released(study, exchange)):
            return None
        coordinator = self.agreements.terms(study).coordinator
        if (release.sender, release.address.coordinator) == (self._identity.card.fingerprint, coordinator):
            return release
        with self._store.transaction():
            self._ledger.append("release sealed again", study=study, exchange=exchange)
            return self._seal_reply(release.address.replace(coordinator=coordinator), release.ledger, release.content)

    def exchanges_released(self, study: str) -> list[int]:
        return sorted(map(int, self._store.keys(f"release/{study}")))

    def give_notice(self, address: Address, says: Says) -> Sealed:
        """A notice holds a fixed phrase and nothing of the data, so it needs no accepted terms and no review."""
        People(self._store).require("analyst" if says == "has no data" else "reviewer")
        with self._store.transaction():
            self._store.clear(f"pending/{address.study}")
            if says != "has no data":
                self.agreements.end(address.study)
            self._ledger.append(f"site {says}", study=address.study, exchange=address.exchange)
            return self._seal(address, Notice(ledger=self._ledger.head(), says=says))

    def _seal_reply(self, address: Address, head: Head, content: Content) -> Release:
        sealed = self._seal(address, Reply(ledger=head, content=content))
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

    def _seal(self, address: Address, payload: Reply | Notice) -> Sealed:
        return seal(
            self._identity,
            [address.coordinator],
            payload.to_bytes(),
            kind="reply" if isinstance(payload, Reply) else "notice",
            **address.model_dump(exclude={"coordinator"}),
        )

    def _memory(self, study: str, cohort: Cohort) -> Memory:
        return Memory(self._store, cohort, self.agreements.cohort_id(study))

    def _remember(self, terms: Terms, review: Review, decision: Decision) -> None:
        study = terms.study
        memory = self._memory(study, self.agreements.cohort(study))
        for name, output in {item.draft: item.output for item in review.leaving(decision) if item.output}.items():
            memory.remember(parse_draft(self._store.get(f"pending/{study}", f"draft/{name}") or b"").as_sent(output))
        memory.save()
        for name, step in review.steps.items():
            self._store.put("step", f"{study}/{terms.editions[name]}/{name}", str(step).encode())

    def _require_unanswered(self, terms: Terms, exchange: int, steps: Mapping[str, int]) -> None:
        if any(done >= exchange for done in self.exchanges_released(terms.study)):
            raise Refusal(f"This site has already released exchange {exchange}. Export that release again instead.")
        for name, step in steps.items():
            if name not in terms.plans:
                raise Refusal(f"The task asks for {name!r}, which this site never accepted. Tell the coordinator.")
            if step <= int(self._store.get("step", f"{terms.study}/{terms.editions[name]}/{name}") or 0):
                raise Refusal(f"This site has already answered that step of {name}. Ask for the next task.")

    def _circumstances(self, study: str) -> str:
        return digest(
            repr((self.agreements.footing(study), self._store.get("last release"), self.history.unaccepted())).encode()
        )

    def _current_review(self, study: str) -> Review:
        if not (review := self.review(study)):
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
        content = digest(review.content(decision).to_bytes())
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


def _stopped(analysis: str, findings: list[Finding]) -> Item:
    whole = "The whole analysis"
    return Item(analysis=analysis, slot=WHOLE_ANALYSIS, purpose=whole, required=True, findings=tuple(findings))
