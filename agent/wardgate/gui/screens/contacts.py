"""Swapping cards, and comparing fingerprints by phone."""

from functools import partial
from pathlib import Path

from wardgate.display.outcomes import PINNED
from wardgate.gui.kit.controls import Button, checkbox, field, line_edit
from wardgate.gui.kit.layout import card, row, stretch
from wardgate.gui.kit.paths import choose_file, choose_folder
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import steps, text
from wardgate.gui.screen import Screen
from wardgate.gui.screens.roster import make_roster, open_roster
from wardgate.gui.screens.welcome import FIRST_RUN
from wardgate.gui.shell import Shell
from wardgate.rosters import ROSTER_SUFFIX
from wardgate.rounds.contacts import load_card
from wardgate.transport.addresses import addresses, set_address
from wardgate_gate.trust.identity import CARD_SUFFIX, Card


def open_contacts(shell: Shell, *, first_run: bool = False) -> None:
    def load() -> tuple[dict[str, Card], dict[str, str]]:
        cards = shell.workspace.contacts.all()
        return cards, addresses(shell.workspace, cards)

    shell.load(load, lambda found: Contacts(shell, *found, first_run))


def pin_card(shell: Shell, path: Path) -> None:
    """The card's own fingerprint is not shown, so that it has to come from its owner."""
    contacts = shell.workspace.contacts
    first_run = isinstance(shell.current, Contacts) and shell.current.first_run

    def ask(found: tuple[Card, Card | None]) -> None:
        theirs, namesake = found
        typed, replaces = line_edit(), checkbox("They have replaced their key, and the old card is void")

        def pin() -> None:
            job = partial(contacts.pin, theirs, typed.text(), replace=replaces.isChecked())
            shell.do("Pinning", job, PINNED.format(theirs.name), lambda: open_contacts(shell, first_run=first_run))

        words = "Phone them on a number that you already know, and type the fingerprint as they read it out."
        also = [replaces] if namesake and namesake != theirs else []
        shell.ask(
            f"Pin the card of {theirs.name}", words, {"Pin the card": pin}, field("Their fingerprint", typed), *also
        )

    def read() -> tuple[Card, Card | None]:
        theirs = load_card(path)
        return theirs, contacts.find(theirs.name)

    shell.work("Reading the card", read, ask)


class Contacts(Screen):
    place = "Contacts"

    def __init__(self, shell: Shell, cards: dict[str, Card], emails: dict[str, str], first_run: bool) -> None:
        lead = "A card identifies a site. Pin a card to trust its files, or pin many at once with a roster."
        super().__init__(shell, "Contacts", lead=lead)
        self.first_run, own = first_run, cards.pop(shell.workspace.name)
        rows = [(name, theirs.fingerprint, emails.get(name, "")) for name, theirs in cards.items()]
        self._table = TableView("Pinned cards", ("Name", "Fingerprint", "Email"), rows, chosen=lambda _: None)
        self._table.choose(0)
        empty = text("None yet. When a card or a roster arrives, drop it on this window.", "soft")
        self.body(
            *([steps(FIRST_RUN, 2)] if first_run else []),
            card(
                text("This site's card", "heading"),
                text("It holds no secret. Send it by email or on a stick, and read this fingerprint out by phone."),
                row(stretch(text(own.fingerprint, "code")), Button("Save the card…", self._save)),
            ),
            text("Pinned cards", "heading"),
            *([self._table] if rows else [empty, None]),
        )
        pin = Button("Pin a card…", self._pin, "" if first_run else "primary")
        self.bar(
            *([Button("Set the email address…", self._set_address)] if rows else []),
            None,
            Button("Make a roster…", self._make_roster),
            Button("Open a roster…", self._open_roster),
            pin,
            *([self.primary("Finish", shell.go.home)] if first_run else []),
        )

    def _save(self) -> None:
        self.shell.save_in("Choose where to save the card", self.shell.workspace.write_card)

    def _reopen(self) -> None:
        open_contacts(self.shell, first_run=self.first_run)

    def _set_address(self) -> None:
        shell, (name, _, address) = self.shell, self._table.rows[self._table.current]

        def save(typed: str) -> None:
            shell.do("Saving", lambda: set_address(shell.workspace, name, typed), then=self._reopen)

        words = "Email drafts and reminders are addressed to it. Wardgate itself sends nothing."
        shell.ask_text(f"The email address of {name}", words, "Save", save, "Email address", text=address)

    def _make_roster(self) -> None:
        title = "Choose the folder with the sites' cards"
        choose_folder(self, title, lambda folder: make_roster(self.shell, [folder], self._reopen))

    def _open_roster(self) -> None:
        choose_file(self, "Roster", f"*{ROSTER_SUFFIX}", lambda path: open_roster(self.shell, path))

    def _pin(self) -> None:
        choose_file(self, "Card", f"*{CARD_SUFFIX}", lambda path: pin_card(self.shell, path))
