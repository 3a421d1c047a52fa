"""Signed files that are not encrypted. Verifying is the only way to get at the payload."""

from wardgate_gate.trust.dsse import MIB, check_size, damaged, read_envelope, read_record
from wardgate_gate.trust.identity import MAX_CARD_BYTES, Card, Identity

MAX_ENVELOPE_BYTES = 256 * MIB


def sign_alone(identity: Identity, payload_type: str, payload: bytes) -> bytes:
    """Sign with the signer's card inside the signed bytes, for a file that is passed on by itself."""
    data = identity.envelope(payload_type, identity.card.to_bytes() + b"\n" + payload)
    check_size(len(data), MAX_ENVELOPE_BYTES, "file")
    return data


def verify_alone(data: bytes, payload_type: str, what: str) -> tuple[Card, bytes]:
    """The enclosed card and what it signed. Anyone can make a card: show its fingerprint, or look for its pin."""
    envelope = read_envelope(data, payload_type, what, MAX_ENVELOPE_BYTES)
    end = envelope.payload.find(b"\n", 0, MAX_CARD_BYTES)
    if end < 0:
        raise damaged(what)
    card = read_record(Card, envelope.payload[:end], what)
    envelope.check(card.signing_key, what)
    return card, envelope.payload[end + 1 :]
