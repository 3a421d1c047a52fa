import pytest

from tests.gate.trust.helpers import OTHER_PASSPHRASE, PASSPHRASE, files_in, sql
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People, people_in, recover
from wardgate_gate.trust.store import Store


@pytest.fixture
def people(store, site):
    people = People(store, Ledger(store, site))
    people.add("officer", OTHER_PASSPHRASE, ["reviewer"])
    return people


def test_each_person_has_their_own_passphrase_and_roles(store, people):
    assert people.names() == people_in(store.folder) == ["analyst", "officer"]
    assert people.roles("analyst") == ("analyst", "reviewer", "admin")
    with pytest.raises(Refusal, match="That is not"):
        Store.open(store.folder, "officer", PASSPHRASE)
    for unclear in (None, "nobody", ""):
        with pytest.raises(Refusal, match="analyst, officer"):
            Store.open(store.folder, unclear, PASSPHRASE)
    with Store.open(store.folder, "officer", OTHER_PASSPHRASE) as theirs:
        officer = People(theirs)
        officer.require("reviewer")
        for forbidden in (
            lambda: officer.add("third", PASSPHRASE, ["admin"]),
            lambda: officer.set_roles("officer", ["admin"]),
            lambda: officer.remove("analyst"),
            officer.new_recovery_key,
        ):
            with pytest.raises(Refusal, match=r"needs the admin role.*has it: analyst"):
                forbidden()


def test_a_slot_cannot_be_used_under_another_name(store, people):
    sql(store, "UPDATE keyring SET slot = (SELECT slot FROM keyring WHERE person = 'officer')")
    with pytest.raises(Refusal, match="That is not"):
        Store.open(store.folder, "analyst", OTHER_PASSPHRASE)


@pytest.mark.parametrize(
    ("step", "arguments", "message"),
    [
        ("add", ("Officer ", PASSPHRASE, ["analyst"]), "already has"),
        ("add", ("", PASSPHRASE, ["analyst"]), "printable"),
        ("add", ("third", "short", ["analyst"]), "too short"),
        ("add", ("third", PASSPHRASE, ["owner"]), "these roles"),
        ("add", ("third", PASSPHRASE, []), "these roles"),
        ("remove", ("analyst",), "last admin"),
        ("remove", ("nobody",), "not one of"),
        ("set_roles", ("analyst", ["analyst"]), "last admin"),
        ("change_passphrase", (" " * 20,), "too short"),
    ],
)
def test_a_refused_change_changes_nothing(store, people, step, arguments, message):
    before = files_in(store.folder)
    with pytest.raises(Refusal, match=message):
        getattr(people, step)(*arguments)
    assert files_in(store.folder) == before


def test_a_removed_person_stays_out(store, people):
    [(slot,)] = sql(store, "SELECT slot FROM keyring WHERE person = 'officer'")
    with Store.open(store.folder, "officer", OTHER_PASSPHRASE) as still_open:
        people.remove("officer")
        with pytest.raises(Refusal, match="Sign in again"):
            People(still_open).require("reviewer")
        with pytest.raises(Refusal, match="Sign in again"):
            People(still_open).change_passphrase(PASSPHRASE)
    assert people_in(store.folder) == ["analyst"]
    sql(store, "INSERT INTO keyring VALUES ('officer', ?)", slot)
    with pytest.raises(Refusal, match="altered"):
        Store.open(store.folder, "officer", OTHER_PASSPHRASE)


def test_a_changed_passphrase_replaces_the_old_one(store, people):
    people.change_passphrase("a brand new passphrase")
    with pytest.raises(Refusal, match="That is not"):
        Store.open(store.folder, "analyst", PASSPHRASE)
    with Store.open(store.folder, "analyst", "a brand new passphrase") as again:
        assert again.key == store.key


def test_changes_are_in_the_ledger_and_secrets_are_not(store, people, site):
    people.set_roles("officer", ["admin"])
    people.change_passphrase(OTHER_PASSPHRASE)
    key = people.new_recovery_key()
    people.remove("officer")
    ledger = Ledger(store, site)
    events = ["person added", "roles changed", "passphrase changed", "recovery key made", "person removed"]
    assert [entry.event for entry in ledger.entries() if entry.event != "workspace encrypted again"] == events
    assert key.encode() not in ledger.export() and OTHER_PASSPHRASE.encode() not in ledger.export()


def test_only_the_latest_recovery_key_recovers(store, people):
    with pytest.raises(Refusal, match="That is not"):
        recover(store.folder, "", "officer", PASSPHRASE)
    old, key = people.new_recovery_key(), people.new_recovery_key()
    before = files_in(store.folder)
    with pytest.raises(Refusal, match="That is not"):
        recover(store.folder, old, "officer", PASSPHRASE)
    with pytest.raises(Refusal, match="too short"):
        recover(store.folder, key, "successor", "short")
    assert files_in(store.folder) == before

    recover(store.folder, key.lower().replace("-", " "), "officer", PASSPHRASE).close()
    recover(store.folder, key, "successor", PASSPHRASE).close()
    for name, roles in [("officer", ("reviewer",)), ("successor", ("analyst", "reviewer", "admin"))]:
        with Store.open(store.folder, name, PASSPHRASE) as again:
            assert People(again).roles(name) == roles
