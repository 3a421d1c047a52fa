"""A workspace that was restored from an old backup has forgotten releases, so its count of repeats may be too low."""

from wardgate_gate.errors import Refusal
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.trust.ledger import Head, Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store

RESTORED = Rule(
    "restored-workspace",
    "held",
    "the site's workspace was restored from an older backup",
    "The workspace was restored or copied back, and may have forgotten releases",
)
_IN_DOUBT = "in doubt"


class LostHistory:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger

    def compare(self, echoed: Head) -> None:
        """A task echoes the head that this site last sent. If it is unknown here, releases were forgotten."""
        with self._store.transaction():
            known = any(self._store.get(kind, echoed.hash) for kind in ("lost head", "accepted head"))
            if not known and not self._ledger.contains(echoed):
                self._store.put("lost head", echoed.hash, b"1")
                self._ledger.append("ledger found stale", echoed_entries=echoed.count)

    def note_restore(self, made: str) -> None:
        """No task echoes a reply that is still on its way, so any restore is in doubt until a reviewer has looked."""
        with self._store.transaction():
            self._store.put("lost head", _IN_DOUBT, b"1")
            self._ledger.append("restored from a backup", made=made)

    def unaccepted(self) -> list[str]:
        return self._store.keys("lost head")

    def is_whole(self) -> bool:
        """Whether this workspace has never been in doubt of what it released."""
        return not (self.unaccepted() or self._store.keys("accepted head"))

    def accept(self, reason: str) -> None:
        """Stop holding every release. The releases that were lost still do not count as repeats."""
        People(self._store).require("reviewer")
        if not reason.strip():
            raise Refusal("Going on after a restore needs a written reason, which goes into the ledger.")
        with self._store.transaction():
            lost = self.unaccepted()
            if not lost:
                raise Refusal("This workspace is not known to have lost any history, so there is nothing to accept.")
            for head in lost:
                self._store.delete("lost head", head)
                self._store.put("accepted head", head, b"1")
            self._ledger.append("lost history accepted", reason=reason)

    def findings(self) -> list[Finding]:
        lost = self.unaccepted()
        doubt = "a backup, and may have" if lost == [_IN_DOUBT] else "an older backup, and has"
        return RESTORED.check(
            lost,
            f"This workspace was restored from {doubt} forgotten some releases. "
            "A new one could then have less noise than a repeat needs, or be exact a second time.",
            "Restore a newer backup if there is one. Otherwise a reviewer must compare it with all that was sent "
            "since the backup, and accept the lost history.",
        )
