"""The installed methods, and approving an outside one by its hash or its author."""

from collections.abc import Callable
from functools import partial

from wardgate.display.outcomes import PLUGIN_APPROVED
from wardgate.gui.kit.controls import Button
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
        lead = "A method from an outside plugin is not even loaded until it is approved."
        super().__init__(shell, "Plugins", lead=lead)
        self._rows, self._methods = rows, shell.workspace.methods
        self._revoke, self._approve = Button("Revoke", self._take_back), self.primary("Approve…", self._ask)
        self._approve_author = Button("Approve its author…", self._ask_for_author)
        shown = [(*names, standing.capitalize(), f"{files[:32]} {files[32:]}") for *names, standing, files in rows]
        columns = ("Method", "Package", "Standing", "Hash of its files")
        self._table = TableView("Methods", columns, shown, chosen=self._follow_choice)
        self.body(self._table)
        self.bar(None, self._revoke, self._approve_author, self._approve)
        self._table.choose(0)

    def _follow_choice(self, index: int) -> None:
        self._method, _, standing, _ = self._rows[index]
        self._revoke.setEnabled(standing != "built in")  # an author stays approved while other files are installed
        self._approve_author.setEnabled(standing in ("approved", "not approved"))
        self._approve.setEnabled(standing == "not approved")

    def _change(self, doing: str, step: Callable[..., object], done: str, *arguments: str) -> None:
        job = partial(step, self._method, *arguments)
        self.shell.do(doing, job, done.format(self._method), lambda: open_plugins(self.shell))

    def _ask(self) -> None:
        def approve(files_hash: str) -> None:
            self._change("Approving", self._methods.approve, PLUGIN_APPROVED, "".join(files_hash.split()))

        title, words = f"Approve {self._method}", "A plugin can read your files, so approve only one that you trust."
        self.shell.ask_text(title, words, "Approve the plugin", approve, "The hash that its author gave")

    def _ask_for_author(self) -> None:
        done = "Approved every version of {} that its author signs with that key."
        approve = partial(self._change, "Approving", self._methods.approve_author, done)
        title, name = f"Approve the author of {self._method}", "The fingerprint that its author read out"
        words = (
            "Their updates will run without a new approval. A plugin can read your files, so approve only an author "
            "whom you trust."
        )
        self.shell.ask_text(title, words, "Approve the author", approve, name)

    def _take_back(self) -> None:
        self._change("Recording", self._methods.revoke, "{} is no longer approved.")
