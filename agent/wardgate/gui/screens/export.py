"""Writing a bundle to a stick, a folder or an email draft."""

from pathlib import Path
from typing import Any

from wardgate.gui.kit.controls import Choice, field, line, tick
from wardgate.gui.kit.layout import Part, card, narrow, panel, scrolling
from wardgate.gui.kit.paths import FolderField
from wardgate.gui.kit.text import facts, text
from wardgate.gui.remembered import recall, remembering
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.rounds.messages import Outgoing
from wardgate.rounds.stages import Status
from wardgate.transport.exporting import export

LAST_EXPORT = "export"
_FORMS = {
    "file": "A file, for a stick or a shared folder",
    "email": "An email draft, with the file attached",
    "email-text": "An email draft with the bundle as text, if attachments are stripped",
    "text": "A text file, to paste into a message",
}


def open_export(shell: Shell, status: Status) -> None:
    workspace = shell.workspace

    def load() -> tuple[list[Outgoing], dict[str, Any]]:
        # Another study's addresses must never be offered for this one.
        last = recall(workspace, f"{LAST_EXPORT}/{status.study}") or {"folder": recall(workspace, LAST_EXPORT)}
        return shell.go.side(status).to_export(), last

    shell.load(load, lambda found: Export(shell, status, *found))


class Export(Screen):
    def __init__(self, shell: Shell, status: Status, bundles: list[Outgoing], last: dict[str, Any]) -> None:
        super().__init__(shell, status.title, kind=f"Send the {bundles[-1].kind}", back=lambda: shell.go.study(status))
        self._status, self._addresses = status, line(last.get("addresses", ""))
        self._folder = FolderField("the folder to write to", last.get("folder") or "")
        addresses = panel(field("Email addresses", self._addresses, "Separate several with commas."))
        self._form = Choice(_FORMS, last.get("form"), lambda form: addresses.setVisible("email" in form))
        at_site = status.role == "site"
        self._all = tick("Also every earlier reply" if at_site else "Also the invitation, even if every site has it")
        readers = status.coordinator if at_site else "the sites on the roster"
        about = card(
            text(f"The bundle is signed and encrypted. Only {readers} can open it."),
            facts((f"Reference code of the {bundle.kind}", bundle.code) for bundle in bundles),
        )
        fields: list[Part] = [field("Write it as", self._form), field("Folder", self._folder), addresses]
        self.body(scrolling(narrow(about, *fields, self._all)))
        self.bar(None, self.primary("Export", self._export))
        self._all.setVisible(status.exchange > 1)
        addresses.setVisible("email" in self._form.value)

    def _export(self) -> None:
        shell, status, workspace = self.shell, self._status, self.shell.workspace
        folder, form, addresses = self._folder.value, self._form.value, self._addresses.text()
        everything, to = self._all.isChecked(), addresses.replace(",", " ").replace(";", " ").split()

        def write() -> list[Path]:
            paths = export(workspace, shell.go.side(status).to_export(everything=everything), folder, form, to)
            choices = {"folder": folder, "form": form, "addresses": addresses}
            remembering(workspace, f"{LAST_EXPORT}/{status.study}", choices)()
            remembering(workspace, LAST_EXPORT, folder)()
            return paths

        def written(paths: list[Path]) -> None:
            advice = "Open the draft in your mail program, and send it." if "email" in form else "Now pass it on."
            shell.banner.say(
                f"Wrote {' and '.join(p.name for p in paths[-2:])} to {folder}, and read it back. {advice}"
            )
            shell.go.study(status)

        shell.work("Writing the bundle", write, written)
