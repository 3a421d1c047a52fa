"""Before a workspace is open: the first run, and signing in. The API is imported on the worker's thread."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QLayout, QLineEdit

from wardgate.gui.kit.controls import Button, Choice, field, line_edit, links
from wardgate.gui.kit.layout import FORM_WIDTH, WIDE, Holder, Part, card, column, narrow, row, scrolling, stretch
from wardgate.gui.kit.paths import FolderField, choose_file, choose_folder
from wardgate.gui.kit.text import steps, text
from wardgate.gui.routing import Routing
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.gui.sidebar import logo
from wardgate.system.default_folder import default_folder, holds_a_workspace
from wardgate_gate.errors import Refusal

if TYPE_CHECKING:
    from wardgate.workspace import Workspace

FIRST_RUN = ("Name the site", "Save the recovery key", "Swap cards")
TAGLINE = "Run a study with other hospitals, without sharing patients. Wardgate never opens a network connection."


def open_welcome(shell: Shell, chosen: Path | None = None) -> None:
    folder = chosen or shell.folder or default_folder()

    def show(exists: object) -> None:
        shell.folder = folder
        shell.show_screen(SignIn(shell, folder) if exists else Welcome(shell, folder))
        shell.worker.store(shell.load_routes)  # while the person reads and types

    shell.work("Opening", lambda: _people(folder) if chosen else holds_a_workspace(folder), show)


def _people(folder: Path) -> list[str]:
    from wardgate_gate.trust.people import people_in

    return people_in(folder)


def _enter(shell: Shell, doing: str, job: "Callable[[type[Workspace]], Workspace]", *, new: bool = False) -> None:
    def opened() -> "tuple[Workspace, Routing]":
        from wardgate.workspace import Workspace

        routes = shell.load_routes()
        return job(Workspace), routes

    def arrive(found: "tuple[Workspace, Routing]") -> None:
        shell.enter(*found)
        shell.opened.emit(shell.folder)
        shell.go.after_sign_in(new=new)

    shell.work(doing, opened, arrive)


class NewPassphrase:
    def __init__(self, name: str = "New passphrase") -> None:
        self._first, self.last = line_edit(secret=True), line_edit(secret=True)
        hint = "Four unrelated words make a good one."
        self.fields = column(field(name, self._first, hint), field(f"{name}, again", self.last))

    @property
    def value(self) -> str:
        if self._first.text() != self.last.text():
            raise Refusal("The two passphrases differ. Type them again.")
        return self._first.text()


class CentredScreen(Screen):
    """A screen without the sidebar, whose contents stand in the middle."""

    place = ""

    def middle(self, *parts: Part) -> None:
        inner = stretch(column(logo(40, "title"), *parts, gap=WIDE - 2), 1000)
        inner.setMaximumWidth(FORM_WIDTH)
        self.heading.hide()
        self.body(scrolling(None, row(None, inner, None)))

    def submit_from(self, edit: QLineEdit, words: str, act: Callable[[], object]) -> Button:
        button = self.primary(words, act)
        edit.returnPressed.connect(button.click)
        return button

    def other_ways(self, *more: Button) -> QLayout:
        ways = {"Open another workspace…": self._open_another, "Restore a backup…": lambda: choose_backup(self.shell)}
        return row(*links(ways), *more, Button("Help", self.shell.show_help, "link"), None, gap=WIDE)

    def _open_another(self) -> None:
        choose_folder(self, "Choose the workspace's folder", lambda folder: open_welcome(self.shell, folder))


def choose_backup(shell: Shell) -> None:
    choose_file(shell, "Backup", "*.wgbackup", lambda backup: restore_backup(shell, backup))


def restore_backup(shell: Shell, backup: Path) -> None:
    target = FolderField("the new workspace's folder", Path.home() / "Wardgate restored")

    def restore(folder: Path) -> Path:
        from wardgate_gate.trust.backup import restore

        restore(backup, folder)
        return folder

    def restored(folder: Path) -> None:
        shell.folder = folder
        shell.lock()
        shell.banner.say("Restored. Sign in, and import each study's newest bundle before anything else.")

    confirm = {"Restore": lambda: shell.work("Restoring", partial(restore, target.value), restored)}
    words = "It becomes a workspace of its own, which opens with the passphrases of the time of the backup."
    shell.ask(f"Restore {backup.name}", words, confirm, field("Restore into", target))


def play(shell: Shell) -> None:
    shell.work("Opening", shell.load_routes, lambda routes: routes.play_sample())


class Welcome(CentredScreen):
    def __init__(self, shell: Shell, folder: Path) -> None:
        super().__init__(shell, "Welcome")
        set_up = self.primary("Set up this site", lambda: shell.show_screen(SetUp(shell, folder)))
        self.middle(
            text(TAGLINE, "soft"),
            card(
                text("Join a study, or lead one", "heading"),
                text("Name your site, choose a passphrase, and swap cards with the others. It takes a few minutes."),
                set_up,
            ),
            card(
                text("Try it first", "heading"),
                text("Play a whole study on synthetic patients, as its coordinator and as one of its sites."),
                Button("Play a sample study", lambda: play(shell)),
            ),
            text(f"There is no workspace in {folder}.", "note"),
            self.other_ways(),
        )


class SetUp(CentredScreen):
    def __init__(self, shell: Shell, folder: Path) -> None:
        super().__init__(shell, "Set up this site")
        self._site, self._person, self._passphrase = line_edit(), line_edit(), NewPassphrase("Passphrase")
        self._folder = FolderField("the workspace's folder", folder)
        create = self.submit_from(self._passphrase.last, "Create the workspace", self._create)
        self.middle(
            steps(FIRST_RUN, 0),
            narrow(
                field("The site's name", self._site, "Your hospital or unit, as the other sites will see it."),
                field("Your own name", self._person, "The ledger records who did what. You can add colleagues later."),
                self._passphrase.fields,
                field("Workspace folder", self._folder, "Everything in it is encrypted. Keep it within the hospital."),
            ),
            row(Button("Back", lambda: open_welcome(shell)), None, create),
        )
        self.setFocusProxy(self._site)

    def _create(self) -> None:
        given = (self._folder.value, self._site.text().strip(), self._person.text().strip(), self._passphrase.value)
        self.shell.folder, host = given[0], self.shell.host
        _enter(self.shell, "Making the keys", lambda workspace: workspace.create(*given, host=host), new=True)


class SignIn(CentredScreen):
    def __init__(self, shell: Shell, folder: Path) -> None:
        super().__init__(shell, "Sign in")
        self._folder, self._person, self._passphrase = folder, Choice((), unset="…"), line_edit(secret=True)
        self._people = Holder(field("Person", self._person))
        self.worker.prepare(self, lambda: _people(folder), self._list_people)
        sign_in = self.submit_from(self._passphrase, "Sign in", self._sign_in)
        form = card(
            text("Sign in", "heading"),
            text(str(folder), "note"),
            self._people,
            field("Passphrase", self._passphrase),
            row(sign_in, None, Button("Use the recovery key…", self._recover, "link")),
            gap=WIDE - 4,
        )
        sample = Button("Play a sample study", lambda: play(shell), "link")
        self.middle(text(TAGLINE, "soft"), form, self.other_ways(sample))
        self.setFocusProxy(self._passphrase)

    def _list_people(self, people: list[str]) -> None:
        self._person = Choice(people)
        self._people.hold(field("Person", self._person))

    def _sign_in(self) -> None:
        given, host = (self._folder, self._person.value, self._passphrase.text()), self.shell.host
        self._passphrase.clear()
        _enter(self.shell, "Signing in", lambda workspace: workspace.open(*given, host=host))

    def _recover(self) -> None:
        key, person, passphrase = line_edit(), line_edit(self._person.value or ""), NewPassphrase()

        def confirm() -> None:
            given = (self._folder, key.text(), person.text().strip(), passphrase.value)
            _enter(self.shell, "Checking the key", lambda workspace: workspace.recover(*given, host=self.shell.host))

        words = "It was shown when the workspace was made, and gives one person a new passphrase."
        fields = field("Recovery key", key), field("Whose passphrase", person), passphrase.fields
        self.shell.ask("Use the recovery key", words, {"Set the passphrase": confirm}, *fields)
