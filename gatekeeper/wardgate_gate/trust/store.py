"""A workspace's encrypted key-value store.

Kinds, keys and values are all encrypted before SQLite sees them, so neither the file nor its journal holds any in the
clear. A value decrypts only under the kind and key that it was put under. Kinds that start with "trust/" are taken.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, Self, get_args

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record, RecordT
from wardgate_gate.trust import keyring
from wardgate_gate.trust.database import FILE_NAME, Damaged, Database, plain_file_errors
from wardgate_gate.trust.dsse import MIB
from wardgate_gate.trust.identity import check_name

PART_BYTES = 8 * MIB  # SQLite holds at most 1 GB in a row.
PERSON = "trust/person"
_STAMP_BYTES = 32  # A value starts with its random salt, so these differ each time that it is put.

Role = Literal["analyst", "reviewer", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


class Person(Record):
    roles: tuple[Role, ...]


class Store:
    def __init__(self, database: Database, key: keyring.WorkspaceKey, person: str) -> None:
        """Use `create` or `open`."""
        self.database = database
        self.key = key
        self.person = person
        self.folder = database.path.parent
        self._value_key = key.derive(b"values", 32)
        self._labels = AESSIV(key.derive(b"labels", 64))  # Deterministic, so that a label can be looked up.
        self._parsed: dict[tuple[str, str], tuple[bytes, Record]] = {}
        self._address = lru_cache(maxsize=256)(partial(_address, self._labels))
        if key.rehearsal:
            database.skip_syncing()

    @classmethod
    def create(
        cls,
        folder: Path,
        person: str,
        passphrase: str,
        *,
        rehearsal: bool = False,
        fill: Callable[[Self], object] | None = None,
    ) -> Self:
        """`fill` runs within the same transaction, so that a crash leaves no half-made workspace."""
        check_name(person)
        keyring.check_passphrase(passphrase)
        with plain_file_errors(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = Database(folder / FILE_NAME, create=True)
        with closing_on_failure(database):
            store = cls(database, keyring.WorkspaceKey.generate(rehearsal=rehearsal), person)
            with store.transaction():
                database.create_schema()
                keyring.grant(database, store.key, person, passphrase)
                store.save(PERSON, person, Person(roles=ROLES))
                if fill:
                    fill(store)
        return store

    @classmethod
    def open(cls, folder: Path, person: str | None, passphrase: str) -> Self:
        """`person` may be None where the workspace has only one."""
        database = Database.of_workspace(folder)
        with closing_on_failure(database):
            database.check_structure()
            names = keyring.holders(database)
            if person is None and len(names) == 1:
                person = names[0]
            if person is None or person not in names:
                raise Refusal(f"Say which of this workspace's people you are: {', '.join(names)}.")
            wrong = keyring.WrongPassphrase(
                f"That is not the passphrase of {person}. Try again. If it is lost, use the recovery key."
            )
            store = cls(database, keyring.unlock(database, person, passphrase, wrong), person)
            # A removed person's slot could be copied back in from an old backup.
            if store.get(PERSON, person) is None:
                raise Damaged()
        return store

    @property
    def rehearsal(self) -> bool:
        return self.key.rehearsal

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, with other copies of the app kept out meanwhile. Transactions nest."""
        with self.database.transaction():
            yield

    def get(self, kind: str, key: str = "") -> bytes | None:
        return self._read(self._address(kind, key))

    def check(self) -> None:
        """Refuses unless every value still decrypts."""
        with self.database.snapshot() as connection:
            for address in connection.execute("SELECT DISTINCT kind, label FROM items").fetchall():
                self._read(address)

    def _read(self, address: tuple[bytes, bytes]) -> bytes | None:
        with self.database.reading() as connection:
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

    def put(self, kind: str, key: str, value: bytes) -> None:
        address = self._address(kind, key)
        cipher = Cobblestone256Encryptor(self._value_key, address[1])
        starts = range(0, len(value) or 1, PART_BYTES)
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM items WHERE kind = ? AND label = ?", address)
            for number, start in enumerate(starts):
                part = cipher.update(memoryview(value)[start : start + PART_BYTES])
                if start == starts[-1]:
                    part += cipher.finalize()
                connection.execute("INSERT INTO items VALUES (?, ?, ?, ?)", (*address, number, part))

    def delete(self, kind: str, key: str = "") -> None:
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM items WHERE kind = ? AND label = ?", self._address(kind, key))

    def keys(self, kind: str, prefix: str = "") -> list[str]:
        """Sorted. It decrypts every key of the kind, so what grows with a study has a kind for each study."""
        tag, _ = self._address(kind, "")
        with self.database.reading() as connection:
            labels = connection.execute("SELECT label FROM items WHERE kind = ? AND part = 0", (tag,)).fetchall()
        try:
            keys = [self._labels.decrypt(label, [tag])[1:].decode() for (label,) in labels]
        except (InvalidTag, TypeError, ValueError):
            raise Damaged() from None
        return sorted(key for key in keys if key.startswith(prefix))

    def load(self, cls: type[RecordT], kind: str, key: str = "") -> RecordT | None:
        data = self.get(kind, key)
        return None if data is None else cls.from_bytes(data)

    def stamp(self, kind: str, key: str = "") -> bytes | None:
        """It changes whenever the value is put, and takes the same time whatever the value's size."""
        with self.database.snapshot() as connection:
            query = "SELECT rowid FROM items WHERE kind = ? AND label = ? AND part = 0"
            if not (found := connection.execute(query, self._address(kind, key)).fetchall()):
                return None
            with connection.blobopen("items", "data", found[0][0], readonly=True) as blob:
                return blob.read(_STAMP_BYTES)

    def load_once(self, cls: type[RecordT], kind: str, key: str = "") -> RecordT | None:
        """For a large record that is read often: it is decrypted and parsed again only after it has been put again."""
        if (stamp := self.stamp(kind, key)) is None:
            return None
        seen, record = self._parsed.get((kind, key), (b"", None))
        if seen == stamp and isinstance(record, cls):
            return record
        if (loaded := self.load(cls, kind, key)) is not None:
            self._parsed[kind, key] = (stamp, loaded)
        return loaded

    def clear(self, kind: str, prefix: str = "") -> None:
        with self.transaction():
            for key in self.keys(kind, prefix):
                self.delete(kind, key)

    def save(self, kind: str, key: str, record: Record) -> None:
        self.put(kind, key, record.to_bytes(packed=True))


def _address(labels: AESSIV, kind: str, key: str) -> tuple[bytes, bytes]:
    # The slash is there because some builds of OpenSSL refuse an empty AES-SIV plaintext.
    tag = labels.encrypt(b"/" + kind.encode(), None)
    return tag, labels.encrypt(b"/" + key.encode(), [tag])


@contextmanager
def closing_on_failure(database: Database) -> Iterator[None]:
    with ExitStack() as cleanup:
        cleanup.callback(database.close)
        yield
        cleanup.pop_all()
