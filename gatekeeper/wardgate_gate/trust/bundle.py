"""Reading a bundle. Only sealing.py writes one.

    magic | slot count | slots | Cobblestone(signature | header | newline | zlib(payload) | zeros) | SHA-256

What `open_bundle` returns was signed by a pinned key, for one of our identities, with exactly this header.
Whether its study and exchange are the expected ones is for the caller to check.
"""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Annotated, Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from pydantic import Field

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record, digest
from wardgate_gate.trust.cipher import decrypt
from wardgate_gate.trust.dsse import (
    MIB,
    SIGNATURE_BYTES,
    check_signature,
    check_size,
    damaged,
    forged,
    newer,
    read_record,
)
from wardgate_gate.trust.identity import Card, Identity, grouped

BUNDLE_SUFFIX = ".wgbundle"
BUNDLE_TYPE = "application/vnd.wardgate.bundle"
MAGIC = b"wardgate-bundle/1\n"
SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
KEY_BYTES = 32
SLOT_BYTES = 1168
CHECKSUM_BYTES = 32

MAX_RECIPIENTS = 1024
MAX_HEADER_BYTES = 64 * 1024
MAX_PAYLOAD_BYTES = 256 * MIB
MAX_BUNDLE_BYTES = 300 * MIB

Kind = Literal["invitation", "task", "reply", "notice", "results"]
_Label = Annotated[str, Field(max_length=200)]


class NotForUs(Refusal):
    """An intact bundle that is addressed to others."""


class Header(Record):
    """Signed along with the payload. `sender` and `recipients` are fingerprints; `answers` is a task's reference."""

    version: Literal[1] = 1
    kind: Kind
    study: _Label
    study_hash: _Label
    exchange: Annotated[int, Field(ge=0, lt=2**31)]
    sender: _Label
    recipients: Annotated[tuple[_Label, ...], Field(min_length=1, max_length=MAX_RECIPIENTS)]
    answers: _Label = ""
    app: _Label = ""  # the version of Wardgate that sealed it


@dataclass(frozen=True)
class Opened:
    header: Header
    sender: Card
    payload: bytes = field(repr=False)
    reference: str


@cache
def app_version() -> str:
    return metadata.version("wardgate")


def short_code(reference: str) -> str:
    """Names a bundle on the phone. It is too short to prove anything; the signature does that."""
    return grouped(reference[:8])


def open_bundle(
    data: bytes, identities: Sequence[Identity], pinned: Iterable[Card] | Callable[[str], Iterable[Card]]
) -> Opened:
    """`pinned` may be a look-up by fingerprint, which spares reading a long list of cards."""
    preamble, slots, body = _split(data)
    key = _file_key(slots, identities)
    try:
        plain = decrypt(key, hashlib.sha256(preamble).digest(), body)
    except InvalidTag:
        raise damaged("bundle") from None

    end = plain.find(b"\n", SIGNATURE_BYTES, SIGNATURE_BYTES + MAX_HEADER_BYTES)
    if end < 0:
        raise damaged("bundle")
    header_line = plain[SIGNATURE_BYTES : end + 1]
    header = read_record(Header, header_line, "bundle")
    cards = pinned(header.sender) if callable(pinned) else pinned
    sender = next((card for card in cards if card.fingerprint == header.sender), None)
    if sender is None:
        raise Refusal(
            "This bundle is signed with a key that is not pinned here. Ask its sender for their card, "
            "compare the fingerprint by phone, pin the card, and try again."
        )
    payload = _inflate(memoryview(plain)[end + 1 :])
    signed = header_line + payload
    check_signature(sender.signing_key, plain[:SIGNATURE_BYTES], BUNDLE_TYPE, signed, forged("bundle"))
    # Any recipient could encrypt the signed bytes again for someone else.
    if not any(identity.card.fingerprint in header.recipients for identity in identities):
        raise NotForUs(
            f"This bundle was passed on: {sender.name} addressed it to someone else. Ask them for one addressed to you."
        )
    return Opened(header, sender, payload, digest(signed))


def _split(data: bytes) -> tuple[memoryview, list[memoryview], memoryview]:
    """The preamble (all that precedes the body), its slots, and the body."""
    if not data.startswith(MAGIC):
        if re.match(rb"wardgate-bundle/([2-9]|[1-9]\d{1,5})\n", data):
            raise newer("bundle")
        if data.startswith(b"wardgate-bundle/"):
            raise damaged("bundle")
        raise Refusal(f"This file is not a Wardgate bundle. Choose the file whose name ends in {BUNDLE_SUFFIX}.")
    check_size(len(data), MAX_BUNDLE_BYTES, "bundle")
    content = memoryview(data)[:-CHECKSUM_BYTES]
    first = len(MAGIC) + 2
    count = int.from_bytes(content[len(MAGIC) : first])
    end = first + count * SLOT_BYTES
    # The checksum secures nothing. Without it a damaged slot would look like another site's.
    intact = hashlib.sha256(content).digest() == data[-CHECKSUM_BYTES:]
    if not (intact and 1 <= count <= MAX_RECIPIENTS and end < len(content)):
        raise damaged("bundle")
    return content[:end], [content[at : at + SLOT_BYTES] for at in range(first, end, SLOT_BYTES)], content[end:]


def _file_key(slots: list[memoryview], identities: Sequence[Identity]) -> bytes:
    for identity in identities:
        # Slots name nobody, but are in fingerprint order: starting where ours should be takes about √n tries.
        expected = int(identity.card.fingerprint[:4], 16) * len(slots) >> 16
        for index in sorted(range(len(slots)), key=lambda index: abs(index - expected)):
            try:
                return SUITE.decrypt(slots[index], identity.decryption_key, MAGIC)
            except InvalidTag:
                continue
    raise NotForUs(
        "This bundle is addressed to someone else, so it cannot be opened here. "
        "If it was meant for you, ask its sender to check that they have your current card."
    )


def _inflate(packed: memoryview) -> bytes:
    stream = zlib.decompressobj()
    try:
        payload = stream.decompress(packed, MAX_PAYLOAD_BYTES + 1)
    except zlib.error:
        raise damaged("bundle") from None
    check_size(len(payload), MAX_PAYLOAD_BYTES, "bundle's content")
    if not stream.eof or stream.unused_data != bytes(len(stream.unused_data)):
        raise damaged("bundle")
    return payload
