"""The workspace key, kept once for each holder: each person, and the recovery key.

A holder's passphrase unlocks a private key of their own, and the workspace key is encrypted to its public key. So one
person can replace the workspace key for all, without knowing the others' passphrases.
"""

import os
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Annotated, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import Field

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Binary, Record
from wardgate_gate.trust.bundle import SUITE
from wardgate_gate.trust.cipher import decrypt, encrypt
from wardgate_gate.trust.database import FORMAT_VERSION, Damaged, Database
from wardgate_gate.trust.identity import Card, Identity

MIN_PASSPHRASE_LENGTH = 12
_SEALED_KEY = b"wardgate-workspace/2 key"
RECOVERY = ""
"""The recovery key's place in the keyring. No person can have this name."""


@dataclass(frozen=True)
class WorkspaceKey:
    secret: bytes = field(repr=False)
    rehearsal: bool

    @classmethod
    def generate(cls, *, rehearsal: bool) -> Self:
        return cls(os.urandom(32), rehearsal)

    def to_bytes(self) -> bytes:
        return self.secret + bytes([self.rehearsal])

    def derive(self, purpose: bytes, length: int) -> bytes:
        """Every key depends on `rehearsal`, so nothing of a rehearsal decrypts in a live workspace."""
        return HKDF(SHA256(), length, salt=None, info=b"wardgate-workspace/1 " + purpose).derive(self.to_bytes())


class _Cost(Record):
    """Capped, since it is read before anything can be authenticated."""

    memory_kib: Annotated[int, Field(ge=8, le=1 << 20)]
    passes: Annotated[int, Field(ge=1, le=16)]
    lanes: Annotated[int, Field(ge=1, le=16)]


_LIVE_COST = _Cost(memory_kib=64 * 1024, passes=3, lanes=4)  # RFC 9106's second recommendation
_REHEARSAL_COST = _Cost(memory_kib=8, passes=1, lanes=1)


class _Slot(Record):
    cost: _Cost
    salt: Binary
    wrapped: Binary
    """The holder's private keys, under the passphrase. In format 1 it is the workspace key, and the rest is absent."""
    card: Binary = b""
    """The holder's public keys, under the workspace key, so that nobody outside can put their own in."""
    sealed: Binary = b""
    """The workspace key, encrypted to those public keys."""

    def with_key(self, key: WorkspaceKey, person: str, card: Card) -> Self:
        return self.replace(
            card=encrypt(key.derive(b"holders", 32), person.encode(), card.to_bytes()),
            sealed=SUITE.encrypt(key.to_bytes(), card.encryption_key(), _SEALED_KEY),
        )


def _stretch(passphrase: str, salt: bytes, cost: _Cost) -> bytes:
    # Keyboards differ in how they compose accents.
    typed = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogatepass")
    argon2 = Argon2id(salt=salt, length=32, iterations=cost.passes, lanes=cost.lanes, memory_cost=cost.memory_kib)
    return argon2.derive(typed)


def check_passphrase(passphrase: str) -> None:
    if len(passphrase.strip()) < MIN_PASSPHRASE_LENGTH:
        raise Refusal(
            f"That passphrase is too short. Use at least {MIN_PASSPHRASE_LENGTH} characters, "
            "such as four unrelated words."
        )


def holders(database: Database) -> list[str]:
    rows = database.execute("SELECT person FROM keyring WHERE person != ? ORDER BY person", RECOVERY)
    return [str(person) for (person,) in rows]


def grant(database: Database, key: WorkspaceKey, person: str, passphrase: str) -> None:
    """Let this passphrase unlock the workspace, in place of the person's earlier one."""
    check_passphrase(passphrase)
    salt, cost = os.urandom(16), _REHEARSAL_COST if key.rehearsal else _LIVE_COST
    holder = Identity.generate("holder")
    wrapped = encrypt(_stretch(passphrase, salt, cost), person.encode(), holder.to_secret())
    _save(database, person, _Slot(cost=cost, salt=salt, wrapped=wrapped).with_key(key, person, holder.card))


def outdated_holders(database: Database) -> list[str]:
    """Those whose slot is of format 1. Without their passphrase, no new workspace key can be given to them."""
    return [person for person, slot in _slots(database).items() if not slot.sealed]


def hand_over(database: Database, old: WorkspaceKey, new: WorkspaceKey, people: Collection[str]) -> None:
    """Give the new key to these people and the recovery key. Any other slot was copied back in from an old file."""
    for person, slot in _slots(database).items():
        if person != RECOVERY and person not in people:
            revoke(database, person)
            continue
        try:
            card = Card.from_bytes(decrypt(old.derive(b"holders", 32), person.encode(), slot.card))
        except InvalidTag:
            raise Damaged() from None
        _save(database, person, slot.with_key(new, person, card))


def has_recovery_key(database: Database) -> bool:
    return RECOVERY in _slots(database)


def revoke(database: Database, person: str) -> None:
    database.execute("DELETE FROM keyring WHERE person = ?", person)


def unlock(database: Database, person: str, passphrase: str, if_wrong: str) -> WorkspaceKey:
    slot = _slots(database, person).get(person)
    if slot is None:
        raise Refusal(if_wrong)
    try:
        plain = decrypt(_stretch(passphrase, slot.salt, slot.cost), person.encode(), slot.wrapped)
    except ValueError:
        raise Damaged() from None
    except InvalidTag:
        raise Refusal(if_wrong) from None
    if slot.sealed:
        try:
            plain = SUITE.decrypt(slot.sealed, Identity.from_secret(plain).decryption_key, _SEALED_KEY)
        except (InvalidTag, ValueError):
            raise Damaged() from None
    return WorkspaceKey(plain[:32], rehearsal=plain[32:] != b"\0")


def _slots(database: Database, only: str | None = None) -> dict[str, _Slot]:
    rows = database.execute("SELECT person, slot FROM keyring ORDER BY person")
    try:
        return {person: _Slot.from_bytes(slot) for person, slot in rows if only in (None, person)}
    except ValueError:
        raise Damaged() from None


def _save(database: Database, person: str, slot: _Slot) -> None:
    with database.transaction():
        database.execute("INSERT OR REPLACE INTO keyring VALUES (?, ?)", person, slot.to_bytes())
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
