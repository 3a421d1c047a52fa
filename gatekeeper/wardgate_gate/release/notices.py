"""A site's word that it declines, withdraws or has no data.

A notice holds a fixed phrase and nothing of the data, so it needs no accepted terms and no review.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from wardgate_gate.release.lost_history import LostHistory
from wardgate_gate.release.repeats import Repeats
from wardgate_gate.release.reply import Address, Notice, Says
from wardgate_gate.release.terms import Agreements
from wardgate_gate.totals.members import abstain
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.sealing import Sealed, seal
from wardgate_gate.trust.store import Store


@dataclass(frozen=True)
class Notices:
    store: Store
    ledger: Ledger
    identities: Sequence[Identity]  # the present one, and then those that it replaced
    agreements: Agreements

    def give(self, address: Address, says: Says, roster_key: str = "") -> Sealed:
        """`roster_key` is this site's fingerprint on the study's roster."""
        People(self.store).require("analyst" if says == "has no data" else "reviewer")
        with self.store.transaction():
            self.store.clear(f"pending/{address.study}")
            if says != "has no data":
                self.agreements.end(address.study)
            self.ledger.append(f"site {says}", study=address.study, exchange=address.exchange)
            abstention = self._abstain(address.study, roster_key)
            payload = Notice(ledger=self.ledger.head(), says=says, abstention=abstention).to_bytes()
            return seal(self.identities[0], [address.coordinator], payload, kind="notice", **address.label)

    def _abstain(self, study: str, fingerprint: str) -> bytes:
        """It lets the others go on exactly. The commitment then changes, so that this site cannot go back on it."""
        stored = self.store.get("abstention", study)
        if stored:
            return stored
        repeats = Repeats(self.store)
        history = repeats.history(study)
        signers = [identity for identity in self.identities if identity.card.fingerprint == fingerprint]
        if history.has_masked or not (history.last and signers and LostHistory(self.store, self.ledger).is_whole()):
            return b""
        signature = abstain(signers[0], study, repeats.commitment(self.agreements.secret, study, history.last.cohort))
        repeats.update(study, abstentions=history.abstentions + 1)
        self.store.put("abstention", study, signature)
        self.ledger.append("abstained from totals", study=study)
        return signature
