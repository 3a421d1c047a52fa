"""An identity holds a workspace's private keys. Its card holds the public ones, and is what others pin."""

import hashlib
import os
import re
from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self

from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM768PrivateKey, MLKEM768PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from pydantic import AfterValidator, model_validator

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Binary, Record
from wardgate_gate.trust.dsse import MIB, Envelope, Signature, read_envelope, read_record, to_be_signed

CARD_SUFFIX = ".wgcard"
CARD_TYPE = "application/vnd.wardgate.card+json"
MAX_CARD_BYTES = MIB
_SEED_BYTES = 128  # Ed25519 (32), ML-KEM (64), X25519 (32)


def _printable(name: str) -> str:
    # isprintable() is false for control, direction-changing and zero-width characters.
    if not (len(name) <= 100 and name.strip() and name.isprintable()):
        raise ValueError("a name must have 1 to 100 printable characters, on one line")
    return name


Name = Annotated[str, AfterValidator(_printable)]


def check_name(name: str) -> None:
    try:
        _printable(name)
    except ValueError as error:
        raise Refusal(f"That name cannot be used: {error}. Type it again, without pasting.") from None


def grouped(code: str) -> str:
    """Groups of four, to read by phone."""
    return "-".join(code[start : start + 4] for start in range(0, len(code), 4)).upper()


def ungrouped(typed: str) -> str:
    """A code as someone typed it, without spaces or dashes."""
    return re.sub(r"[\s\-\u2010-\u2015\u2212]", "", typed).upper()


@lru_cache(maxsize=2048)  # A roster is parsed many times.
def _encryption_key(mlkem_key: bytes, x25519_key: bytes) -> hpke.MLKEM768X25519PublicKey:
    point = X25519PublicKey.from_public_bytes(x25519_key)
    X25519PrivateKey.generate().exchange(point)  # Raises for a point that nothing can be encrypted to.
    return hpke.MLKEM768X25519PublicKey(MLKEM768PublicKey.from_public_bytes(mlkem_key), point)


class Card(Record):
    version: Literal[1] = 1
    name: Name
    signing_key: Binary
    mlkem_key: Binary
    x25519_key: Binary

    @model_validator(mode="after")
    def _usable_keys(self) -> Self:
        if len(self.signing_key) != 32:
            raise ValueError("an Ed25519 public key has 32 bytes")
        self.encryption_key()
        return self

    def encryption_key(self) -> hpke.MLKEM768X25519PublicKey:
        return _encryption_key(self.mlkem_key, self.x25519_key)

    @cached_property
    def fingerprint(self) -> str:
        """160 bits that cover the whole card, as ten groups of four."""
        keys = self.signing_key + self.mlkem_key + self.x25519_key
        whole = b"wardgate-card/%d\n%b%b" % (self.version, keys, self.name.encode())
        return hashlib.sha256(whole).digest()[:20].hex("-", 2).upper()

    def matches(self, typed: str) -> bool:
        """Whether `typed` is the whole fingerprint, whatever its case, spaces and dashes."""
        return ungrouped(typed) == ungrouped(self.fingerprint)


class _Secret(Record):
    version: Literal[1] = 1
    name: Name
    seed: Binary


class Identity:
    def __init__(self, name: str, seed: bytes) -> None:
        check_name(name)
        self.name = name
        self._seed = seed
        self._signing = Ed25519PrivateKey.from_private_bytes(seed[:32])
        mlkem = MLKEM768PrivateKey.from_seed_bytes(seed[32:96])
        self._x25519 = X25519PrivateKey.from_private_bytes(seed[96:])
        self._shared_secrets: dict[bytes, bytes] = {}  # by the other's key. Every exchange needs the same ones
        self.decryption_key = hpke.MLKEM768X25519PrivateKey(mlkem, self._x25519)
        self.card = Card(
            name=name,
            signing_key=self._signing.public_key().public_bytes_raw(),
            mlkem_key=mlkem.public_key().public_bytes_raw(),
            x25519_key=self._x25519.public_key().public_bytes_raw(),
        )

    @classmethod
    def generate(cls, name: str) -> Self:
        return cls(name, os.urandom(_SEED_BYTES))

    def to_secret(self) -> bytes:
        """The private keys, unencrypted: for the store and nowhere else."""
        return _Secret(name=self.name, seed=self._seed).to_bytes()

    @classmethod
    def from_secret(cls, data: bytes) -> Self:
        secret = read_record(_Secret, data, "identity")
        return cls(secret.name, secret.seed)

    def shared_secret(self, other: Card) -> bytes:
        """X25519: the owners of the two cards get the same bytes, and nobody else can."""
        if (key := other.x25519_key) not in self._shared_secrets:
            self._shared_secrets[key] = self._x25519.exchange(X25519PublicKey.from_public_bytes(key))
        return self._shared_secrets[key]

    def signature(self, payload_type: str, payload: bytes) -> bytes:
        return self._signing.sign(to_be_signed(payload_type, payload))

    def envelope(self, payload_type: str, payload: bytes) -> bytes:
        signature = Signature(keyid=self.card.fingerprint, sig=self.signature(payload_type, payload))
        return Envelope(payloadType=payload_type, payload=payload, signatures=(signature,)).to_bytes() + b"\n"

    def card_file(self) -> bytes:
        return self.envelope(CARD_TYPE, self.card.to_bytes())


def read_card(data: bytes) -> Card:
    """The card in a card file. The file is intact; whose it is, only comparing the fingerprint can tell."""
    envelope = read_envelope(data, CARD_TYPE, "card", MAX_CARD_BYTES)
    card = read_record(Card, envelope.payload, "card")
    envelope.check(card.signing_key, "card")
    return card
