"""An author's signature on a plugin. It travels inside the wheel, and covers the hash of the plugin's files."""

import base64
import hashlib
import io
import re
import zipfile
import zlib
from importlib import metadata
from pathlib import Path
from typing import Literal

from wardgate.methods.catalogue import Plugin, hash_of_files
from wardgate.system.files import read_file, write_file
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record, digest
from wardgate_gate.trust.dsse import MIB, read_record
from wardgate_gate.trust.envelope import sign_alone, verify_alone
from wardgate_gate.trust.identity import Card, Identity

SIGNATURE_FILE = "wardgate-signature.json"
SIGNATURE_TYPE = "application/vnd.wardgate.plugin+json"
MAX_WHEEL_BYTES = 500 * MIB  # packed, and unpacked
_WHAT = "plugin's signature"


class _Signed(Record):
    version: Literal[1] = 1
    hashes: dict[str, str]  # by method


def author_of(plugin: Plugin, files_hash: str) -> Card | None:
    """Who signed exactly these files. Anyone can make a card, so it counts only once its fingerprint is compared."""
    try:
        text = plugin.distribution.read_text(SIGNATURE_FILE) or ""
        card, payload = verify_alone(text.encode(), SIGNATURE_TYPE, _WHAT)
        return card if read_record(_Signed, payload, _WHAT).hashes.get(plugin.method) == files_hash else None
    except (Refusal, UnicodeError):
        return None


def sign_wheel(identity: Identity, wheel: Path) -> dict[str, str]:
    """Put a signature into the wheel, in place of any earlier one. Gives each method's hash."""
    try:
        with zipfile.ZipFile(io.BytesIO(read_file(wheel, MAX_WHEEL_BYTES, "wheel"))) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WHEEL_BYTES:
                raise Refusal(f"{wheel} unpacks to over {MAX_WHEEL_BYTES // MIB} MB, too much to sign.")
            members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
            files = {name: archive.read(name) for name in members}
            (info,) = (folder for folder in zipfile.Path(archive).iterdir() if folder.name.endswith(".dist-info"))
            points = metadata.PathDistribution(info).entry_points.select(group="wardgate")
        record = files[record_name := f"{info.name}/RECORD"].decode().splitlines()
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError):
        raise Refusal(f"{wheel} is not a sound wheel. Build it again with pip wheel.") from None
    if not points:
        raise Refusal(f"{wheel} provides no Wardgate method. Give it an entry point in the group wardgate.")

    installed = {place: digest(data) for name, data in files.items() if (place := _installed_as(name))}
    hashes = {point.name: hash_of_files(point.name, point.module, installed) for point in points}
    name = f"{info.name}/{SIGNATURE_FILE}"
    files[name] = sign_alone(identity, SIGNATURE_TYPE, _Signed(hashes=hashes).to_bytes())
    checksum = base64.urlsafe_b64encode(hashlib.sha256(files[name]).digest()).decode().rstrip("=")
    lines = [line for line in record if line and not line.startswith(f"{name},")]
    files[record_name] = "\n".join([*lines, f"{name},sha256={checksum},{len(files[name])}", ""]).encode()

    with zipfile.ZipFile(signed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(members.get(name, name), data)
    write_file(wheel, signed.getvalue(), verify=True)
    return hashes


def _installed_as(name: str) -> str | None:
    """Where a wheel's file lands among the packages. Its scripts, headers and data land elsewhere."""
    if moved := re.fullmatch(r"[^/]+\.data/([^/]+)/(.+)", name):
        return moved[2] if moved[1] in ("purelib", "platlib") else None
    return name
