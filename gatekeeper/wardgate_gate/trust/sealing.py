"""The only code that writes a bundle: sign, compress, pad, encrypt."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from wardgate_gate.errors import Refusal
from wardgate_gate.record import digest
from wardgate_gate.trust.bundle import (
    BUNDLE_TYPE,
    KEY_BYTES,
    MAGIC,
    MAX_PAYLOAD_BYTES,
    MAX_RECIPIENTS,
    SUITE,
    Header,
    Kind,
    app_version,
    slot_order,
)
from wardgate_gate.trust.cipher import encrypt
from wardgate_gate.trust.dsse import MIB, check_size
from wardgate_gate.trust.identity import Card, Identity

_SMALLEST_BODY = 16 * 1024


@dataclass(frozen=True)
class Sealed:
    data: bytes = field(repr=False)
    reference: str


def seal(
    identity: Identity,
    recipients: Sequence[Card],
    payload: bytes,
    *,
    kind: Kind,
    study: str,
    study_hash: str,
    exchange: int,
    answers: str = "",
) -> Sealed:
    """A bundle that only `recipients` can open: the sender cannot, unless it is one of them."""
    cards = {card.fingerprint: card for card in recipients}
    if not 1 <= len(cards) <= MAX_RECIPIENTS:
        raise Refusal(f"A bundle needs 1 to {MAX_RECIPIENTS} recipients, not {len(cards)}. Change the roster.")
    check_size(len(payload), MAX_PAYLOAD_BYTES, "bundle's content")
    header = Header(
        kind=kind,
        study=study,
        study_hash=study_hash,
        exchange=exchange,
        sender=identity.card.fingerprint,
        recipients=tuple(cards),
        answers=answers,
        app=app_version(),
    )
    header_line = header.to_bytes() + b"\n"
    signed = header_line + payload
    plain = identity.signature(BUNDLE_TYPE, signed) + header_line + _deflate(payload, kind)

    key = os.urandom(KEY_BYTES)
    slots = _slots(key, cards)
    preamble = MAGIC + len(slots).to_bytes(2) + b"".join(slots)
    content = preamble + encrypt(key, hashlib.sha256(preamble).digest(), plain.ljust(_padded(len(plain)), b"\0"))
    return Sealed(content + hashlib.sha256(content).digest(), digest(signed))


def _deflate(payload: bytes, kind: Kind) -> bytes:
    """A reply is mostly masked numbers, so the search for repeated text, four fifths of the time, finds little."""
    is_quick = kind == "reply" and len(payload) <= MIB
    stream = zlib.compressobj(3, strategy=zlib.Z_HUFFMAN_ONLY if is_quick else zlib.Z_DEFAULT_STRATEGY)
    return stream.compress(payload) + stream.flush()


def _slots(key: bytes, cards: dict[str, Card]) -> list[bytes]:
    """The file key for each recipient, among decoys that blur how many there are."""
    slots = [b""] * _power_of_two(len(cards))
    for fingerprint, card in cards.items():
        free = next(index for index in slot_order(fingerprint, len(slots)) if not slots[index])
        slots[free] = SUITE.encrypt(key, card.encryption_key(), MAGIC)
    if all(slots):
        return slots
    decoy = Identity.generate("decoy").card.encryption_key()
    return [slot or SUITE.encrypt(os.urandom(KEY_BYTES), decoy, MAGIC) for slot in slots]


def _padded(size: int) -> int:
    """A power of two up to 1 MiB. Above it, eight sizes for each doubling, to spare mail gateways."""
    ceiling = _power_of_two(max(size, _SMALLEST_BODY))
    step = ceiling if ceiling <= MIB else ceiling // 16
    return size + -size % step


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
