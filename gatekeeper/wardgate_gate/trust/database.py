"""The workspace's SQLite file: its schema, its transactions, and its failures in plain words. No keys here."""

import errno
import sqlite3
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from wardgate_gate.errors import Refusal
from wardgate_gate.trust.disk import long_path
from wardgate_gate.trust.dsse import newer
from wardgate_gate.trust.location import unsafe_place

FILE_NAME = "workspace.db"
FORMAT_VERSION = 2
"""Format 1 differs only in its key slots, which `keyring` still reads."""
LOCK_WAIT_SECONDS = 10.0
_MAX_CACHED_BYTES = 2**16
T = TypeVar("T")

_SCHEMA = (
    "CREATE TABLE keyring (person TEXT PRIMARY KEY, slot BLOB NOT NULL)",
    "CREATE TABLE items (kind BLOB, label BLOB, part INTEGER, data BLOB NOT NULL, PRIMARY KEY (kind, label, part))",
)
_SETTINGS = (
    "secure_delete = ON",
    "temp_store = MEMORY",
    "trusted_schema = OFF",
    "synchronous = EXTRA",
    "fullfsync = ON",
)
_FULL = "The disk that holds {} is full. Nothing was changed. Free some space, and try again."
_READ_ONLY = "{} is read-only, or has been moved. Nothing was changed. Use a folder that you can write to."
_LOCKED = "Another copy of Wardgate is working in {}. Nothing was changed. Let it finish or close it, and try again."
_DENIED = (
    "This login may not use {}, or another program has it open. Nothing was changed. "
    "Try again, or ask for access to the folder."
)
_UNREACHABLE = "{} cannot be read or written. Nothing was changed. Check that its drive is connected and has room."
_MISPLACED = (
    "{} is PLACE, where a workspace can be damaged, so it can only be read and backed up. Nothing was changed. "
    "Close Wardgate, move the whole folder to this computer's own disk, and open it there."
)
_CAUSES = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_PERM: _READ_ONLY,
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_LOCKED: _LOCKED,
    sqlite3.SQLITE_IOERR: _UNREACHABLE,
    sqlite3.SQLITE_CANTOPEN: _UNREACHABLE,
}
_OS_CAUSES: dict[int | None, str] = {errno.ENOSPC: _FULL, errno.EROFS: _READ_ONLY, errno.EACCES: _DENIED}


class Damaged(Refusal):
    """The workspace's file is not as Wardgate left it."""

    def __init__(self, message: str = "The workspace is damaged or was altered. Restore it from a backup.") -> None:
        super().__init__(message)


@contextmanager
def plain_file_errors(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(_OS_CAUSES.get(error.errno, _UNREACHABLE).format(place)) from error


class Database:
    """Any thread may use it; they take turns, a transaction at a time."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._depth = 0
        self._causes = _CAUSES
        self._is_exclusive = False
        self._cache: dict[str, dict[Hashable, Any]] = {}  # by kind
        try:
            self._connection = sqlite3.connect(
                long_path(path), timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
        except sqlite3.DatabaseError as error:
            raise self._refusal(error) from error
        with closing_on_failure(self):
            try:
                self._configure(*_SETTINGS)
                if not create:
                    self._check_version()
            except UnicodeDecodeError:  # SQLite's complaint quotes the damaged schema.
                raise Damaged() from None

    @classmethod
    def of_workspace(cls, folder: Path) -> "Database":
        with plain_file_errors(folder):
            if not long_path(folder / FILE_NAME).is_file():
                raise _no_workspace(folder)
            place = unsafe_place(folder)
        database = cls(folder / FILE_NAME)
        if place:
            database._causes = _CAUSES | {sqlite3.SQLITE_READONLY: _MISPLACED.replace("PLACE", place)}
            database._configure("query_only = ON")
        return database

    def execute(self, statement: str, *parameters: object) -> list[Any]:
        """The rows that one statement gives."""
        with self.reading() as connection:
            return connection.execute(statement, parameters).fetchall()

    def _configure(self, *settings: str) -> None:
        for setting in settings:
            self.execute(f"PRAGMA {setting}")

    def create_schema(self) -> None:
        """Call inside the transaction that fills it, so that a crash leaves no half-made workspace."""
        if self._version():
            raise already_a_workspace(self.path.parent)
        for statement in _SCHEMA:
            self.execute(statement)
        self._configure(f"user_version = {FORMAT_VERSION}")

    def check_structure(self) -> None:
        """A flipped bit in the index would make a value seem absent, which no decryption would notice."""
        if self.execute("PRAGMA integrity_check(1)") != [("ok",)]:
            raise Damaged()

    def skip_syncing(self) -> None:
        """For a rehearsal, which need not survive a crash."""
        self._configure("synchronous = OFF", "journal_mode = MEMORY")

    def keep_to_itself(self) -> None:
        """For one of a rehearsal's hundreds of workspaces: nobody else opens it, so it is locked once and for all."""
        self._configure("locking_mode = EXCLUSIVE", "cache_size = -256")  # KiB
        self._is_exclusive = True

    def cached(self, kind: str, question: Hashable, read: Callable[[], T]) -> T:
        """After `keep_to_itself`, a small answer is read once, until its kind is written or anything is rolled back."""
        with self._lock:
            if question in self._cache.get(kind, ()):
                return self._cache[kind][question]
            self.remember(kind, question, answer := read())
            return answer

    def remember(self, kind: str, question: Hashable, answer: object) -> None:
        if self._is_exclusive and not (isinstance(answer, bytes) and len(answer) > _MAX_CACHED_BYTES):
            self._cache.setdefault(kind, {})[question] = answer

    def forget(self, kind: str) -> None:
        self._cache.pop(kind, None)

    def close(self) -> None:
        with self._lock:
            self._cache.clear()
            self._connection.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """The connection, for this thread alone, with its failures in plain words."""
        with self._lock:
            self._check_not_abandoned()
            try:
                yield self._connection
            except sqlite3.ProgrammingError:
                raise
            except sqlite3.DatabaseError as error:
                raise self._refusal(error) from error

    def transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        """All or nothing. An inner transaction that fails undoes only its own part."""
        return self._atomic("BEGIN IMMEDIATE")

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        """Several reads that see one state. It works on a read-only workspace too."""
        with self._lock:
            is_inner = self._depth > 0  # then it is this thread's own transaction, which sees one state already
        return self.reading() if is_inner else self._atomic("BEGIN")

    @contextmanager
    def _atomic(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self.reading() as connection:
            inner = self._depth > 0
            connection.execute("SAVEPOINT step" if inner else begin)
            self._depth += 1
            try:
                yield connection
                self._check_not_abandoned()
                connection.execute("RELEASE step" if inner else "COMMIT")
            except BaseException:
                self._cache.clear()
                if connection.in_transaction:
                    for statement in ("ROLLBACK TO step", "RELEASE step") if inner else ("ROLLBACK",):
                        connection.execute(statement)
                raise
            finally:
                self._depth -= 1

    def _check_not_abandoned(self) -> None:
        # SQLite rolls everything back on a full disk. A caller that carried on would commit half a step.
        if self._depth and not self._connection.in_transaction:
            raise Refusal(_UNREACHABLE.format(self.path.parent))

    def _refusal(self, error: sqlite3.DatabaseError) -> Refusal:
        cause = self._causes.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
        return Refusal(cause.format(self.path.parent)) if cause else Damaged()

    def _version(self) -> int:
        return self.execute("PRAGMA user_version")[0][0]

    def _check_version(self) -> None:
        version = self._version()
        if version < 1:
            raise _no_workspace(self.path.parent)
        if version > FORMAT_VERSION:
            raise newer("workspace")


@contextmanager
def closing_on_failure(database: Database) -> Iterator[None]:
    try:
        yield
    except BaseException:
        database.close()
        raise


def _no_workspace(folder: Path) -> Refusal:
    return Refusal(f"There is no workspace in {folder}. Choose the folder that holds yours, or create one.")


def already_a_workspace(folder: Path) -> Refusal:
    return Refusal(f"{folder} already holds a workspace, which was left as it is. Open it, or choose another folder.")
