"""Backups, the recovery key, and replacing the workspace's key."""

from datetime import date
from functools import partial
from pathlib import Path

from wardgate.display.outcomes import READ_BACK
from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.layout import GAP, scrolling
from wardgate.gui.kit.paths import choose_new_file
from wardgate.gui.kit.text import action_card
from wardgate.gui.screen import Screen
from wardgate.gui.screens.recovery_key import open_recovery_key
from wardgate.gui.screens.welcome import choose_backup
from wardgate.gui.shell import Shell
from wardgate.system.files import file_name
from wardgate_gate.trust.backup import BACKUP_SUFFIX


class Backups(Screen):
    place = "Backup and keys"

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell, self.place)
        name = f"{file_name(shell.workspace.name)} {date.today()}{BACKUP_SUFFIX}"
        offers = {
            "Back up": (
                "Do so after each release. A backup holds the encrypted cohorts, so keep it within the hospital.",
                self.primary("Make a backup…", lambda: choose_new_file(self, "Save the backup", name, self._back_up)),
            ),
            "Restore": (
                "A backup is restored into a new folder. This workspace is locked, and stays as it is.",
                Button("Restore a backup…", lambda: choose_backup(shell)),
            ),
            "Recovery key": (
                "Make a new one if the printed key is lost, or if others have seen it.",
                Button("Make a new recovery key…", self._new_recovery_key),
            ),
            "This site's key": (
                "Replace it if someone else may have it. Studies go on as they were.",
                Button("Replace the key…", self._replace_key),
            ),
        }
        self.body(scrolling(*(action_card(title, *offer) for title, offer in offers.items()), gap=GAP + 2))

    def _back_up(self, path: Path) -> None:
        self.shell.do("Backing up", lambda: self.shell.workspace.back_up(path), READ_BACK.format(path))

    def _new_recovery_key(self) -> None:
        words = "The old one will no longer open this workspace. It still opens older backups."
        self.shell.ask("Make a new recovery key?", words, {"Make it": lambda: open_recovery_key(self.shell)})

    def _replace_key(self) -> None:
        shell, done = self.shell, "Replaced the key. Send the new card to your contacts, and make a new backup."
        replace = partial(shell.do, "Making the keys", shell.workspace.replace_key, done, shell.go.contacts)
        words = "Everyone who pinned this site's card will have to pin the new one in its place."
        shell.ask("Replace this site's key?", words, {"Replace it": replace})
