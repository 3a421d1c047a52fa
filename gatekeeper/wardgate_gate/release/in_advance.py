"""A reviewer's standing approval of a study's later exchanges, for as long as they pass."""

from wardgate_gate.release.terms import Agreements
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store


class ApprovalInAdvance:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger, self._agreements = store, ledger, Agreements(store, ledger)

    def set(self, study: str, *, allowed: bool = True) -> None:
        People(self._store).require("reviewer")
        with self._store.transaction():
            study_hash = self._agreements.terms(study).study_hash
            self.end(study)
            if allowed:
                self._store.put("advance", study, f"{self._agreements.basis(study)} {self._store.person}".encode())
            self._ledger.append("approval in advance", study=study, study_hash=study_hash, allowed=allowed)

    def end(self, study: str) -> None:
        self._store.delete("advance", study)

    def reviewer(self, study: str) -> str | None:
        """Who gave it. It lapses with a new version, extract or policy, and when they lose the role."""
        basis, _, person = (self._store.get("advance", study) or b"").decode().partition(" ")
        if not person or basis != self._agreements.basis(study):
            return None
        people = People(self._store)
        return person if person in people.names() and "reviewer" in people.roles(person) else None
