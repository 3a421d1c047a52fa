"""The installed methods, and approving an outside one by its hash or its author."""

from wardgate.gui.kit.controls import Button, field, line_edit
from wardgate.gui.kit.table import TableView
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.methods.catalogue import installed


def open_plugins(shell: Shell) -> None:
    def load() -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = []
        for plugin in installed():
            package, files_hash = f"{plugin.distribution.name} {plugin.distribution.version}", plugin.hash()
            rows.append((plugin.method, package, shell.workspace.methods.standing(plugin, files_hash), files_hash))
        return rows

    shell.load(load, lambda rows: Plugins(shell, rows))


class Plugins(Screen):
    place = "Plugins"

    def __init__(self, shell: Shell, rows: list[tuple[str, ...]]) -> None:
        super().__init__(
            shell, "Plugins", lead="A method from an outside plugin is not even loaded until it is approved."
        )
        self._rows, self._methods = rows, shell.workspace.methods
        self._revoke, self._approve = Button("Revoke", self._take_back), self.primary("Approve…", self._ask)
        self._approve_author = Button("Approve its author…", self._ask_for_author)
        shown = [
            (method, package, standing.capitalize(), f"{files[:32]} {files[32:]}")
            for method, package, standing, files in rows
        ]
        columns = ("Method", "Package", "Standing", "Hash of its files")
        self._table = TableView("Methods", columns, shown, chosen=self._follow_choice, fills=True)
        self.body(self._table)
        self.bar(None, self._revoke, self._approve_author, self._approve)
        self._table.choose(0)

    def _follow_choice(self, index: int) -> None:
        self._method, _, standing, _ = self._rows[index]
        self._revoke.setEnabled(standing != "built in")  # an author stays approved while other files are installed
        self._approve_author.setEnabled(standing in ("approved", "not approved"))
        self._approve.setEnabled(standing == "not approved")

    def _reopen(self) -> None:
        open_plugins(self.shell)

    def _ask(self) -> None:
        method, typed = self._method, line_edit()

        def approve() -> None:
            given = "".join(typed.text().split())
            done = f"Approved {method}, for as long as its files stay as they are."
            self.shell.do("Approving", lambda: self._methods.approve(method, given), done, self._reopen)

        words = "A plugin can read your files, so approve only one that you trust."
        self.shell.ask(
            f"Approve {method}", words, {"Approve the plugin": approve}, field("The hash that its author gave", typed)
        )

    def _ask_for_author(self) -> None:
        method, typed = self._method, line_edit()

        def approve() -> None:
            given, done = typed.text(), f"Approved every version of {method} that its author signs with that key."
            self.shell.do("Approving", lambda: self._methods.approve_author(method, given), done, self._reopen)

        self.shell.ask(
            f"Approve the author of {method}",
            "Their updates will run without a new approval. A plugin can read your files, so approve only an author "
            "whom you trust.",
            {"Approve the author": approve},
            field("The fingerprint that its author read out", typed),
        )

    def _take_back(self) -> None:
        method = self._method
        self.shell.do(
            "Recording", lambda: self._methods.revoke(method), f"{method} is no longer approved.", self._reopen
        )
