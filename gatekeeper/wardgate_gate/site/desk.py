"""The only way out of a site: submit, approve, release.

Invariants:
- A reply is built from the gate's own outputs, and sealed for the coordinator whom the site accepted.
- A person approved the hash of that very content, now or in advance.
- The policy, the terms, the cohort and the memory of earlier releases are as they were when it was checked.
- A study's exchange is released once, and asking again gives the stored bytes.
"""

from collections.abc import Mapping
from typing import Literal

from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.drafts.base import Draft
from wardgate_gate.errors import Refusal
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.record import Binary, Record, digest
from wardgate_gate.site.checking import Checker, Offer, parse_draft
from wardgate_gate.site.differencing import Memory
from wardgate_gate.site.reply import CohortAccount, Content, Notice, Reply
from wardgate_gate.site.review import Decision, Review
from wardgate_gate.site.terms import Agreements, Terms
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Head, Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.sealing import Sealed, seal
from wardgate_gate.trust.store import Store

FORGETFUL = Rule("restored-workspace", "held", "the site's workspace was restored from an older backup")
REPEATED_STEP = "This site has already answered that step of {}. Ask the coordinator for the next task."


class Approval(Record):
    review: str
    decision: Decision
    content: str  # its hash
    reviewer: str


class Release(Record):
    exchange: int
    answers: str
    reference: str
    bundle: Binary
    content: Content


class Desk:
    def __init__(self, store: Store, identity: Identity, ledger: Ledger) -> None:
        self._store, self._identity, self._ledger = store, identity, ledger
        self.agreements = Agreements(store, ledger)

    def submit(self, study: str, exchange: int, answers: str, offers: Mapping[str, Offer]) -> Review:
        """Check the drafts for a task, and keep the review. Submitting again replaces it, until it is released."""
        People(self._store).require("analyst")
        terms, circumstances = self.agreements.terms(study), self._circumstances(study)
        self._require_unanswered(terms, exchange, {name: offer.step for name, offer in offers.items()})
        cohort = self.agreements.cohort(study)
        checker = Checker(
            cohort,
            self.agreements.policy_for(study),
            self._memory(study, cohort),
            lambda: self._released_drafts(study),
            self._standing_findings(),
        )
        items = [item for name, offer in offers.items() for item in checker.check(name, terms.plans[name], offer)]
        review = Review(
            study=study,
            study_hash=terms.study_hash,
            exchange=exchange,
            answers=answers,
            steps={name: offer.step for name, offer in offers.items()},
            analyst=self._store.person,
            circumstances=circumstances,
            cohort=CohortAccount.of(cohort),
            items=tuple(items),
        )
        with self._store.transaction():
            self._drop_pending(study)
            self._store.save("review", f"{study}/pending", review)
            for name, text in checker.chosen.items():
                self._store.put("draft", f"{study}/pending/{name}", text.encode())
            stopped = ", ".join(
                f"{item.name}: {item.verdict}, {item.rule}" for item in items if item.verdict != "passes"
            )
            self._ledger.append(
                "verdict", study=study, exchange=exchange, verdict=review.verdict, review=review.hash, stopped=stopped
            )
            self._apply_advance_approval(review)
        return review

    def review(self, study: str) -> Review | None:
        return self._store.load(Review, "review", f"{study}/pending")

    def is_current(self, review: Review) -> bool:
        return review.circumstances == self._circumstances(review.study)

    def approval(self, study: str) -> Approval | None:
        return self._store.load(Approval, "review", f"{study}/approval")

    def approve(self, study: str, review_hash: str, decision: Decision) -> Approval:
        """`review_hash` is that of the review that the person saw."""
        People(self._store).require("reviewer")
        with self._store.transaction():
            review = self._current_review(study)
            if review.hash != review_hash:
                raise Refusal("The drafts have changed since this review was opened. Open it again before approving.")
            if self.agreements.policy_for(study).second_reviewer and review.analyst == self._store.person:
                raise Refusal("This site requires a reviewer other than the analyst. Ask another reviewer to approve.")
            return self._record_approval(review, decision, self._store.person)

    def approve_in_advance(self, study: str, *, allowed: bool = True) -> None:
        """Approve this version's later exchanges, for as long as they pass."""
        People(self._store).require("reviewer")
        with self._store.transaction():
            study_hash = self.agreements.terms(study).study_hash
            self._store.delete("advance", self._advance_key(study))
            if allowed:
                self._store.put("advance", self._advance_key(study), self._store.person.encode())
            self._ledger.append("approval in advance", study=study, study_hash=study_hash, allowed=allowed)

    def advance_reviewer(self, study: str) -> str | None:
        """Who approved in advance. It lapses with a new version, extract or policy, and when they lose the role."""
        person = (self._store.get("advance", self._advance_key(study)) or b"").decode()
        people = People(self._store)
        return person if person in people.names() and "reviewer" in people.roles(person) else None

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
            sealed = self._seal(
                terms, Reply(ledger=self._ledger.head(), content=content), review.exchange, review.answers
            )
            release = Release(
                exchange=review.exchange,
                answers=review.answers,
                reference=sealed.reference,
                bundle=sealed.data,
                content=content,
            )
            self._store.save("release", f"{study}/{review.exchange:04}", release)
            self._drop_pending(study)
            return release

    def released(self, study: str, exchange: int) -> Release | None:
        return self._store.load(Release, "release", f"{study}/{exchange:04}")

    def exchanges_released(self, study: str) -> list[int]:
        return [int(key.rpartition("/")[2]) for key in self._store.keys("release", f"{study}/")]

    def give_notice(self, terms: Terms, says: Literal["declines", "withdraws"], exchange: int, answers: str) -> Sealed:
        """A notice holds one word and nothing of the data, so it needs no accepted terms and no review."""
        with self._store.transaction():
            self._drop_pending(terms.study)
            self._ledger.append(f"site {says}", study=terms.study, exchange=exchange)
            return self._seal(terms, Notice(ledger=self._ledger.head(), says=says), exchange, answers)

    def compare_ledger(self, echoed: Head) -> None:
        """A task echoes the head that this site last sent. If it is unknown here, releases were forgotten."""
        if not self._ledger.contains(echoed) and not self._store.get("forgetful"):
            with self._store.transaction():
                self._store.put("forgetful", "", b"1")
                self._ledger.append("ledger found stale", echoed_entries=echoed.count)

    def accept_lost_history(self, reason: str) -> None:
        """Stop holding every release after a restore. Differencing cannot see the releases that were lost."""
        People(self._store).require("reviewer")
        if not reason.strip():
            raise Refusal("Going on after a restore needs a written reason, which goes into the ledger.")
        with self._store.transaction():
            self._store.delete("forgetful", "")
            self._ledger.append("lost history accepted", reason=reason)

    def _standing_findings(self) -> list[Finding]:
        return FORGETFUL.check(
            self._store.get("forgetful"),
            "This workspace was restored from an older backup, and has forgotten some releases. "
            "The gate cannot tell whether this one, compared with those, reveals a few patients.",
            "Restore a newer backup. Otherwise a reviewer must compare this with what was sent since the backup.",
        )

    def _seal(self, terms: Terms, payload: Reply | Notice, exchange: int, answers: str) -> Sealed:
        return seal(
            self._identity,
            [terms.coordinator],
            payload.to_bytes(),
            kind="reply" if isinstance(payload, Reply) else "notice",
            study=terms.study,
            study_hash=terms.study_hash,
            exchange=exchange,
            answers=answers,
        )

    def _memory(self, study: str, cohort: Cohort) -> Memory:
        return Memory(self._store, cohort, self.agreements.cohort_id(study))

    def _released_drafts(self, study: str) -> list[Draft]:
        keys = self._store.keys("draft", f"{study}/{self.agreements.cohort_id(study)}/")
        return [parse_draft(self._store.get("draft", key) or b"") for key in keys]

    def _remember(self, terms: Terms, review: Review, decision: Decision) -> None:
        study, cohort_id = terms.study, self.agreements.cohort_id(terms.study)
        memory = self._memory(study, self.agreements.cohort(study))
        for name in {item.draft for item in review.leaving(decision)}:
            text = self._store.get("draft", f"{study}/pending/{name}") or b""
            draft = parse_draft(text)
            memory.note(*draft.describes)
            if draft.constrains_later_drafts:
                self._store.put("draft", f"{study}/{cohort_id}/{name}", text)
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
                raise Refusal(REPEATED_STEP.format(name))

    def _advance_key(self, study: str) -> str:
        terms, cohort_id = self.agreements.terms(study), self.agreements.cohort_id(study)
        return f"{study}/{digest(f'{terms.study_hash} {cohort_id} {self.agreements.policy}'.encode())}"

    def _circumstances(self, study: str) -> str:
        facts = (self._advance_key(study), self._store.keys("release"), self._store.get("forgetful"))
        return digest(repr(facts).encode())

    def _current_review(self, study: str) -> Review:
        if not (review := self.review(study)):
            raise Refusal("There is nothing to review or release in this study. Run its task first.")
        if not self.is_current(review):
            raise Refusal(
                "The policy, the study or the data has changed, or another reply has left, since this one was "
                "checked. Run the task again, so that the gate checks it against those."
            )
        return review

    def _apply_advance_approval(self, review: Review) -> None:
        reviewer = self.advance_reviewer(review.study)
        own_work = reviewer == review.analyst and self.agreements.policy_for(review.study).second_reviewer
        if reviewer and review.verdict == "passes" and not own_work:
            self._record_approval(review, Decision(), reviewer, in_advance=True)

    def _record_approval(
        self, review: Review, decision: Decision, reviewer: str, *, in_advance: bool = False
    ) -> Approval:
        content = digest(review.content(decision).to_bytes())
        approval = Approval(review=review.hash, decision=decision, content=content, reviewer=reviewer)
        self._store.save("review", f"{review.study}/approval", approval)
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

    def _drop_pending(self, study: str) -> None:
        for kind, prefix in (("review", f"{study}/"), ("draft", f"{study}/pending/")):
            for key in self._store.keys(kind, prefix):
                self._store.delete(kind, key)
