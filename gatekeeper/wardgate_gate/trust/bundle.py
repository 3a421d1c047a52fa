"""Reading a bundle. Only sealing.py writes one.

    magic | slot count | slots | Cobblestone(signature | header | newline | zlib(payload) | zeros) | SHA-256

What `open_bundle` returns was signed by a pinned key, for one of our identities, with exactly this header.
Whether its study and exchange are the expected ones is for the caller to check.
"""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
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
    key = _file_key(_split(data)[1], identities)
    header = _decrypted(data, key)[0]
    cards = pinned(header.sender) if callable(pinned) else pinned
    sender = next((card for card in cards if card.fingerprint == header.sender), None)
    if sender is None:
        raise Refusal(
            "This bundle is signed with a key that is not pinned here. Ask its sender for their card, "
            "compare the fingerprint by phone, pin the card, and try again."
        )
    payload, reference = _verified(data, key, sender.signing_key)
    # Any recipient could encrypt the signed bytes again for someone else.
    if not any(identity.card.fingerprint in header.recipients for identity in identities):
        raise NotForUs(
            f"This bundle was passed on: {sender.name} addressed it to someone else. Ask them for one addressed to you."
        )
    return Opened(header, sender, payload, reference)


# These three depend on their arguments alone, and every site of a rehearsal opens the same bundle in turn.
@lru_cache(maxsize=1)
def _decrypted(data: bytes, key: bytes) -> tuple[Header, bytes, int]:
    """The header, not yet verified; the whole plaintext; and where the payload starts in it."""
    preamble, _, body = _split(data)
    try:
        plain = decrypt(key, hashlib.sha256(preamble).digest(), body)
    except InvalidTag:
        raise damaged("bundle") from None
    start = plain.find(b"\n", SIGNATURE_BYTES, SIGNATURE_BYTES + MAX_HEADER_BYTES) + 1
    if not start:
        raise damaged("bundle")
    return read_record(Header, plain[SIGNATURE_BYTES:start], "bundle"), plain, start


@lru_cache(maxsize=1)
def _verified(data: bytes, key: bytes, signing_key: bytes) -> tuple[bytes, str]:
    """The payload and the bundle's reference."""
    _, plain, start = _decrypted(data, key)
    payload = _inflate(memoryview(plain)[start:])
    signed = plain[SIGNATURE_BYTES:start] + payload
    check_signature(signing_key, plain[:SIGNATURE_BYTES], BUNDLE_TYPE, signed, forged("bundle"))
    return payload, digest(signed)


@lru_cache(maxsize=1)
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


def slot_order(fingerprint: str, slots: int) -> Iterator[int]:
    """Slots name nobody. So that a reader need not try them all, its own is the first here that was still free."""
    first, step = (int(group, 16) for group in fingerprint.split("-")[:2])
    size = 1 << (slots - 1).bit_length()  # an odd step visits each index under a power of two once
    return (index for turn in range(size) if (index := (first + turn * (step | 1)) % size) < slots)


def _file_key(slots: list[memoryview], identities: Sequence[Identity]) -> bytes:
    for identity in identities:
        for index in slot_order(identity.card.fingerprint, len(slots)):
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
