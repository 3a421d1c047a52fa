"""The ledger's entries and how a chain of them is verified. It needs no workspace, so an auditor can run it."""

import base64
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record, digest
from wardgate_gate.trust.dsse import MIB, check_signature, check_size, read_record
from wardgate_gate.trust.identity import Card, Identity

LINE_TYPE = "application/vnd.wardgate.ledger+json"
MAX_LINE_BYTES = MIB
MAX_EXPORT_BYTES = 1024 * MIB
# A line is JSON in one fixed layout, so that the signed bytes can be cut out of it exactly.
_LINE = re.compile(rb'\{"(entry|head)":(\{.*\}),"signature":"([A-Za-z0-9+/]{85}[AQgw]==)"\}')


class Head(Record):
    """How long a ledger is, and the hash of its last entry."""

    count: Annotated[int, Field(ge=0, lt=2**53)] = 0
    hash: Annotated[str, Field(max_length=64)] = ""


class Entry(Record):
    version: Literal[1] = 1
    number: int
    time: datetime
    person: str
    event: str
    study: str
    details: dict[str, str | int | bool]
    previous: str
    first_card: Card | None = None
    """On the first entry: the key that the ledger starts with."""
    next_card: Card | None = None
    """On a change of key: the key that signs from the next entry on."""


class Closing(Head):
    """An export's last line. Without it, entries could be cut off the end."""

    version: Literal[1] = 1
    time: datetime
    card: Card


def signed_line(identity: Identity, record: Entry | Closing) -> bytes:
    body = record.to_bytes()
    signature = base64.b64encode(identity.signature(LINE_TYPE, body))
    line = b'{"%b":%b,"signature":"%b"}' % (b"entry" if isinstance(record, Entry) else b"head", body, signature)
    check_size(len(line), MAX_LINE_BYTES, "ledger entry")
    return line


def _split(line: bytes, label: bytes) -> tuple[bytes, bytes] | None:
    match = _LINE.fullmatch(line) if len(line) <= MAX_LINE_BYTES else None
    return (match[2], base64.b64decode(match[3])) if match and match[1] == label else None


def read_entry(line: bytes, number: int) -> tuple[Entry, bytes, bytes]:
    """The entry on line `number`, its signed bytes, and its signature, which is still to be checked."""
    parts = _split(line, b"entry")
    if parts:
        with suppress(ValueError):
            return Entry.from_bytes(parts[0]), *parts
    raise broken(number, "was edited")


def broken(number: int, how: str) -> Refusal:
    return Refusal(
        f"Entry {number} of the ledger {how}. Keep this copy as it is, tell your privacy officer, "
        "and compare it with a backup or an earlier export."
    )


def verify_chain(lines: Iterable[bytes], end: Head) -> list[Card]:
    """Check that `lines` are exactly the ledger that ends at `end`. Returns its keys, oldest first."""
    cards: list[Card] = []
    count, previous = 0, ""
    rest = iter(lines)
    for count, line in enumerate(rest, start=1):
        edited = broken(count, "was edited")
        entry, body, signature = read_entry(line, count)
        if count == 1 and entry.first_card:
            cards.append(entry.first_card)
        if entry.number != count:
            raise _misplaced(count, entry, rest)
        if not cards:
            raise edited
        check_signature(cards[-1].signing_key, signature, LINE_TYPE, body, edited)
        if entry.previous != previous:
            raise broken(count, "does not follow from the entry before it: one of the two was replaced")
        if entry.next_card:
            cards.append(entry.next_card)
        previous = digest(body)
    if count < end.count:
        raise broken(count + 1, "was removed" + (", with all that followed" if end.count > count + 1 else ""))
    if count > end.count:
        raise broken(end.count + 1, "lies beyond the ledger's recorded end")
    if previous != end.hash:
        raise broken(count, "was replaced")
    return cards


def _misplaced(number: int, found: Entry, rest: Iterator[bytes]) -> Refusal:
    for line in rest:
        with suppress(Refusal):
            if read_entry(line, number)[0].number == number:
                return broken(number, f"is out of order: entry {found.number} stands in its place")
    return broken(number, f"was removed or renumbered: entry {found.number} stands in its place")


def verify_export(data: bytes, card: Card | None = None) -> tuple[Card, Head]:
    """Verify an exported ledger, and return its current card and head.

    `card` may be any key that the ledger has had. Without it, compare the returned card's fingerprint with the site's.
    """
    check_size(len(data), MAX_EXPORT_BYTES, "ledger export")
    entries, _, last = data.rstrip().rpartition(b"\n")
    parts = _split(last, b"head")
    if parts is None:
        raise Refusal(
            "This is not a whole ledger export: its closing line is missing or damaged, "
            "so entries may have been removed from the end. Ask the site to export it again."
        )
    body, signature = parts
    closing = read_record(Closing, body, "ledger export")
    edited = Refusal("The closing line of this ledger export was edited. Ask the site to export it again.")
    check_signature(closing.card.signing_key, signature, LINE_TYPE, body, edited)
    head = Head(count=closing.count, hash=closing.hash)
    cards = verify_chain((line.rstrip() for line in io.BytesIO(entries)), head) or [closing.card]
    if cards[-1] != closing.card:
        raise edited
    if card is not None and card not in cards:
        raise Refusal(f"This ledger was not signed by {card.name}. Check that you have the right export and card.")
    return closing.card, head
