"""Where a workspace's folder may be, and who may open it.

SQLite relies on file locks and on its journal staying beside the database. Network drives and synced folders break
both, which can damage the file, or let two copies of it release different replies to one task.
"""

import os
import re
import stat
import sys
from pathlib import Path

from wardgate_gate.errors import Refusal

_ONEDRIVE_VARIABLES = ("OneDrive", "OneDriveCommercial", "OneDriveConsumer")
_SYNCED_FOLDER = re.compile(
    r"/(OneDrive( - [^/]+)?|Dropbox( \([^/]+\))?|iCloudDrive|My Drive|Library/(CloudStorage|Mobile Documents))/", re.I
)
_NETWORK_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "fuse.sshfs", "fuse.rclone"}
# Windows resolves a mapped drive's letter to its share.
_SHARE = re.compile(r"\\\\(\?\\UNC\\|[^?.])", re.I)


def unsafe_place(folder: Path) -> str | None:
    """Such as "on a network drive", or None on this computer's own disk."""
    folder = _resolved(folder)
    plain = Path(str(folder).removeprefix("\\\\?\\"))
    roots = [_resolved(Path(os.environ[name])) for name in _ONEDRIVE_VARIABLES if os.environ.get(name)]
    if any(map(plain.is_relative_to, roots)) or _SYNCED_FOLDER.search(f"{plain.as_posix()}/"):
        return "in a folder that OneDrive or a similar service copies"
    if _SHARE.match(str(folder)) or _file_system(folder) in _NETWORK_SYSTEMS:
        return "on a network drive"
    return None


def _resolved(folder: Path) -> Path:
    try:
        return folder.resolve()
    except OSError:  # some drivers cannot resolve a path
        return folder.absolute()


def make_folder(folder: Path, *, check_place: bool = True) -> None:
    """Make a new workspace's folder. Whoever may use the folder that holds it may open it, given a passphrase."""
    place = unsafe_place(folder) if check_place else None
    if place:
        raise Refusal(
            f"{folder} is {place}, where a workspace can be damaged. Choose a folder on this computer's own disk. "
            "Backups and bundles are safe to keep there."
        )
    if sys.platform == "win32":
        folder.mkdir(parents=True, exist_ok=True)  # a mode of 0o700 would drop the inherited permissions
        return
    is_new = not folder.exists()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if is_new and _is_shared(folder.parent):
        folder.chmod(0o2770)


def share_file(path: Path) -> None:
    """SQLite's own files are never writable by a group. Its journal takes the database's permissions."""
    if sys.platform != "win32" and _is_shared(path.parent):
        path.chmod(0o660)


def _is_shared(folder: Path) -> bool:
    """A folder that is set up for a group to write in."""
    shared = stat.S_ISGID | stat.S_IWGRP
    return folder.stat().st_mode & shared == shared


def _file_system(folder: Path) -> str:
    if sys.platform == "win32":
        return ""
    import psutil

    mounts = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((mounts[str(place)] for place in (folder, *folder.parents) if str(place) in mounts), "")
