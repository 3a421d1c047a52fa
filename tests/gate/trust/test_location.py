"""Synced folders, network drives, long paths and a second login."""

import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.gate.trust.helpers import PASSPHRASE
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.trust import keyring, location
from wardgate_gate.trust.backup import back_up, restore
from wardgate_gate.trust.store import Store

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no mounts or group bits")


@pytest.fixture(autouse=True)
def cheap_passphrases(monkeypatch):
    monkeypatch.setattr(keyring, "_LIVE_COST", keyring._REHEARSAL_COST)


@pytest.fixture(params=["named", "announced", pytest.param("mounted", marks=posix_only)])
def unsafe(request, tmp_path, monkeypatch):
    folder = tmp_path / ("OneDrive - St Mary's" if request.param == "named" else "files")
    if request.param == "announced":
        monkeypatch.setenv("OneDriveCommercial", str(folder))
    if request.param == "mounted":
        mounts = [
            SimpleNamespace(mountpoint="/", fstype="ext4"),
            SimpleNamespace(mountpoint=str(folder), fstype="cifs"),
        ]
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    return folder / "Documents" / "Wardgate"


def test_no_workspace_is_made_or_restored_where_sqlite_is_unsafe(unsafe, store, tmp_path):
    back_up(store, tmp_path / "site.wgbackup")
    for make in (
        lambda: Store.create(unsafe, "analyst", PASSPHRASE),
        lambda: restore(tmp_path / "site.wgbackup", unsafe),
    ):
        with pytest.raises(Refusal, match=r"(OneDrive or|network drive).*own disk"):
            make()
    assert not unsafe.exists()


def test_a_workspace_that_is_already_there_can_be_read_backed_up_and_moved(unsafe, tmp_path):
    Workspace.create(tmp_path / "site", "Northgate", "analyst", PASSPHRASE).close()
    shutil.copytree(tmp_path / "site", unsafe)
    with Workspace.open(unsafe, None, PASSPHRASE) as workspace:
        assert workspace.ledger.verify().count == 1 and workspace.studies() == []
        workspace.back_up(unsafe.parent / "site.wgbackup")
        with pytest.raises(Refusal, match="move the whole folder"):
            workspace.people.new_recovery_key()
    with Workspace.open(unsafe.rename(tmp_path / "OneDrive notes"), None, PASSPHRASE) as workspace:
        assert workspace.people.new_recovery_key()


@pytest.mark.parametrize(
    ("resolved", "is_share"),
    [(r"\\files\home\a", True), (r"\\?\UNC\files\home", True), (r"\\?\C:\a", False), (r"C:\a", False)],
)
def test_a_windows_share_is_known_by_its_resolved_path(resolved, is_share):
    assert bool(location._SHARE.match(resolved)) == is_share


def test_on_windows_the_folder_inherits_its_permissions(tmp_path, monkeypatch):
    modes = []
    monkeypatch.setattr(location, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "mkdir", lambda self, mode=0o777, **_: modes.append(mode))
    location.make_folder(tmp_path / "site")
    assert modes == [0o777]


@posix_only
@pytest.mark.parametrize(("parent", "folder", "group_writes"), [(0o2770, 0o770, True), (0o755, 0o700, False)])
def test_a_workspace_is_shared_only_in_a_folder_that_is(tmp_path, parent, folder, group_writes):
    tmp_path.chmod(parent)
    with Store.create(tmp_path / "site", "analyst", PASSPHRASE) as store:
        back_up(store, tmp_path / "site.wgbackup")
    restore(tmp_path / "site.wgbackup", tmp_path / "restored")
    for made in (tmp_path / "site", tmp_path / "restored"):
        assert made.stat().st_mode & 0o777 == folder
        assert bool((made / "workspace.db").stat().st_mode & 0o020) == group_writes


def test_a_workspace_and_its_backup_at_over_260_characters(tmp_path):
    deep = tmp_path.joinpath(*["Research and Development " * 2 + "folder"] * 5)
    with Store.create(deep / "site", "analyst", PASSPHRASE) as store:
        store.put("k", "", b"value")
        back_up(store, deep / "site.wgbackup")
    restore(deep / "site.wgbackup", deep / "restored")
    with Store.open(deep / "restored", None, PASSPHRASE) as restored:
        assert restored.get("k") == b"value" and len(os.fspath(restored.folder)) > 260
