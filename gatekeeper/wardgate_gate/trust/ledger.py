"""A workspace's ledger: append-only, hash-chained and signed. It must never be given a patient value.

The ledger alone cannot tell that the whole workspace was put back to an older copy. `contains` can, given a head
that another party remembers.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record, digest
from wardgate_gate.trust.chain import Closing, Entry, broken, read_entry, signed_line, verify_chain
from wardgate_gate.trust.chain import Head as Head
from wardgate_gate.trust.chain import verify_export as verify_export
from wardgate_gate.trust.database import Damaged
from wardgate_gate.trust.identity import Card, Identity
from wardgate_gate.trust.store import Store

ENTRY = "trust/ledger"
TIP = "trust/ledger-tip"


class _Tip(Record):
    head: Head
    signer: str
    """The fingerprint of the key that signs the next entry."""


class Ledger:
    def __init__(self, store: Store, identity: Identity) -> None:
        self._store = store
        self._first = identity.card.fingerprint
        # The stored tip says which one signs, so a change of key that is rolled back leaves no trace here.
        self._identities = {self._first: identity}

    def append(self, event: str, *, study: str = "", **details: str | int | bool) -> Entry:
        """Joins the caller's transaction, so that a step and its entry are stored together or not at all."""
        return self._append(event, study, details)

    def change_key(self, new_identity: Identity) -> Entry:
        """The old key signs over to the new one. Store the new identity in the same transaction."""
        card = new_identity.card
        entry = self._append("key replaced", "", {"fingerprint": card.fingerprint}, next_card=card)
        self._identities[card.fingerprint] = new_identity
        return entry

    def head(self) -> Head:
        return self._tip().head

    def contains(self, head: Head) -> bool:
        """Whether this ledger is, or grew from, the one that had this head."""
        if head.count == 0:
            return head == Head()
        if head.count > self.head().count:
            return False
        return digest(read_entry(self._line(head.count), head.count)[1]) == head.hash

    def entries(self, study: str | None = None, *, last: int | None = None) -> list[Entry]:
        """Oldest first: all of them or one study's, and of those only the `last` few if given."""
        found: list[Entry] = []
        for number in range(self.head().count, 0, -1):
            if len(found) == last:
                break
            entry = read_entry(self._line(number), number)[0]
            if study is None or entry.study == study:
                found.append(entry)
        return found[::-1]

    def verify(self) -> Head:
        tip = self._tip()
        identity = self._signer(tip)
        cards = verify_chain(self._lines(tip.head), tip.head)
        if cards and cards[-1] != identity.card:
            raise broken(tip.head.count, "is signed with a key that is not this workspace's")
        return tip.head

    def export(self) -> bytes:
        """JSON lines for `verify_export`. The closing line vouches for the rest, so they are verified first."""
        with self._store.database.snapshot():
            head = self.verify()
            identity = self._signer(self._tip())
        closing = Closing(count=head.count, hash=head.hash, time=now(), card=identity.card)
        return b"\n".join([*self._lines(head), signed_line(identity, closing), b""])

    def _append(self, event: str, study: str, details: dict[str, str | int], next_card: Card | None = None) -> Entry:
        with self._store.transaction():
            tip = self._tip()
            identity = self._signer(tip)
            entry = Entry(
                number=tip.head.count + 1,
                time=now(),
                person=self._store.person,
                event=event,
                study=study,
                details=details,
                previous=tip.head.hash,
                first_card=None if tip.head.count else identity.card,
                next_card=next_card,
            )
            self._store.put(ENTRY, str(entry.number), signed_line(identity, entry))
            head = Head(count=entry.number, hash=digest(entry.to_bytes()))
            self._store.save(TIP, "", _Tip(head=head, signer=(next_card or identity.card).fingerprint))
        return entry

    def _tip(self) -> _Tip:
        with self._store.database.snapshot():
            tip = self._store.load(_Tip, TIP) or _Tip(head=Head(), signer=self._first)
            # Otherwise a tip that was deleted or put back would let the next entry overwrite history.
            if self._store.get(ENTRY, str(tip.head.count + 1)) is not None:
                raise broken(tip.head.count + 1, "lies beyond the ledger's recorded end")
        return tip

    def _signer(self, tip: _Tip) -> Identity:
        if tip.signer not in self._identities:
            raise Refusal("This workspace's key has been replaced since it was opened. Close it and open it again.")
        return self._identities[tip.signer]

    def _lines(self, head: Head) -> Iterator[bytes]:
        return map(self._line, range(1, head.count + 1))

    def _line(self, number: int) -> bytes:
        try:
            line = self._store.get(ENTRY, str(number))
        except Damaged:
            raise broken(number, "was edited, or moved from another place") from None
        if line is None:
            raise broken(number, "was removed")
        return line


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
