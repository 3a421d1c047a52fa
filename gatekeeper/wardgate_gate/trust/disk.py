"""Writing files on a desktop, where a virus scanner opens each new one and a process can be killed at any point."""

import hashlib
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import TypeVar

T = TypeVar("T")

HELD_FILE_WAIT_SECONDS = 5.0
# Windows allows 260 characters by default, and Wardgate adds names of its own to a folder that it is given.
MAX_PLAIN_PATH = 120
_SCRATCH_NAME = re.compile(r"wardgate-[0-9a-f]{6}-(?P<pid>\d{1,9})-[0-9a-f]{8}\.partial")


def long_path(path: Path) -> Path:
    """The same place, spelled so that Windows accepts it at any length."""
    if sys.platform == "win32" and len(os.path.abspath(path)) > MAX_PLAIN_PATH:  # noqa: PTH100
        return Path(extended_form(os.path.abspath(path)))  # noqa: PTH100
    return path


def extended_form(absolute: str) -> str:
    if absolute.startswith(("\\\\?\\", "\\\\.\\")):
        return absolute
    is_share = PureWindowsPath(absolute).drive.startswith("\\\\")
    return f"\\\\?\\UNC{absolute[1:]}" if is_share else f"\\\\?\\{absolute}"


def retry_while_held(action: Callable[[], T]) -> T:
    """Windows refuses to rename or delete a file that another program has open, with a PermissionError."""
    deadline = time.monotonic() + HELD_FILE_WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.05)
    return action()


@contextmanager
def scratch_path(folder: Path) -> Iterator[Path]:
    """An unused name in `folder`, for a file or folder that is removed afterwards.

    The name says which process owns it, so that what a killed process left is removed by the next one.
    """
    remove_abandoned(folder)
    path = folder / f"wardgate-{_computer()}-{os.getpid()}-{secrets.token_hex(4)}.partial"
    try:
        yield path
    finally:
        with suppress(OSError):  # finished work must not be lost over its leftovers
            retry_while_held(lambda: _remove(path))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    with scratch_path(path.parent) as partial:
        yield partial
        retry_while_held(lambda: partial.replace(path))


def remove_abandoned(folder: Path) -> None:
    """Other computers' files on a shared drive are left, since their processes cannot be seen from here."""
    with suppress(OSError):
        for path in folder.glob(f"wardgate-{_computer()}-*.partial"):
            import psutil  # only where there is such a file: the window imports this module while it opens

            owner = _SCRATCH_NAME.fullmatch(path.name)
            if owner and not psutil.pid_exists(int(owner["pid"])):
                with suppress(OSError):
                    _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _computer() -> str:
    name = os.environ.get("COMPUTERNAME", "") if sys.platform == "win32" else os.uname().nodename
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:6]
