"""The named people of a workspace, their roles and passphrases, and the recovery key.

Roles say who may do what in the app. Every passphrase unlocks the same workspace key, which is replaced whenever a
passphrase stops working, so that the old one and an old copy of the file open nothing that is stored later.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from wardgate_gate.errors import Refusal
from wardgate_gate.trust import keyring
from wardgate_gate.trust.database import Database, closing_on_failure
from wardgate_gate.trust.identity import check_name, grouped, ungrouped
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.store import PERSON, Person, Store
from wardgate_gate.trust.store import ROLES as ROLES
from wardgate_gate.trust.store import Role as Role

_KEY_DUE = "trust/key-due"


class People:
    """Given a ledger, each change is recorded in it, in the same transaction."""

    def __init__(self, store: Store, ledger: Ledger | None = None) -> None:
        self._store = store
        self._ledger = ledger

    def names(self) -> list[str]:
        return self._store.keys(PERSON)

    def roles(self, name: str) -> tuple[Role, ...]:
        person = self._store.load(Person, PERSON, name)
        if person is None:
            raise Refusal(f"{name} is not one of this workspace's people. They are: {', '.join(self.names())}.")
        return person.roles

    def require(self, role: Role) -> None:
        if role not in self.roles(self._store.person):
            raise Refusal(
                f"This step needs the {role} role, which {self._store.person} does not have. "
                f"Ask someone who has it: {', '.join(self._with_role(role)) or 'an admin can give it'}."
            )

    def add(self, name: str, passphrase: str, roles: Iterable[str]) -> None:
        with self._store.transaction():
            self.require("admin")
            self._check_new(name)
            person = _person(roles)
            keyring.grant(self._store.database, self._store.key, name, passphrase)
            self._store.save(PERSON, name, person)
            self._record("person added", name=name, roles=", ".join(person.roles))

    def set_roles(self, name: str, roles: Iterable[str]) -> None:
        with self._store.transaction():
            self.require("admin")
            before, person = self.roles(name), _person(roles)
            if "admin" not in person.roles:
                self._check_not_last_admin(name)
            self._store.save(PERSON, name, person)
            self._record("roles changed", name=name, before=", ".join(before), roles=", ".join(person.roles))

    def remove(self, name: str) -> None:
        """Their passphrase stops working here. It still opens copies and backups that were made before."""
        with self._store.transaction():
            self.require("admin")
            roles = self.roles(name)
            self._check_not_last_admin(name)
            keyring.revoke(self._store.database, name)
            self._store.delete(PERSON, name)
            self._record("person removed", name=name, roles=", ".join(roles))
            self._replace_key()

    def change_passphrase(self, new: str) -> None:
        """For the person who opened the store."""
        with self._store.transaction():
            self.roles(self._store.person)  # Another copy of the app may have removed them since.
            keyring.grant(self._store.database, self._store.key, self._store.person, new)
            self._record("passphrase changed")
            self._replace_key()

    def new_recovery_key(self) -> str:
        """A key to print and lock away. It replaces the last one, and opens only backups made from now on."""
        code = grouped(os.urandom(20).hex())
        with self._store.transaction():
            self.require("admin")
            replaces_one = keyring.has_recovery_key(self._store.database)
            keyring.grant(self._store.database, self._store.key, keyring.RECOVERY, ungrouped(code))
            self._record("recovery key made")
            if replaces_one:
                self._replace_key()
        return code

    def _replace_key(self) -> None:
        self._store.put(_KEY_DUE, "", b"")
        self.replace_key_if_due()

    def replace_key_if_due(self) -> None:
        """A slot of format 1 cannot be given a new key. Rather than lock its holder out, the replacement waits."""
        if self._store.get(_KEY_DUE) is None:
            return
        with self._store.transaction():
            if not keyring.outdated_holders(self._store.database):
                self._store.delete(_KEY_DUE)
                self._record("workspace encrypted again")
                self._store.replace_key()

    def key_waits_for(self) -> str:
        """What must still happen before the workspace key can be replaced, or nothing."""
        if self._store.get(_KEY_DUE) is None:
            return ""
        holders = keyring.outdated_holders(self._store.database)
        steps = [f"{name} must sign in once, or be removed." for name in holders if name != keyring.RECOVERY]
        if keyring.RECOVERY in holders:
            steps.append("An admin must make a new recovery key.")
        lead = "An old passphrase with an old copy of this workspace still opens it, until its key can be replaced."
        return " ".join([lead, *steps])

    def _with_role(self, role: Role) -> list[str]:
        return [name for name in self.names() if role in self.roles(name)]

    def _check_new(self, name: str) -> None:
        check_name(name)
        for taken in self.names():
            if taken.casefold().split() == name.casefold().split():
                raise Refusal(f"This workspace already has a person called {taken}. Choose another name.")

    def _check_not_last_admin(self, name: str) -> None:
        if self._with_role("admin") == [name]:
            raise Refusal(f"{name} is the last admin. Make someone else an admin first.")

    def _record(self, event: str, **details: str) -> None:
        if self._ledger is not None:
            self._ledger.append(event, **details)


def _person(roles: Iterable[str]) -> Person:
    wanted = set(roles)
    if not wanted or not wanted <= set(ROLES):
        raise Refusal(f"Give each person one or more of these roles: {', '.join(ROLES)}.")
    return Person(roles=tuple(role for role in ROLES if role in wanted))


def people_in(folder: Path) -> list[str]:
    """Who can sign in. These names are the only text in a workspace that is not encrypted."""
    with closing(Database.of_workspace(folder)) as database:
        return keyring.holders(database)


def recover(
    folder: Path, recovery_key: str, person: str, new_passphrase: str, record: Callable[[Store], object] | None = None
) -> Store:
    """Give `person` a new passphrase. Someone new is added with every role, as the last admin may have left.

    The ledger's key is inside the store, so `record` enters the recovery there, within the same transaction.
    """
    check_name(person)
    database = Database.of_workspace(folder)
    with closing_on_failure(database):
        database.check_structure()
        wrong = (
            "That is not this workspace's recovery key. Check it for typing mistakes. "
            "A restored backup needs the key that was current when the backup was made."
        )
        store = Store(database, keyring.unlock(database, keyring.RECOVERY, ungrouped(recovery_key), wrong), person)
        with store.transaction():
            was_known = store.get(PERSON, person) is not None
            if not was_known:
                People(store)._check_new(person)
                store.save(PERSON, person, Person(roles=ROLES))
            keyring.grant(database, store.key, person, new_passphrase)
            store.update_slot(keyring.RECOVERY, ungrouped(recovery_key))
            if record:
                record(store)
            if was_known:
                People(store)._replace_key()
    return store
