"""Reading and writing whole files, with plain refusals."""

import os
import re
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wardgate_gate.errors import Refusal
from wardgate_gate.record import digest
from wardgate_gate.trust.disk import long_path, replacing, retry_while_held, scratch_path

_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)
_PUNCTUATION = " _-'’(),&+"
_MAX_NAME_BYTES = 100  # two names and a suffix must fit in a file system's 255


@contextmanager
def plain_errors(doing: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error)
        raise Refusal(f"Could not {doing} {path}: {cause}. Check the name, the drive and your access to it.") from None


def read_file(path: Path, max_bytes: int, what: str) -> bytes:
    with plain_errors("read", path):
        if long_path(path).stat().st_size > max_bytes:
            raise Refusal(f"{path} is over {max_bytes >> 20} MB, too large for a {what}. Choose the right file.")
        return retry_while_held(long_path(path).read_bytes)


def write_file(path: Path, data: bytes, *, verify: bool = False) -> Path:
    """All or nothing: an interrupted write leaves the old file. `verify` waits for the drive, and reads back."""
    with plain_errors("write", path):
        target = long_path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as partial:
            with partial.open("wb") as file:
                file.write(data)
                if verify:
                    file.flush()
                    os.fsync(file.fileno())
            if verify and retry_while_held(partial.read_bytes) != data:
                raise Refusal(f"The copy in {path.parent} does not read back as written. Use another drive.")
    return path


def delete_file(path: Path) -> None:
    with plain_errors("replace", path):
        retry_while_held(long_path(path).unlink)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """It is removed afterwards. If the process is killed, or a file stays held, a later process removes it."""
    with scratch_path(Path(tempfile.gettempdir())) as folder:
        with plain_errors("write", folder):
            folder.mkdir(mode=0o700)
        yield folder


def require_new(path: Path) -> Path:
    with plain_errors("write", path):
        if long_path(path).exists():
            raise Refusal(f"{path} already exists, and was left as it is. Choose another name.")
    return path


def file_name(name: str, *, dots: bool = False) -> str:
    """A user's name as one safe part of a path. A name that had to change gets a tag, so that no two collide.

    Where names are joined by dots, only the last may have `dots` of its own.
    """
    allowed = _PUNCTUATION + "." if dots else _PUNCTUATION
    safe = "".join(letter if letter in allowed or unicodedata.category(letter)[0] in "LMN" else "_" for letter in name)
    safe = safe.encode()[:_MAX_NAME_BYTES].decode(errors="ignore").lstrip("-. ").rstrip(". ")
    if safe == name and not _RESERVED_ON_WINDOWS.fullmatch(name.partition(".")[0].rstrip()):
        return name
    return f"{safe.replace('.', '_')}-{digest(name.encode())[:8]}".lstrip("-")
