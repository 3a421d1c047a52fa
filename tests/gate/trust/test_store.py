import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gate.trust.helpers import OTHER_PASSPHRASE, PASSPHRASE, files_in, sql
from wardgate_gate.errors import Refusal
from wardgate_gate.trust import database, items, keyring
from wardgate_gate.trust.database import Damaged
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.store import Store


@pytest.mark.parametrize("cached", [False, True])
def test_the_store_behaves_like_a_dictionary(store, monkeypatch, cached):
    if cached:
        store.database.keep_to_itself()
    monkeypatch.setattr(items, "PART_BYTES", 10_000)
    rng, expected = random.Random(0), {}
    kinds, keys = ["a", "a/", ""], ["", "/", "b", "b%", "b_1", "é\0", "B"]
    for _ in range(300):
        kind, key = rng.choice(kinds), rng.choice(keys)
        if rng.random() < 0.3:
            store.delete(kind, key)
            expected.pop((kind, key), None)
        else:
            expected[kind, key] = rng.randbytes(rng.choice([0, 1, 9_999, 10_000, 10_001, 50_000]))
            store.put(kind, key, expected[kind, key])
        kind, key = rng.choice(kinds), rng.choice(keys)
        assert store.get(kind, key) == expected.get((kind, key))
        assert store.keys(kind, key) == sorted(k for of, k in expected if of == kind and k.startswith(key))


def test_a_store_that_caches_its_reads_forgets_what_was_rolled_back(store):
    def seen():
        return store.get("a", "b"), store.stamp("a", "b"), store.keys("a")

    store.database.keep_to_itself()
    store.put("a", "b", b"kept")
    before = seen()
    with pytest.raises(KeyError), store.transaction():
        store.put("a", "b", b"undone")
        store.put("a", "c", b"undone")
        assert all(now != earlier for now, earlier in zip(seen(), before, strict=True))
        raise KeyError
    assert seen() == before


def test_a_live_workspace_reopens_only_with_its_passphrase(tmp_path, site):
    with Store.create(tmp_path, "analyst", "caf\u00e9 and three words") as store:
        store.save("card", "own", site.card)
        assert b'"memory_kib":65536' in sql(store, "SELECT slot FROM keyring")[0][0]
    before = files_in(tmp_path)
    with pytest.raises(Refusal, match="not the passphrase"):
        Store.open(tmp_path, None, OTHER_PASSPHRASE)
    with pytest.raises(Refusal, match="already holds a workspace"):
        Store.create(tmp_path, "analyst", OTHER_PASSPHRASE, rehearsal=True)
    with Store.open(tmp_path, None, "cafe\u0301 and three words") as store:
        assert (store.person, store.folder, store.rehearsal) == ("analyst", tmp_path, False)
        assert (store.load(Card, "card", "own"), store.load(Card, "card", "other")) == (site.card, None)
        assert sql(store, "PRAGMA synchronous") == [(3,)]
    assert files_in(tmp_path) == before


def test_a_refused_workspace_leaves_no_folder(tmp_path):
    with pytest.raises(Refusal, match="at least 12"):
        Store.create(tmp_path / "new", "analyst", "short")
    with pytest.raises(Refusal, match="printable"):
        Store.create(tmp_path / "new", "", PASSPHRASE)
    with pytest.raises(Refusal, match="no workspace"):
        Store.open(tmp_path / "new", None, PASSPHRASE)
    assert not list(tmp_path.iterdir())


def test_a_creation_that_was_cut_short_can_be_repeated(tmp_path):
    (tmp_path / "workspace.db").touch()
    with pytest.raises(Refusal, match="no workspace"):
        Store.open(tmp_path, None, PASSPHRASE)
    with Store.create(tmp_path, "analyst", PASSPHRASE, rehearsal=True) as store:
        assert store.rehearsal


def test_a_rehearsal_cannot_be_marked_live(store):
    keyring.grant(store.database, keyring.WorkspaceKey(store.key.secret, rehearsal=False), "analyst", PASSPHRASE)
    with pytest.raises(Damaged):
        Store.open(store.folder, None, PASSPHRASE)


def test_nothing_is_in_the_clear_even_in_the_journal(tmp_path, site):
    with Store.create(tmp_path, "first person", PASSPHRASE) as store:
        store.put("identity", "", site.to_secret())
        store.put("cohort", "stroke-study", b"patient 4711 died" * 100)
        with store.transaction():
            store.delete("cohort", "stroke-study")
            Ledger(store, site).append("released", title="Outcomes after stroke")
            during = files_in(tmp_path)
    assert len(during) == 2
    everything = b"".join([*during.values(), *files_in(tmp_path).values()])
    secrets = ["patient 4711", "cohort", "stroke", "released", "reviewer", site.name, PASSPHRASE]
    secrets = [*map(str.encode, secrets), site.to_secret()[-60:], store.key.secret]
    assert not [secret for secret in secrets if secret in everything]


def test_a_deleted_value_is_overwritten(store):
    store.put("cohort", "", bytes(50_000))
    [(stored,)] = sql(store, "SELECT data FROM items WHERE length(data) > 50000")
    pieces = [stored[at : at + 32] for at in range(0, 50_000, 1000)]
    assert any(piece in store.database.path.read_bytes() for piece in pieces)
    store.delete("cohort", "")
    assert not any(piece in store.database.path.read_bytes() for piece in pieces)


@pytest.mark.parametrize(
    "tampering",
    [
        "DELETE FROM items WHERE label = ?1 AND part = 3",
        "DELETE FROM items WHERE label = ?1 AND part = 1",
        "UPDATE items SET part = 9 WHERE label = ?1 AND part = 1",
        "UPDATE items SET data = 'text' WHERE label = ?1",
        "UPDATE items AS a SET data = (SELECT data FROM items WHERE label != ?1 AND kind = a.kind AND part = a.part)"
        " WHERE label = ?1",
    ],
)
def test_a_value_that_was_cut_reordered_or_swapped_is_refused(store, monkeypatch, tampering):
    monkeypatch.setattr(items, "PART_BYTES", 20_000)
    store.put("policy", "strict", b"s" * 80_000)
    store.put("policy", "loose", b"l" * 80_000)
    sql(store, tampering, store._items.address("policy", "strict")[1])
    with pytest.raises(Damaged):
        store.get("policy", "strict")


def test_a_failed_transaction_undoes_only_itself(store):
    with store.transaction():
        store.put("k", "outer", b"")
        with pytest.raises(KeyboardInterrupt), store.transaction():
            store.put("k", "inner", b"")
            raise KeyboardInterrupt
    with pytest.raises(ZeroDivisionError), store.transaction():
        with store.transaction():
            store.delete("k", "outer")
        raise ZeroDivisionError
    assert store.keys("k") == ["outer"]


def test_a_full_disk_changes_nothing(store):
    store.put("k", "kept", b"before")
    sql(store, "PRAGMA max_page_count = 20")
    with pytest.raises(Refusal, match="is full"), store.transaction():
        store.put("k", "kept", b"after")
        store.put("k", "large", bytes(500_000))
    assert (store.keys("k"), store.get("k", "kept")) == (["kept"], b"before")


@pytest.mark.parametrize("writes_again", [False, True])
def test_carrying_on_after_a_full_disk_commits_no_half_step(store, writes_again):
    sql(store, "PRAGMA max_page_count = 20")
    with pytest.raises(Refusal, match="Nothing was changed"), store.transaction():
        store.put("k", "first half", b"")
        with pytest.raises(Refusal, match="is full"):
            store.put("k", "large", bytes(500_000))
        if writes_again:
            store.put("k", "second half", b"")
    assert store.keys("k") == []


def test_a_read_only_workspace_can_be_audited_but_not_changed(store, site):
    ledger = Ledger(store, site)
    ledger.append("accepted")
    sql(store, "PRAGMA query_only = ON")
    with pytest.raises(Refusal, match="read-only"):
        ledger.append("released")
    assert ledger.verify().count == 1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not move an open file")
def test_a_vanished_folder_is_refused(tmp_path):
    with Store.create(tmp_path / "drive", "analyst", PASSPHRASE) as store:
        (tmp_path / "drive").rename(tmp_path / "gone")
        before = files_in(tmp_path)
        with pytest.raises(Refusal, match="Nothing was changed"):
            store.put("k", "", b"")
    assert files_in(tmp_path) == before


def test_a_second_copy_waits_its_turn(store, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.01)
    with Store.open(store.folder, None, PASSPHRASE) as second:
        with store.transaction():
            with pytest.raises(Refusal, match="Another copy"):
                second.put("k", "", b"second")
            store.put("k", "", b"first")
        assert second.get("k") == b"first"


def test_threads_take_turns(store):
    def count(_):
        with store.transaction():
            store.put("k", "", (store.get("k") or b"") + b"x")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(100)))
    assert store.get("k") == b"x" * 100


def test_a_process_that_dies_while_writing_leaves_the_state_before(tmp_path):
    script = f"""
import os, pathlib, sys
from wardgate_gate.trust.store import Store
store = Store.create(pathlib.Path(sys.argv[1]), "analyst", {PASSPHRASE!r})
store.put("k", "", b"before")
with store.transaction():
    store.put("k", "", bytes(10_000_000))
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 9
    assert (tmp_path / "workspace.db").stat().st_size > 5_000_000
    with Store.open(tmp_path, None, PASSPHRASE) as store:
        assert store.get("k") == b"before"


def test_a_corrupt_file_gives_the_right_values_or_a_refusal(store):
    for number in range(30):
        store.put("k", str(number), bytes(200))
    store.close()
    path, rng, refused = store.database.path, random.Random(0), 0
    original = path.read_bytes()
    for _ in range(400):
        data = bytearray(original)
        page = rng.randrange(len(data) // 4096) * 4096
        data[page + rng.choice([rng.randrange(120), -1 - rng.randrange(400) + 4096])] = rng.randrange(256)
        path.write_bytes(data)
        try:
            with Store.open(store.folder, None, PASSPHRASE) as damaged:
                assert [damaged.get("k", str(number)) for number in range(30)] == [bytes(200)] * 30
        except Refusal:
            refused += 1
    assert refused > 100


def test_a_newer_format_is_refused(store):
    sql(store, f"PRAGMA user_version = {database.FORMAT_VERSION + 1}")
    with pytest.raises(Refusal, match="newer version"):
        Store.open(store.folder, None, PASSPHRASE)
