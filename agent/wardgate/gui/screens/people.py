"""Who may sign in, and in which roles."""

from collections.abc import Callable
from functools import partial

from wardgate.gui.kit.controls import Button, CheckList, field, line_edit
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import callout
from wardgate.gui.screen import Screen
from wardgate.gui.screens.welcome import NewPassphrase
from wardgate.gui.shell import Shell
from wardgate_gate.trust.people import ROLES, Role

_ROLES = "An analyst attaches and runs. A reviewer accepts and approves. An admin manages people, cards and the policy."


def open_people(shell: Shell) -> None:
    people = shell.workspace.people

    def load() -> tuple[dict[str, tuple[Role, ...]], str]:
        return {name: people.roles(name) for name in people.names()}, people.key_waits_for()

    shell.load(load, lambda found: People(shell, *found))


class People(Screen):
    place = "People"

    def __init__(self, shell: Shell, roles: dict[str, tuple[Role, ...]], key_waits_for: str) -> None:
        super().__init__(shell, "People", lead=_ROLES)
        self._roles, self._people = roles, shell.workspace.people
        rows = [(name, ", ".join(roles[name])) for name in roles]
        self._table = TableView("People", ("Person", "Roles"), rows, chosen=lambda _: None)
        self._table.choose(0)
        self.body(*([callout(key_waits_for)] if key_waits_for else []), self._table)
        self.bar(
            Button("Change my passphrase…", self._change_passphrase),
            None,
            Button("Remove…", self._remove),
            Button("Change roles…", self._change_roles),
            self.primary("Add a person…", self._add),
        )

    @property
    def _chosen(self) -> str:
        return list(self._roles)[self._table.current]

    def _record(self, job: Callable[[], object], done: str) -> None:
        self.shell.do("Recording", job, done, lambda: open_people(self.shell))

    def _add(self) -> None:
        name, roles, passphrase = line_edit(), CheckList(ROLES), NewPassphrase("Their passphrase")

        def add() -> None:
            given = (name.text().strip(), passphrase.value, roles.value)
            self._record(lambda: self._people.add(*given), f"Added {given[0]}.")

        fields = (field("Name", name), field("Roles", roles), passphrase.fields)
        self.shell.ask("Add a person", "Let them type their own passphrase.", {"Add": add}, *fields)

    def _change_roles(self) -> None:
        name, roles = self._chosen, CheckList(ROLES, self._roles[self._chosen])

        def change() -> None:
            self._record(partial(self._people.set_roles, name, roles.value), f"Changed the roles of {name}.")

        self.shell.ask(f"The roles of {name}", _ROLES, {"Change the roles": change}, field("Roles", roles))

    def _remove(self) -> None:
        name = self._chosen
        words = (
            "The workspace is encrypted again under a new key. Their passphrase still opens older copies and backups, "
            "so make a new backup, and destroy the old ones. If they saw the recovery key, make a new one too."
        )
        remove = {"Remove": lambda: self._record(lambda: self._people.remove(name), f"Removed {name}.")}
        self.shell.ask(f"Remove {name}?", words, remove)

    def _change_passphrase(self) -> None:
        passphrase = NewPassphrase()

        def change() -> None:
            self._record(partial(self._people.change_passphrase, passphrase.value), "Changed your passphrase.")

        words = "Backups from before now still open with the old one."
        self.shell.ask("Change your passphrase", words, {"Change it": change}, passphrase.fields)
