"""The recovery key, which is shown only once."""

from wardgate.gui.kit.controls import Button, checkbox
from wardgate.gui.kit.layout import card, row
from wardgate.gui.kit.text import badge, steps, text
from wardgate.gui.remembered import remember, remembering
from wardgate.gui.screens.welcome import FIRST_RUN, CentredScreen
from wardgate.gui.shell import Shell
from wardgate.system.files import write_file
from wardgate.system.recovery_key import ADVICE, as_shown

# Who has yet to save a key is stored, so that closing the window here only puts the step off.
OWED = "recovery key to save"


def open_recovery_key(shell: Shell, *, first_run: bool = False) -> None:
    workspace = shell.workspace

    def make() -> str:
        workspace.people.require("admin")
        remember(workspace, OWED, workspace.store.person)
        return as_shown(workspace.people.new_recovery_key())

    shell.load(make, lambda key: RecoveryKey(shell, key, first_run), "Making a recovery key")


class RecoveryKey(CentredScreen):
    def __init__(self, shell: Shell, key: str, first_run: bool) -> None:
        super().__init__(shell, "Save the recovery key")
        self.key, self._first_run = key, first_run
        stored, go_on = checkbox("I have stored the key away from this computer"), self.primary("Continue", self._go_on)
        go_on.setEnabled(False)
        stored.toggled.connect(go_on.setEnabled)
        self.middle(
            *([steps(FIRST_RUN, 1)] if first_run else []),
            card(
                row(text("Your recovery key", "heading", wrap=False), badge("Secret", "warn"), None),
                text(f"It is shown only now. {ADVICE}"),
                text(key, "secret"),
                Button("Save to print…", self._save),
            ),
            row(stored, None, go_on),
        )

    def _save(self) -> None:
        page = f"Wardgate recovery key of {self.shell.workspace.name}\n\n{self.key}\n\n{ADVICE}\n".encode()
        done = "Wrote {}. Print it, and then delete it."
        self.shell.save_as("Recovery key", "recovery-key.txt", lambda path: write_file(path, page, verify=True), done)

    def _go_on(self) -> None:
        self.worker.store(remembering(self.shell.workspace, OWED, None))
        if self._first_run:
            self.shell.go.contacts(first_run=True)
        else:
            self.shell.go.home()
