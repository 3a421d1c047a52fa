"""An old passphrase and an old copy of the file open nothing that is stored later."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.gate.trust.helpers import OTHER_PASSPHRASE, PASSPHRASE, files_in, sql
from tests.released import stored
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.trust import keyring
from wardgate_gate.trust.backup import back_up
from wardgate_gate.trust.cipher import encrypt
from wardgate_gate.trust.database import Damaged, Database
from wardgate_gate.trust.people import People, recover
from wardgate_gate.trust.store import Store

NEW_PASSPHRASE = "a brand new passphrase"


@pytest.fixture
def recovery_key(store):
    people = People(store)
    people.add("officer", OTHER_PASSPHRASE, ["reviewer"])
    people.add("leaver", OTHER_PASSPHRASE, ["analyst"])
    store.put("cohort", "stroke", b"before")
    store.put("", "", b"")
    return people.new_recovery_key()


def opens_with(folder, key):
    with Store(Database.of_workspace(folder), key, "analyst") as store:
        try:
            store.check()
        except Refusal:
            return False
    return True


def write_format_1_slot(store, person, passphrase):
    salt, cost = os.urandom(16), keyring._REHEARSAL_COST
    wrapped = encrypt(keyring._stretch(passphrase, salt, cost), person.encode(), store.key.to_bytes())
    slot = keyring._Slot(cost=cost, salt=salt, wrapped=wrapped).model_dump_json(exclude={"card", "sealed"})
    sql(store, "INSERT OR REPLACE INTO keyring VALUES (?, ?)", person, slot.encode())


@pytest.mark.parametrize("change", ["remove", "passphrase", "recover", "recovery key"])
def test_the_old_key_opens_nothing_and_everyone_else_still_gets_in(store, recovery_key, change):
    old_key, old_rows = store.key, sql(store, "SELECT label, data FROM items")
    if change == "remove":
        People(store).remove("leaver")
    elif change == "passphrase":
        People(store).change_passphrase(NEW_PASSPHRASE)
    elif change == "recover":
        recover(store.folder, recovery_key, "analyst", NEW_PASSPHRASE).close()
    else:
        recovery_key = People(store).new_recovery_key()
    assert not opens_with(store.folder, old_key)
    assert not [part for row in old_rows for part in row if part in store.database.path.read_bytes()]
    with Store.open(store.folder, "officer", OTHER_PASSPHRASE) as officer:
        assert (officer.get("cohort", "stroke"), officer.get("", "")) == (b"before", b"")
        assert opens_with(store.folder, officer.key) and not People(officer).key_waits_for()
    with recover(store.folder, recovery_key, "successor", PASSPHRASE) as recovered:
        assert recovered.keys("cohort") == ["stroke"]


def test_an_old_passphrase_with_its_old_slot_cannot_unseal_the_new_key(store):
    [(old,)] = sql(store, "SELECT slot FROM keyring")
    People(store).change_passphrase(NEW_PASSPHRASE)
    [(new,)] = sql(store, "SELECT slot FROM keyring")
    mixed = keyring._Slot.from_bytes(old).replace(sealed=keyring._Slot.from_bytes(new).sealed)
    sql(store, "UPDATE keyring SET slot = ?", mixed.to_bytes())
    with pytest.raises(Damaged):
        Store.open(store.folder, None, PASSPHRASE)


def test_a_copy_that_is_still_open_neither_reads_nothing_nor_writes(store, recovery_key, tmp_path):
    with Store.open(store.folder, "officer", OTHER_PASSPHRASE) as other:
        People(store).remove("leaver")
        before = files_in(tmp_path)
        for step in (other.get, other.keys, other.stamp, other.delete, lambda *names: other.put(*names, b"")):
            with pytest.raises(Refusal, match="has a new key"):
                step("cohort", "stroke")
        with pytest.raises(Refusal, match="has a new key"):
            back_up(other, tmp_path / "site.wgbackup")
        assert files_in(tmp_path) == before


def test_a_replacement_that_is_rolled_back_leaves_the_old_key_in_use(store, recovery_key):
    old_key = store.key
    with pytest.raises(ZeroDivisionError), store.transaction():
        People(store).remove("leaver")
        raise ZeroDivisionError
    assert (store.key, store.get("cohort", "stroke")) == (old_key, b"before") and "leaver" in People(store).names()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="so many processes are only affordable by forking")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_kill_at_each_write_leaves_the_state_before(store, recovery_key, tmp_path):
    def remove_leaver(folder, writes):
        def count(statement):
            if statement.startswith(("INSERT", "DELETE", "COMMIT")) and next(writes, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        copy = Store.open(folder, "analyst", PASSPHRASE)
        for setting in ("journal_mode = DELETE", "cache_size = 1"):  # as when live, and half-done steps reach the file
            sql(copy, f"PRAGMA {setting}")
        with copy.database.reading() as connection:
            connection.set_trace_callback(count)
        People(copy).remove("leaver")

    for kills in range(200):
        folder = shutil.copytree(store.folder, tmp_path / str(kills))
        if (child := os.fork()) == 0:
            try:
                remove_leaver(folder, iter(range(kills)))
            finally:
                os._exit(0)
        killed = os.waitpid(child, 0)[1] != 0
        with Store.open(folder, "officer", OTHER_PASSPHRASE) as after:
            after.check()
            assert after.get("cohort", "stroke") == b"before"
            assert ("leaver" in People(after).names()) == (after.key == store.key) == killed
        if not killed:
            break
    assert 20 < kills < 199


def test_slots_of_format_1_hold_the_replacement_up_and_lock_nobody_out(tmp_path):
    with Workspace.create(tmp_path, "Northgate", "analyst", PASSPHRASE, rehearsal_seed=b"1") as workspace:
        for name in ("officer", "leaver"):
            workspace.people.add(name, PASSPHRASE, ["reviewer"])
        for holder in ("analyst", "officer", "leaver", keyring.RECOVERY):
            write_format_1_slot(workspace.store, holder, PASSPHRASE)
        sql(workspace.store, "PRAGMA user_version = 1")
        old_key = workspace.store.key

    with Workspace.of(Store.open(tmp_path, "analyst", PASSPHRASE)) as workspace:
        workspace.people.remove("leaver")
        assert "officer must sign in once, or be removed. An admin must" in workspace.people.key_waits_for()
        workspace.people.new_recovery_key()
        assert "recovery key" not in workspace.people.key_waits_for()
    with Workspace.of(Store.open(tmp_path, "officer", PASSPHRASE)) as workspace:
        assert not workspace.people.key_waits_for() and workspace.ledger.verify()
        assert workspace.ledger.entries()[-1].event == "workspace encrypted again"
    assert not opens_with(tmp_path, old_key)
    Store.open(tmp_path, "analyst", PASSPHRASE).close()
    with closing(sqlite3.connect(tmp_path / "workspace.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (2,)


def test_a_released_workspace_is_whole_under_its_new_key(tmp_path, host):
    def values(workspace):
        rows = sql(workspace.store, "SELECT DISTINCT kind, label FROM items")
        names = [(workspace.store._items.kind_at(row), workspace.store._items.key_at(row)) for row in rows]
        return {name: workspace.store.get(*name) for name in names if not name[0].startswith("trust/ledger")}

    folder = stored.unpack("mid-study/Northgate", tmp_path)
    with stored.open_workspace(folder, host) as workspace:
        before, old_key, person = values(workspace), workspace.store.key, workspace.store.person
        assert workspace.people.names() == [person]
        workspace.people.change_passphrase(NEW_PASSPHRASE)
        workspace.people.new_recovery_key()
    with Workspace.open(folder, person, NEW_PASSPHRASE, host=host) as workspace:
        assert workspace.store.key != old_key and values(workspace) == before and workspace.ledger.verify()
