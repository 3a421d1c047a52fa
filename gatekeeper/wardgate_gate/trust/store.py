"""A workspace's encrypted key-value store.

Kinds, keys and values are all encrypted before SQLite sees them, so neither the file nor its journal holds any in the
clear. A value decrypts only under the kind and key that it was put under. Kinds that start with "trust/" are taken.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal, Self, get_args

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record, RecordT
from wardgate_gate.trust import keyring
from wardgate_gate.trust.database import FILE_NAME, Damaged, Database, closing_on_failure, plain_file_errors
from wardgate_gate.trust.disk import long_path
from wardgate_gate.trust.identity import check_name
from wardgate_gate.trust.items import Items, addresses, erase
from wardgate_gate.trust.location import make_folder, share_file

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
        self.person = person
        self.folder = database.path.parent
        self._items = Items(key)
        self._parsed: dict[tuple[str, str], tuple[bytes | None, Record | None]] = {}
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
            make_folder(long_path(folder), check_place=not rehearsal)
        database = Database(folder / FILE_NAME, create=True)
        with closing_on_failure(database):
            store = cls(database, keyring.WorkspaceKey.generate(rehearsal=rehearsal), person)
            with database.transaction() as connection:
                database.create_schema()
                with plain_file_errors(folder):
                    share_file(database.path)
                keyring.grant(database, store.key, person, passphrase)
                store._items.write(connection, store._items.address(PERSON, person), Person(roles=ROLES).to_bytes())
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
            wrong = f"That is not the passphrase of {person}. Try again. If it is lost, use the recovery key."
            store = cls(database, keyring.unlock(database, person, passphrase, wrong), person)
            # A removed person's slot could be copied back in from an old backup.
            with database.reading() as connection:
                if store._items.read(connection, store._items.address(PERSON, person)) is None:
                    raise Damaged()
            with suppress(Refusal):  # a read-only workspace still opens
                store.update_slot(person, passphrase)
        return store

    def update_slot(self, holder: str, passphrase: str) -> None:
        """Bring a slot of format 1 up to date, with the passphrase that has just unlocked it."""
        if holder in keyring.outdated_holders(self.database):
            with self.transaction():
                if holder in keyring.outdated_holders(self.database):  # no other copy has changed it meanwhile
                    keyring.grant(self.database, self.key, holder, passphrase)

    @property
    def key(self) -> keyring.WorkspaceKey:
        return self._items.key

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
        with self.database.reading():
            items = self._items
            try:
                with self.database.transaction() as connection:
                    self._require_current_key(connection)
                    yield
            except BaseException:
                self._items = items  # a new key is rolled back with the rest
                raise

    def _require_current_key(self, connection: sqlite3.Connection) -> None:
        """Under a replaced key, every value would seem absent. A workspace always has a person, so look for one."""
        kind, _ = self._items.address(PERSON, "")
        query = "SELECT 1 FROM items WHERE kind = ? LIMIT 1"
        if not self.database.cached(PERSON, "any", lambda: connection.execute(query, (kind,)).fetchall()):
            raise Refusal(
                "A person was removed or a passphrase changed, so this workspace has a new key. Nothing was changed. "
                "Sign in again."
            )

    def replace_key(self) -> None:
        """Encrypt everything again under a new workspace key, in one transaction. No holder may be outdated."""
        with self.transaction(), self.database.reading() as connection:
            old, new = self._items, Items(keyring.WorkspaceKey.generate(rehearsal=self.rehearsal))
            keyring.hand_over(self.database, old.key, new.key, self.keys(PERSON))
            for address in addresses(connection):
                value = old.read(connection, address) or b""
                erase(connection, address)
                new.write(connection, new.address(old.kind_at(address), old.key_at(address)), value)
            self._items = new

    def get(self, kind: str, key: str = "") -> bytes | None:
        return self.database.cached(kind, ("get", key), partial(self._get, kind, key))

    def _get(self, kind: str, key: str) -> bytes | None:
        with self.database.reading() as connection:
            value = self._items.read(connection, self._items.address(kind, key))
            if value is None:
                self._require_current_key(connection)
            return value

    def check(self) -> None:
        """Refuses unless every value still decrypts."""
        with self.database.snapshot() as connection:
            self._require_current_key(connection)
            for address in addresses(connection):
                self._items.read(connection, address)

    def put(self, kind: str, key: str, value: bytes) -> None:
        with self.database.transaction() as connection:
            self._require_current_key(connection)
            self.database.forget(kind)
            stamp = self._items.write(connection, self._items.address(kind, key), value)[:_STAMP_BYTES]
            self.database.remember(kind, ("get", key), value)
            self.database.remember(kind, ("stamp", key), stamp)

    def delete(self, kind: str, key: str = "") -> None:
        with self.database.transaction() as connection:
            self._require_current_key(connection)
            self.database.forget(kind)
            erase(connection, self._items.address(kind, key))

    def keys(self, kind: str, prefix: str = "") -> list[str]:
        """Sorted. It decrypts every key of the kind, so what grows with a study has a kind for each study."""
        return [key for key in self.database.cached(kind, "keys", partial(self._keys, kind)) if key.startswith(prefix)]

    def _keys(self, kind: str) -> list[str]:
        with self.database.reading() as connection:
            tag, _ = self._items.address(kind, "")
            labels = connection.execute("SELECT label FROM items WHERE kind = ? AND part = 0", (tag,)).fetchall()
            if not labels:
                self._require_current_key(connection)
            return sorted(self._items.key_at((tag, label)) for (label,) in labels)

    def load(self, cls: type[RecordT], kind: str, key: str = "") -> RecordT | None:
        data = self.get(kind, key)
        return None if data is None else cls.from_bytes(data)

    def stamp(self, kind: str, key: str = "") -> bytes | None:
        """It changes whenever the value is put, and takes the same time whatever the value's size."""
        return self.database.cached(kind, ("stamp", key), partial(self._stamp, kind, key))

    def _stamp(self, kind: str, key: str) -> bytes | None:
        with self.database.snapshot() as connection:
            query = "SELECT rowid FROM items WHERE kind = ? AND label = ? AND part = 0"
            found = connection.execute(query, self._items.address(kind, key)).fetchall()
            if not found:
                self._require_current_key(connection)
                return None
            with connection.blobopen("items", "data", found[0][0], readonly=True) as blob:
                return blob.read(_STAMP_BYTES)

    def load_once(self, cls: type[RecordT], kind: str, key: str = "") -> RecordT | None:
        """For a large record that is read often: it is decrypted and parsed again only after it has been put again."""
        stamp = self.stamp(kind, key)
        if stamp is None:
            return None
        seen, record = self._parsed.get((kind, key), (b"", None))
        if seen != stamp or not isinstance(record, cls):
            record = self.load(cls, kind, key)
            self._parsed[kind, key] = (stamp, record)
        return record

    def keep(self, kind: str, key: str, record: Record, stored: bytes | None = None) -> None:
        """Save a record that `load_once` will read, which then need not parse it. `stored` is its JSON, if at hand."""
        with self.database.reading():
            self.put(kind, key, stored or record.to_bytes(packed=True))
            self._parsed[kind, key] = (self.stamp(kind, key), record)

    def clear(self, kind: str, prefix: str = "") -> None:
        with self.transaction():
            for key in self.keys(kind, prefix):
                self.delete(kind, key)

    def save(self, kind: str, key: str, record: Record) -> None:
        self.put(kind, key, record.to_bytes(packed=True))
