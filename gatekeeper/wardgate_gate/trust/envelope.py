"""Signed files that are not encrypted. Verifying is the only way to get at the payload."""

from collections.abc import Iterable

from wardgate_gate.errors import Refusal
from wardgate_gate.trust.dsse import MIB, check_size, damaged, read_envelope, read_record
from wardgate_gate.trust.identity import MAX_CARD_BYTES, Card, Identity

MAX_ENVELOPE_BYTES = 256 * MIB


class UnknownSender(Refusal):
    """Signed by a key that is not pinned."""


def pinned_card(fingerprint: str, cards: Iterable[Card], what: str) -> Card:
    for card in cards:
        if card.fingerprint == fingerprint:
            return card
    raise UnknownSender(
        f"This {what} is signed with a key that is not pinned here. Ask its sender for their card, "
        "compare the fingerprint by phone, pin the card, and try again."
    )


def sign(identity: Identity, payload_type: str, payload: bytes) -> bytes:
    data = identity.envelope(payload_type, payload)
    check_size(len(data), MAX_ENVELOPE_BYTES, "file")
    return data


def verify(data: bytes, payload_type: str, cards: Iterable[Card]) -> tuple[Card, bytes]:
    """Which of `cards` signed, and what."""
    envelope = read_envelope(data, payload_type, "file", MAX_ENVELOPE_BYTES)
    card = pinned_card(envelope.signatures[0].keyid, cards, "file")
    envelope.check(card.signing_key, "file")
    return card, envelope.payload


def sign_alone(identity: Identity, payload_type: str, payload: bytes) -> bytes:
    """Sign with the signer's card inside the signed bytes, for a file that is passed on by itself."""
    return sign(identity, payload_type, identity.card.to_bytes() + b"\n" + payload)


def verify_alone(data: bytes, payload_type: str, what: str) -> tuple[Card, bytes]:
    """The enclosed card and what it signed. Anyone can make a card: show its fingerprint, or look for its pin."""
    envelope = read_envelope(data, payload_type, what, MAX_ENVELOPE_BYTES)
    end = envelope.payload.find(b"\n", 0, MAX_CARD_BYTES)
    if end < 0:
        raise damaged(what)
    card = read_record(Card, envelope.payload[:end], what)
    envelope.check(card.signing_key, what)
    return card, envelope.payload[end + 1 :]
