"""A workspace as one file: a snapshot of its encrypted rows, then a marker and a checksum.

Restoring needs no secret, so a backup shows what the workspace itself shows: the names that people sign in with.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from wardgate_gate.errors import Refusal
from wardgate_gate.trust.database import FILE_NAME, Database, already_a_workspace, plain_file_errors
from wardgate_gate.trust.disk import long_path, remove_abandoned, replacing, retry_while_held
from wardgate_gate.trust.dsse import MIB
from wardgate_gate.trust.location import make_folder, share_file
from wardgate_gate.trust.store import Store

BACKUP_SUFFIX = ".wgbackup"
MADE_AS_BACKUP = "trust/backup"
"""Only a backup holds this kind, so a workspace that does was restored. Its value is when the backup was made."""
_UNDER_WAY = "backup-under-way"
"""A file beside the workspace's database that names the folder in which a backup is being written."""
_MARKER = b"wardgate-backup/1\n"
_TRAILER_BYTES = len(_MARKER) + 32


def back_up(store: Store, path: Path) -> None:
    """Write a backup and read it back. An earlier backup at `path` is replaced; any other file is left alone."""
    store.database.check_structure()
    path = long_path(path)
    with plain_file_errors(path):
        if path.exists() and not _trailer(path).startswith(_MARKER):
            raise Refusal(f"{path} already exists and is not a backup. Choose another name.")
        with _noting(store.folder, path.parent), _replacing(path) as partial:
            with store.database.snapshot() as source, closing(Database(partial, create=True)) as copy:
                copy.skip_syncing()  # no journal: the file is synced once, when it is whole
                with copy.transaction() as target:
                    copy.create_schema()
                    target.executemany("INSERT INTO keyring VALUES (?, ?)", source.execute("SELECT * FROM keyring"))
                    target.executemany("INSERT INTO items VALUES (?, ?, ?, ?)", source.execute("SELECT * FROM items"))
                # A damaged workspace must not replace the good backup that could repair it.
                copied = Store(copy, store.key, store.person)
                copied.check()
                copied.put(MADE_AS_BACKUP, "", datetime.now(UTC).isoformat(timespec="seconds").encode())
            trailer = _MARKER + _checksum(partial, partial.stat().st_size)
            with retry_while_held(lambda: partial.open("ab")) as file:
                file.write(trailer)


def restore(path: Path, folder: Path) -> None:
    """Make `folder` a workspace again. Open it with a passphrase or the recovery key of the time of the backup."""
    path, folder = long_path(path), long_path(folder)
    with plain_file_errors(path):
        size = path.stat().st_size - _TRAILER_BYTES
        if _trailer(path) != _MARKER + _checksum(path, size):
            raise Refusal(f"{path} is not a Wardgate backup, or it is damaged or incomplete. Use another backup.")
    with plain_file_errors(folder):
        # SQLite would play a leftover journal into the restored file.
        if any(folder.glob(f"{FILE_NAME}*")):
            raise already_a_workspace(folder)
        make_folder(folder)
        with _replacing(folder / FILE_NAME) as partial:
            shutil.copyfile(path, partial)
            retry_while_held(lambda: os.truncate(partial, size))
            Database(partial).close()  # Refuses a newer format.
            share_file(partial)


def remove_unfinished(workspace: Path) -> None:
    """Remove what a backup that was killed left at its destination."""
    with suppress(OSError, ValueError):
        note = workspace / _UNDER_WAY
        remove_abandoned(Path(os.fsdecode(note.read_bytes())))
        note.unlink()


@contextmanager
def _noting(workspace: Path, destination: Path) -> Iterator[None]:
    with suppress(OSError):  # a full or read-only workspace is the one that most needs its backup
        (workspace / _UNDER_WAY).write_bytes(os.fsencode(destination.absolute()))
    try:
        yield
    finally:
        remove_unfinished(workspace)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """The file is on disk before it takes the place of `path`."""
    with replacing(path) as partial:
        yield partial
        with retry_while_held(lambda: partial.open("r+b")) as file:
            os.fsync(file.fileno())


def _trailer(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TRAILER_BYTES))
        return file.read()


def _checksum(path: Path, size: int) -> bytes:
    """SHA-256 of the first `size` bytes."""
    checksum = hashlib.sha256()
    with retry_while_held(lambda: path.open("rb")) as file:
        for start in range(0, size, MIB):
            checksum.update(file.read(min(MIB, size - start)))
    return checksum.digest()
