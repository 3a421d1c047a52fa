"""Setting up many sites at one meeting: one file of everyone's cards, and one code."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from wardgate.gui.kit.controls import Button, checkbox, field, text_edit
from wardgate.gui.kit.layout import card, row, stretch
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import text
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.rosters import Roster
from wardgate.rounds import acceptance

_WORDS_IN_LINE = 5


def code_in_lines(code: str) -> str:
    words = code.split()
    starts = range(0, len(words), _WORDS_IN_LINE)
    return "\n".join("  ".join(words[start : start + _WORDS_IN_LINE]) for start in starts)


def make_roster(shell: Shell, paths: Sequence[Path], back: Callable[[], object] | None = None) -> None:
    _open(shell, lambda: Roster.of_cards(shell.workspace, paths), back)


def open_roster(shell: Shell, path: Path) -> None:
    _open(shell, lambda: Roster.load(path), None)


def _open(shell: Shell, read: Callable[[], Roster], back: Callable[[], object] | None) -> None:
    shell.load(read, lambda roster: RosterScreen(shell, roster, back or shell.go.contacts), "Reading the cards")


class RosterScreen(Screen):
    """A site is not shown the code, so that it has to come from the meeting."""

    place = "Contacts"

    def __init__(self, shell: Shell, roster: Roster, back: Callable[[], object]) -> None:
        coordinator = roster.cards[0]
        lead = f"{len(roster.cards):,} cards, from {coordinator.name}. Check that each is someone at the meeting."
        super().__init__(shell, "Confirm the roster", lead=lead, back=back)
        self._roster, self._back = roster, back
        rows = [(theirs.name, theirs.fingerprint) for theirs in roster.cards]
        cards = TableView("Cards on the roster", ("Name", "Fingerprint"), rows, fills=True)
        if coordinator == shell.workspace.identity.card:
            agreed = checkbox("Every site has said that its Wardgate accepted these words")
            confirm = self.primary("Confirm the roster", lambda: self._confirm(roster.code))
            confirm.setEnabled(False)
            agreed.toggled.connect(confirm.setEnabled)
            send = text("1. Send the roster file to every site. To come back here, drop that file on this window.")
            read_out = text(f"2. {acceptance.READ_OUT}"), text(code_in_lines(roster.code), "code")
            self.body(card(row(stretch(send), Button("Save the roster file…", self._save)), *read_out, agreed), cards)
            self.bar(None, confirm)
        else:
            typed = text_edit(rows=2)
            self.body(card(text(acceptance.ROSTER), field("The roster code", typed)), cards)
            self.bar(None, self.primary("Confirm the roster", lambda: self._confirm(typed.toPlainText())))

    def _save(self) -> None:
        self.shell.save_in("Choose where to save the roster", partial(self._roster.write, self.shell.workspace))

    def _confirm(self, code: str) -> None:
        done = "Confirmed the roster, and pinned its cards. Say so at the meeting."
        self.shell.do("Confirming", lambda: self._roster.confirm(self.shell.workspace, code), done, self._back)
