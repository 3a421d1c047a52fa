"""Finding the bundles in a file: a bundle itself, its text form, a saved email, a zip, or one inside another."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePath

from wardgate.transport import mail
from wardgate.transport.text import from_text
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.bundle import BUNDLE_SUFFIX, MAX_BUNDLE_BYTES
from wardgate_gate.trust.dsse import MIB

MAX_BYTES = 2 * MAX_BUNDLE_BYTES  # of a file, and of all that it unpacks to
MAX_PARTS = 5000
MAX_NESTING = 3
SUFFIXES = (BUNDLE_SUFFIX, ".eml", ".msg", ".htm", ".html", ".zip", ".txt")
_BY_HAND = "Open it yourself, save the bundle that it holds, and import that."
# What the libraries raise on a damaged file.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    RuntimeError,
    ValueError,
    LookupError,
    EOFError,
    OSError,
    OverflowError,
)


def bundles_in(name: str, data: bytes) -> list[bytes]:
    """They are still to be verified."""
    try:
        return list(dict.fromkeys(_Unpacker().unpack(name, data, 0)))
    except _DAMAGE:
        raise Refusal(f"This email or zip is damaged, or has a password. {_BY_HAND}") from None


class _Unpacker:
    def __init__(self) -> None:
        self._bytes, self._parts = 0, 0

    def _check_limits(self, parts: int, size: int, depth: int) -> None:
        """Before unpacking so many more parts and bytes."""
        self._bytes, self._parts = self._bytes + size, self._parts + parts
        if self._bytes > MAX_BYTES or self._parts > MAX_PARTS or depth > MAX_NESTING:
            raise Refusal(
                f"This file holds too much: the limits are {MAX_BYTES // MIB} MB, {MAX_PARTS} files, "
                f"and {MAX_NESTING} files one inside another. {_BY_HAND}"
            )

    def unpack(self, name: str, data: bytes, depth: int) -> Iterator[bytes]:
        suffix = PurePath(name).suffix.lower()
        # A gateway may rename an attachment, and a file with the right name deserves to be called damaged.
        if data.startswith(b"wardgate-bundle/") or suffix == BUNDLE_SUFFIX:
            yield data
        elif suffix == ".eml":
            self._check_limits(data.count(b"\n--"), len(data), depth + 1)
            for part_name, part in mail.parts(data):
                yield from self.unpack(part_name, part, depth + 1)
        elif suffix == ".msg":
            self._check_limits(0, 0, depth + 1)
            for part_name, part in mail.outlook_parts(data, lambda size: self._check_limits(1, size, depth + 1)):
                yield from self.unpack(part_name, part, depth + 1)
        elif suffix == ".zip":
            yield from self._unzip(data, depth + 1)
        else:
            texts = from_text(mail.without_markup(data) if suffix in (".htm", ".html") else data)
            self._check_limits(len(texts), 0, depth)
            yield from texts

    def _unzip(self, data: bytes, depth: int) -> Iterator[bytes]:
        self._check_limits(data.count(b"PK\x01\x02"), 0, depth)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(SUFFIXES) and not member.filename.startswith("__MACOSX/")
            ]
            self._check_limits(0, sum(member.file_size for member in members), depth)
            for member in members:
                # Only these two stop inflating at the size that was asked for.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Refusal(f"This zip uses an unusual kind of compression. {_BY_HAND}")
                with archive.open(member) as file:
                    content = file.read(member.file_size + 1)
                yield from self.unpack(member.filename, content, depth)
