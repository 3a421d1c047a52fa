"""Writing a bundle to a stick, a folder or an email draft."""

from datetime import date, timedelta
from pathlib import Path
from typing import Any

from wardgate.correspondence.addresses import recipients
from wardgate.correspondence.due_dates import due_date, set_due_date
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
        bundles = shell.go.side(status).to_export()
        known, last["lacking"] = recipients(workspace, status.study, bundles[-1].kind)
        if known:
            last["addresses"] = ", ".join(dict.fromkeys([*known, *last.get("others", ())]))
        last["known"] = known
        if bundles[-1].kind in ("invitation", "task"):
            last["due"] = str(due_date(workspace.coordinated(status.study)) or "")
        return bundles, last

    shell.load(load, lambda found: Export(shell, status, *found))


class Export(Screen):
    def __init__(self, shell: Shell, status: Status, bundles: list[Outgoing], last: dict[str, Any]) -> None:
        super().__init__(shell, status.title, kind=f"Send the {bundles[-1].kind}", back=lambda: shell.go.study(status))
        self._status, self._addresses = status, line(last.get("addresses", ""))
        self._folder = FolderField("the folder to write to", last.get("folder") or "")
        hint = f"Separate several with commas. {last['lacking']}".strip()
        addresses = panel(field("Email addresses", self._addresses, hint))
        self._form = Choice(_FORMS, last.get("form"), lambda form: addresses.setVisible("email" in form))
        at_site = status.role == "site"
        self._all = tick("Also every earlier reply" if at_site else "Also the invitation, even if every site has it")
        readers = status.coordinator if at_site else "the sites on the roster"
        about = card(
            text(f"The bundle is signed and encrypted. Only {readers} can open it."),
            facts((f"Reference code of the {bundle.kind}", bundle.code) for bundle in bundles),
        )
        fields: list[Part] = [field("Write it as", self._form), field("Folder", self._folder), addresses]
        self._known, self._due_before = last["known"], last.get("due", "")
        self._due = line(self._due_before, hint=str(date.today() + timedelta(days=7)))
        if "due" in last:
            fields.append(field("Replies are due by", self._due, "If you wish. An email draft and the board state it."))
        self.body(scrolling(narrow(about, *fields, self._all)))
        self.bar(None, self.primary("Export", self._export))
        self._all.setVisible(status.exchange > 1)
        addresses.setVisible("email" in self._form.value)

    def _export(self) -> None:
        shell, status, workspace = self.shell, self._status, self.shell.workspace
        folder, form, addresses = self._folder.value, self._form.value, self._addresses.text()
        everything, to = self._all.isChecked(), addresses.replace(",", " ").replace(";", " ").split()

        due = self._due.text()

        def write() -> list[Path]:
            if due != self._due_before:
                set_due_date(workspace.coordinated(status.study), due)
            paths = export(workspace, shell.go.side(status).to_export(everything=everything), folder, form, to)
            choices: dict[str, object] = {"folder": folder, "form": form, "addresses": addresses}
            choices["others"] = [address for address in to if address not in self._known]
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
