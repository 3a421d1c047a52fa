import subprocess
import sys

import pytest

from tests.gate.trust.helpers import OTHER_PASSPHRASE, PASSPHRASE, files_in, sql
from tests.support.scanner import held
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.backup import back_up, restore
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People, recover
from wardgate_gate.trust.store import Store


@pytest.fixture
def backup(store, tmp_path):
    store.put("cohort", "stroke-study", b"patient 4711" * 1000)
    back_up(store, tmp_path / "site.wgbackup")
    return tmp_path / "site.wgbackup"


def test_a_dead_laptop_is_restored_and_knows_that_it_is_behind(store, backup, site, tmp_path):
    ledger = Ledger(store, site)
    key = People(store, ledger).new_recovery_key()
    back_up(store, backup)
    at_backup = ledger.head()
    ledger.append("released")

    restore(backup, tmp_path / "new")
    with Store.open(tmp_path / "new", None, PASSPHRASE) as restored:
        assert restored.get("cohort", "stroke-study") == b"patient 4711" * 1000
        assert restored.rehearsal
    with recover(tmp_path / "new", key, "analyst", OTHER_PASSPHRASE) as restored:
        assert Ledger(restored, site).verify() == at_backup
        assert not Ledger(restored, site).contains(ledger.head())
    assert sorted(path.name for path in files_in(tmp_path)) == ["site.wgbackup", "workspace.db", "workspace.db"]


def test_a_backup_shows_no_kind_key_or_value(backup):
    assert not [word for word in (b"cohort", b"stroke", b"patient", b"admin") if word in backup.read_bytes()]


def test_nothing_but_an_earlier_backup_is_overwritten(store, backup, tmp_path):
    before = files_in(tmp_path)
    with pytest.raises(Refusal, match="already holds a workspace"):
        restore(backup, store.folder)
    with pytest.raises(Refusal, match="is not a backup"):
        back_up(store, store.database.path)
    with pytest.raises(Refusal, match="drive is connected"):
        back_up(store, tmp_path / "unplugged" / "site.wgbackup")
    assert files_in(tmp_path) == before


def test_a_damaged_workspace_does_not_replace_a_good_backup(store, backup, tmp_path):
    sql(store, "UPDATE items SET data = zeroblob(100) WHERE length(data) > 10000")
    before = files_in(tmp_path)
    with pytest.raises(Refusal, match="damaged"):
        back_up(store, backup)
    assert files_in(tmp_path) == before


def test_a_damaged_backup_is_refused(backup, tmp_path):
    data = backup.read_bytes()
    for damaged in (b"", data[:-1], data[:5000] + b"\xff" + data[5001:]):
        backup.write_bytes(damaged)
        with pytest.raises(Refusal, match="damaged or incomplete"):
            restore(backup, tmp_path / "new")
    with pytest.raises(Refusal, match="cannot be read"):
        restore(tmp_path / "absent", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_backup_waits_for_a_virus_scanner(store, backup, monkeypatch):
    before = backup.read_bytes()
    with held(backup, monkeypatch):
        back_up(store, backup)
    assert backup.read_bytes() != before


def test_what_a_killed_backup_left_is_removed_at_the_next_sign_in(tmp_path):
    script = f"""
import os, pathlib, sys
from wardgate_gate.trust import backup, store
store.Store.check = lambda _: os._exit(9)
backup.back_up(store.Store.open(pathlib.Path(sys.argv[1]), None, {PASSPHRASE!r}), pathlib.Path(sys.argv[2]))
"""
    folder, stick = tmp_path / "site", tmp_path / "stick"
    stick.mkdir()
    Workspace.create(folder, "Northgate", "analyst", PASSPHRASE).close()
    subprocess.run([sys.executable, "-c", script, folder, stick / "site.wgbackup"], check=False)
    assert [path.suffix for path in stick.iterdir()] == [".partial"]
    Workspace.open(folder, None, PASSPHRASE).close()
    assert [path.name for path in files_in(tmp_path)] == ["workspace.db"]
