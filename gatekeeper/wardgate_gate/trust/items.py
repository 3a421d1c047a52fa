"""How one value becomes encrypted rows of the `items` table, under one workspace key."""

import io
import sqlite3
from functools import lru_cache, partial

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from wardgate_gate.trust.database import Damaged
from wardgate_gate.trust.dsse import MIB
from wardgate_gate.trust.keyring import WorkspaceKey

PART_BYTES = 8 * MIB  # SQLite holds at most 1 GB in a row.
Address = tuple[bytes, bytes]
"""A kind and a key, both encrypted."""


class Items:
    def __init__(self, key: WorkspaceKey) -> None:
        self.key = key
        self._value_key = key.derive(b"values", 32)
        self._labels = AESSIV(key.derive(b"labels", 64))  # Deterministic, so that a label can be looked up.
        self.address = lru_cache(maxsize=256)(partial(_address, self._labels))

    def kind_at(self, address: Address) -> str:
        return self._name(address[0], None)

    def key_at(self, address: Address) -> str:
        return self._name(address[1], [address[0]])

    def _name(self, encrypted: bytes, context: list[bytes] | None) -> str:
        try:
            return self._labels.decrypt(encrypted, context)[1:].decode()
        except (InvalidTag, TypeError, ValueError):
            raise Damaged() from None

    def read(self, connection: sqlite3.Connection, address: Address) -> bytes | None:
        parts = connection.execute("SELECT data FROM items WHERE kind = ? AND label = ? ORDER BY part", address)
        value, found = io.BytesIO(), False
        try:
            cipher = Cobblestone256Decryptor(self._value_key, address[1])
            for (part,) in parts:
                value.write(cipher.update(part))
                found = True
            if not found:
                return None
            value.write(cipher.finalize())
        except (InvalidTag, TypeError):
            raise Damaged() from None
        finally:
            parts.close()
        return value.getvalue()

    def write(self, connection: sqlite3.Connection, address: Address, value: bytes) -> bytes:
        """It returns the first row's data."""
        cipher = Cobblestone256Encryptor(self._value_key, address[1])
        starts, first = range(0, len(value) or 1, PART_BYTES), b""
        erase(connection, address)
        for number, start in enumerate(starts):
            part = cipher.update(memoryview(value)[start : start + PART_BYTES])
            if start == starts[-1]:
                part += cipher.finalize()
            connection.execute("INSERT INTO items VALUES (?, ?, ?, ?)", (*address, number, part))
            first = first or part
        return first


def addresses(connection: sqlite3.Connection) -> list[Address]:
    return connection.execute("SELECT DISTINCT kind, label FROM items").fetchall()


def erase(connection: sqlite3.Connection, address: Address) -> None:
    connection.execute("DELETE FROM items WHERE kind = ? AND label = ?", address)


def _address(labels: AESSIV, kind: str, key: str) -> Address:
    # The slash is there because some builds of OpenSSL refuse an empty AES-SIV plaintext.
    tag = labels.encrypt(b"/" + kind.encode(), None)
    return tag, labels.encrypt(b"/" + key.encode(), [tag])
