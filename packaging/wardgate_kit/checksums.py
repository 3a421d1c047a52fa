"""Lists of SHA-256 hashes, in the format that `sha256sum --check` reads."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

SUMS, PLUGINS = "SHA256SUMS", "plugins"
_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_sums(path: Path) -> dict[str, str]:
    lines = (line.partition("  ") for line in path.read_text("utf-8", "replace").splitlines())
    return {name: digest for digest, _, name in lines}


def write_sums(path: Path, hashes: Mapping[str, str]) -> None:
    path.write_text("".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes)), encoding="utf-8", newline="\n")


def kit_hashes(kit: Path) -> dict[str, str]:
    """Outside plugins are left out: a workspace approves those by hashes of their own."""
    files = {path.relative_to(kit).as_posix(): path for path in kit.rglob("*") if path.is_file()}
    return {
        name: file_hash(path)
        for name, path in files.items()
        if name != SUMS and not name.startswith(f"{PLUGINS}/") and path.name not in _FILE_BROWSERS
    }


def differences(kit: Path) -> list[str]:
    listed, found = read_sums(kit / SUMS), kit_hashes(kit)
    return [
        f"{'missing' if name not in found else 'changed' if name in listed else 'added'}: {name}"
        for name in sorted(listed | found)
        if listed.get(name) != found.get(name)
    ]
