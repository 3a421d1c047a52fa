"""The workspace key, wrapped once under each person's passphrase and once under the recovery key."""

import os
import unicodedata
from dataclasses import dataclass, field
from typing import Annotated, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import Field

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Binary, Record
from wardgate_gate.trust.cipher import decrypt, encrypt
from wardgate_gate.trust.database import Damaged, Database

MIN_PASSPHRASE_LENGTH = 12
RECOVERY = ""
"""The recovery key's place in the keyring. No person can have this name."""


class WrongPassphrase(Refusal):
    """Worth asking again."""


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
    with database.reading() as connection:
        rows = connection.execute("SELECT person FROM keyring WHERE person != ? ORDER BY person", (RECOVERY,))
        return [str(person) for (person,) in rows]


def grant(database: Database, key: WorkspaceKey, person: str, passphrase: str) -> None:
    """Let this passphrase unlock the workspace, in place of the person's earlier one."""
    check_passphrase(passphrase)
    salt, cost = os.urandom(16), _REHEARSAL_COST if key.rehearsal else _LIVE_COST
    wrapped = encrypt(_stretch(passphrase, salt, cost), person.encode(), key.to_bytes())
    slot = _Slot(cost=cost, salt=salt, wrapped=wrapped)
    with database.transaction() as connection:
        connection.execute("INSERT OR REPLACE INTO keyring VALUES (?, ?)", (person, slot.to_bytes()))


def revoke(database: Database, person: str) -> None:
    with database.transaction() as connection:
        connection.execute("DELETE FROM keyring WHERE person = ?", (person,))


def unlock(database: Database, person: str, passphrase: str, otherwise: Refusal) -> WorkspaceKey:
    with database.reading() as connection:
        row = connection.execute("SELECT slot FROM keyring WHERE person = ?", (person,)).fetchone()
    if row is None:
        raise otherwise
    try:
        slot = _Slot.from_bytes(row[0])
        plain = decrypt(_stretch(passphrase, slot.salt, slot.cost), person.encode(), slot.wrapped)
    except ValueError:
        raise Damaged() from None
    except InvalidTag:
        raise otherwise from None
    return WorkspaceKey(plain[:32], rehearsal=plain[32:] != b"\0")
