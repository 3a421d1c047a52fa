"""The installed methods, and approving an outside one by its hash or its author."""

from wardgate.gui.kit.controls import Button, field, line
from wardgate.gui.kit.table import TableView
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.methods.catalogue import installed


def open_plugins(shell: Shell) -> None:
    def load() -> list[tuple[str, ...]]:
        hashed, methods = [(plugin, plugin.hash()) for plugin in installed()], shell.workspace.methods
        return [
            (one.method, f"{one.distribution.name} {one.distribution.version}", methods.standing(one, files), files)
            for one, files in hashed
        ]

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
        self._table = TableView("Methods", columns, shown, chosen=self._offer, fills=True)
        self.body(self._table)
        self.bar(None, self._revoke, self._approve_author, self._approve)
        self._table.choose(0)

    def _offer(self, at: int) -> None:
        self._method, _, standing, _ = self._rows[at]
        self._revoke.setEnabled(standing != "built in")  # an author stays approved while other files are installed
        self._approve_author.setEnabled(standing in ("approved", "not approved"))
        self._approve.setEnabled(standing == "not approved")

    def _again(self) -> None:
        open_plugins(self.shell)

    def _ask(self) -> None:
        method, typed = self._method, line()

        def approve() -> None:
            given, done = (
                "".join(typed.text().split()),
                f"Approved {method}, for as long as its files stay as they are.",
            )
            self.shell.do("Approving", lambda: self._methods.approve(method, given), done, self._again)

        words = "A plugin can read your files, so approve only one that you trust."
        self.shell.ask(
            f"Approve {method}", words, {"Approve the plugin": approve}, field("The hash that its author gave", typed)
        )

    def _ask_for_author(self) -> None:
        method, typed = self._method, line()

        def approve() -> None:
            given, done = typed.text(), f"Approved every version of {method} that its author signs with that key."
            self.shell.do("Approving", lambda: self._methods.approve_author(method, given), done, self._again)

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
            "Recording", lambda: self._methods.revoke(method), f"{method} is no longer approved.", self._again
        )
