"""Ed25519 signatures over exact bytes and their type (DSSE), and the JSON envelope that carries them."""

from typing import Annotated

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import BaseModel, Field

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Binary, Record, RecordT

MIB = 1 << 20
SIGNATURE_BYTES = 64


def to_be_signed(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding: a signature made for one purpose is void for any other."""
    purpose = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(purpose), purpose, len(payload), payload)


def check_signature(key: bytes, signature: bytes, payload_type: str, payload: bytes, otherwise: Refusal) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, to_be_signed(payload_type, payload))
    except InvalidSignature:
        raise otherwise from None


class Signature(Record):
    keyid: Annotated[str, Field(max_length=100)]
    sig: Binary


class Envelope(Record):
    payloadType: str
    payload: Binary
    signatures: tuple[Signature]

    def check(self, key: bytes, what: str) -> None:
        check_signature(key, self.signatures[0].sig, self.payloadType, self.payload, forged(what))


def read_envelope(data: bytes, payload_type: str, what: str, limit: int) -> Envelope:
    """Parse an envelope. Its signature is still to be checked."""
    check_size(len(data), limit, what)
    wrong = Refusal(f"This is not a Wardgate {what}, or it is damaged. Check the file, or ask for a fresh copy.")
    # Base64 has none of these marks, so a file with many would only cost memory to parse.
    if data.count(b",") + data.count(b"[") + data.count(b"{") > 100:
        raise wrong
    try:
        envelope = Envelope.from_bytes(data)
    except ValueError:
        raise wrong from None
    if envelope.payloadType != payload_type:
        raise Refusal(
            f"This signed file is not a {what} that this version of Wardgate reads. "
            "Check that it is the right file. If it is, update Wardgate."
        )
    return envelope


class _Versioned(BaseModel):
    version: int = 1


def read_record(cls: type[RecordT], data: bytes, what: str) -> RecordT:
    """Parse a record of format version 1, telling a newer one from a damaged one."""
    try:
        return cls.from_bytes(data)
    except ValueError:
        pass
    try:
        version = _Versioned.model_validate_json(data, strict=True).version
    except ValueError:
        raise damaged(what) from None
    raise newer(what) if version > 1 else damaged(what)


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise Refusal(
            f"This {what} is too large: the limit is {limit // MIB} MB. "
            "Check that it is the right file. If it is, the study must ask for less."
        )


def damaged(what: str) -> Refusal:
    return Refusal(f"This {what} is damaged or incomplete. Copy it again, or ask its sender for a fresh copy.")


def newer(what: str) -> Refusal:
    return Refusal(f"This {what} was made by a newer version of Wardgate. Update Wardgate, then try again.")


def forged(what: str) -> Refusal:
    return Refusal(
        f"The signature on this {what} does not match: it was forged, or altered after it was signed. "
        "Do not use it, and phone its supposed sender."
    )
