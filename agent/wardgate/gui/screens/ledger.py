"""The record of all that was done here."""

from functools import partial

from wardgate.display.outcomes import when
from wardgate.gui.kit.controls import Button, line_edit, read_only_text
from wardgate.gui.kit.table import TableView
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.papers import verify_ledger, write_ledger
from wardgate_gate.trust.chain import Entry

_NEWEST = 2000
_COLUMNS = ("No.", "Time", "Person", "Event", "Study")


def open_ledger(shell: Shell) -> None:
    workspace = shell.workspace

    def load() -> tuple[list[Entry], dict[str, str]]:
        titles = {status.study: status.title for status in workspace.studies()}
        return workspace.ledger.entries(last=_NEWEST)[::-1], titles

    shell.load(load, lambda found: Ledger(shell, *found))


def _cells(entry: Entry) -> tuple[str, ...]:
    return str(entry.number), when(entry.time), entry.person, entry.event.capitalize(), entry.study[:8]


def _details(entry: Entry, titles: dict[str, str]) -> str:
    details = {"study": titles.get(entry.study, "")} | entry.details
    return "\n".join(f"{name}: {value}" for name, value in details.items() if value != "")


class Ledger(Screen):
    place = "Ledger"

    def __init__(self, shell: Shell, entries: list[Entry], titles: dict[str, str]) -> None:
        lead = "Each step is signed and chained to the one before. The ledger holds no patient values."
        if len(entries) == _NEWEST:
            lead += f" These are the newest {_NEWEST:,} entries, and an export has all."
        super().__init__(shell, "Ledger", lead=lead)
        self._all = self._found = [(_cells(entry), _details(entry, titles)) for entry in entries]
        self._details, search = read_only_text("The entry's details", rows=4), line_edit(hint="Search")
        self._table = TableView("Entries", _COLUMNS, chosen=self._show)
        search.setAccessibleName("Search the ledger")
        search.textChanged.connect(self._search)
        self.body(search, self._table, self._details)
        self._search("")
        write, verify = partial(write_ledger, shell.workspace), partial(verify_ledger, shell.workspace)
        export = Button("Export for an auditor…", lambda: shell.save_as("Export", "ledger.jsonl", write))
        self.bar(None, export, self.primary("Verify the ledger", lambda: shell.do("Verifying", verify, "{}")))

    def _search(self, words: str) -> None:
        wanted = words.casefold()
        self._found = [(cells, more) for cells, more in self._all if wanted in " ".join((*cells, more)).casefold()]
        self._table.show_rows([cells for cells, _ in self._found])
        self._table.choose(0)
        self._show(0)

    def _show(self, index: int) -> None:
        self._details.setPlainText(self._found[index][1] if self._found else "No entry matches.")
