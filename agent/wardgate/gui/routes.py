"""Where each place, action and dropped file leads. Importing this loads the whole API, so the worker does it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from wardgate.gui.designer.amendment import open_amendment
from wardgate.gui.designer.new_study import duplicate_study, open_designer
from wardgate.gui.remembered import recall
from wardgate.gui.routing import Group
from wardgate.gui.sample import play_sample
from wardgate.gui.screens import backups, contacts, ledger, people, plugins, policy, roster, scoring
from wardgate.gui.screens.attach import open_attach
from wardgate.gui.screens.board import open_board
from wardgate.gui.screens.combining import combine
from wardgate.gui.screens.export import open_export
from wardgate.gui.screens.home import open_home
from wardgate.gui.screens.invitation import open_invitation
from wardgate.gui.screens.recovery_key import OWED, open_recovery_key
from wardgate.gui.screens.results import open_results
from wardgate.gui.screens.review import open_review
from wardgate.gui.screens.study import open_site_study
from wardgate.gui.screens.welcome import restore_backup
from wardgate.gui.shell import Shell
from wardgate.gui.site_steps import take_site_step
from wardgate.gui.transfers import choose_bundles, import_files
from wardgate.rosters import ROSTER_SUFFIX
from wardgate.rounds.overview import foremost
from wardgate.rounds.stages import Status
from wardgate.study.model_file import MODEL_SUFFIX
from wardgate.transport.unpacking import SUFFIXES
from wardgate_gate.trust.backup import BACKUP_SUFFIX
from wardgate_gate.trust.bundle import BUNDLE_SUFFIX
from wardgate_gate.trust.identity import CARD_SUFFIX

# These actions open a screen and change nothing, so the window may go to them unasked.
_SCREENS: dict[str, Callable[[Shell, Status], None]] = {
    "accept": open_invitation,
    "attach": open_attach,
    "approve": open_review,
    "export": open_export,
    "results": open_results,
    "report": open_results,
    "amend": open_amendment,
}
_FILES: dict[str, Callable[[Shell, Path], None]] = {
    CARD_SUFFIX: contacts.pin_card,
    ROSTER_SUFFIX: roster.open_roster,
    MODEL_SUFFIX: scoring.open_model,
    BACKUP_SUFFIX: restore_backup,
    ".toml": open_designer,
}
_ONLY_BUNDLES = {BUNDLE_SUFFIX, *SUFFIXES} - {".txt", ".zip"}  # those two may also hold a table


class Routes:
    """Implements `routing.Routing`."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def places(self) -> Sequence[Group]:
        shell = self._shell
        work: Group = {
            "Studies": self.home,
            "Design a study": self.design,
            scoring.PLACE: lambda: shell.show_screen(scoring.ChooseModel(shell)),
        }
        upkeep: Group = {
            "Contacts": self.contacts,
            "Ledger": lambda: ledger.open_ledger(shell),
            "Policy": lambda: policy.open_policy(shell),
            "People": lambda: people.open_people(shell),
            "Plugins": lambda: plugins.open_plugins(shell),
            "Backup and keys": lambda: shell.show_screen(backups.Backups(shell)),
            "Help": shell.show_help,
        }
        return work, upkeep

    def after_sign_in(self, *, new: bool = False) -> None:
        shell, workspace = self._shell, self._shell.workspace

        def owes_key() -> bool:
            person = workspace.store.person
            return new or (recall(workspace, OWED) == person and "admin" in workspace.people.roles(person))

        shell.work("Opening", owes_key, lambda owed: open_recovery_key(shell, first_run=new) if owed else self.home())

    def home(self) -> None:
        open_home(self._shell)

    def contacts(self, *, first_run: bool = False) -> None:
        contacts.open_contacts(self._shell, first_run=first_run)

    def design(self) -> None:
        open_designer(self._shell)

    def duplicate(self, status: Status) -> None:
        duplicate_study(self._shell, status.study)

    def play_sample(self) -> None:
        play_sample(self._shell, self)

    def study(self, status: Status) -> None:
        open_screen = open_site_study if status.role == "site" else open_board
        open_screen(self._shell, status.study)

    def act(self, action: str, status: Status) -> None:
        shell = self._shell
        if action in _SCREENS:
            _SCREENS[action](shell, status)
        elif action == "import":
            choose_bundles(shell)
        elif action == "advance":
            combine(shell, status.study, shell.workspace.coordinated(status.study).advance)
        else:
            take_site_step(shell, action, status)

    def proceed(self, study: str) -> None:
        def load() -> Status:
            return foremost(status for status in self._shell.workspace.studies() if status.study == study)

        def go(status: Status) -> None:
            if status.next in _SCREENS:
                self.act(status.next, status)
            else:
                self.study(status)

        self._shell.work("Opening", load, go)

    def open_files(self, paths: Sequence[Path]) -> None:
        shell, suffix = self._shell, paths[0].suffix.lower()
        if len(paths) == 1 and suffix in _FILES:
            _FILES[suffix](shell, paths[0])
        elif all(path.suffix.lower() == CARD_SUFFIX for path in paths):
            roster.make_roster(shell, paths)
        elif len(paths) > 1 or not suffix or suffix in _ONLY_BUNDLES or not shell.current.take_file(paths[0]):
            import_files(shell, paths)
