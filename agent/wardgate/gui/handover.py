"""A double-clicked file goes to the window that is already open. It passes through a folder, so no socket is needed."""

import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from PySide6.QtCore import QLockFile, QObject, QStandardPaths, QTimer

_TIMEOUT = 3  # seconds for the open window to take the file
_POLL = 0.2


def default_folder() -> Path:
    """One for each user, and for each WARDGATE_WORKSPACE."""
    cache = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericCacheLocation)
    key = sha256(os.fsencode(os.environ.get("WARDGATE_WORKSPACE", ""))).hexdigest()[:12]
    return Path(cache, "Wardgate", f"handover-{key}")


def _lock(folder: Path) -> QLockFile:
    lock = QLockFile(str(folder / "window.lock"))
    lock.setStaleLockTime(0)  # it is stale only once its process has ended
    return lock


def hand_over(path: Path, folder: Path) -> bool:
    """Whether an open window took the file. If none does, the caller opens its own."""
    lock, request = _lock(folder), folder / f"{secrets.token_hex(8)}.open"
    if lock.tryLock(0) or lock.error() != QLockFile.LockError.LockFailedError:
        lock.unlock()
        return False
    try:
        partial = request.with_suffix(".partial")
        partial.write_bytes(os.fsencode(path.absolute()))
        partial.replace(request)
    except OSError:
        return False
    deadline = time.monotonic() + _TIMEOUT
    while request.exists() and time.monotonic() < deadline:
        time.sleep(_POLL / 4)
    try:
        request.unlink()  # whichever side removes the request opens the file
    except FileNotFoundError:
        return True
    return False


class Receiver(QObject):
    """One window at a time takes the files. When it closes, another takes over."""

    def __init__(self, parent: QObject, folder: Path, take: Callable[[list[Path]], object]) -> None:
        super().__init__(parent)
        self._folder, self._take, self._lock, self._timer = folder, take, _lock(folder), QTimer(self)
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._timer.timeout.connect(self._poll)
        self._timer.start(int(_POLL * 1000))
        self._has_lock = self._lock.tryLock(0)

    def close(self) -> None:
        self._timer.stop()
        self._lock.unlock()

    def _poll(self) -> None:
        self._has_lock = self._has_lock or self._lock.tryLock(0)
        paths = []
        for request in self._folder.glob("*.open") if self._has_lock else ():
            with suppress(OSError):
                path = Path(os.fsdecode(request.read_bytes()))
                request.unlink()
                paths.append(path)
        if paths:
            self._take(paths)
