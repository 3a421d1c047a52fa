"""Writing a bundle to a stick, a folder or an email draft."""

from datetime import date, timedelta
from pathlib import Path

from wardgate.gui.kit.controls import Choice, checkbox, field, line_edit
from wardgate.gui.kit.layout import Part, card, narrow, panel, scrolling
from wardgate.gui.kit.paths import FolderField
from wardgate.gui.kit.text import facts, text
from wardgate.gui.remembered import recall, remember
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.papers import study_of
from wardgate.rounds.stages import Status
from wardgate.transport.addresses import recipients
from wardgate.transport.due_dates import due_date, set_due_date
from wardgate.transport.exporting import export
from wardgate.workspace import Workspace

LAST_EXPORT = "export"
_FORMS = {
    "file": "A file, for a stick or a shared folder",
    "email": "An email draft, with the file attached",
    "email-text": "An email draft with the bundle as text, if attachments are stripped",
    "text": "A text file, to paste into a message",
}


class Sending:
    """The bundles, and what the form starts with: this study's last export, and the contacts' addresses."""

    def __init__(self, workspace: Workspace, status: Status) -> None:
        self.bundles = study_of(workspace, status).to_export()
        self.kind = self.bundles[-1].kind
        # Another study's addresses must never be offered for this one.
        last = recall(workspace, f"{LAST_EXPORT}/{status.study}") or {"folder": recall(workspace, LAST_EXPORT)}
        self.folder, self.form, self.addresses = last["folder"] or "", last.get("form"), last.get("addresses", "")
        self.known, self.lacking = recipients(workspace, status.study, self.kind)
        if self.known:
            self.addresses = ", ".join(dict.fromkeys([*self.known, *last.get("others", ())]))
        self.asks_for_reply = self.kind in ("invitation", "task")
        self.due = str(due_date(workspace.coordinated(status.study)) or "") if self.asks_for_reply else ""


def open_export(shell: Shell, status: Status) -> None:
    shell.load(lambda: Sending(shell.workspace, status), lambda sending: Export(shell, status, sending))


class Export(Screen):
    def __init__(self, shell: Shell, status: Status, sending: Sending) -> None:
        super().__init__(shell, status.title, kind=f"Send the {sending.kind}", back=lambda: shell.go.study(status))
        self._status, self._sending, self._addresses = status, sending, line_edit(sending.addresses)
        self._folder = FolderField("the folder to write to", sending.folder)
        hint = f"Separate several with commas. {sending.lacking}".strip()
        addresses = panel(field("Email addresses", self._addresses, hint))
        self._form = Choice(_FORMS, sending.form, lambda form: addresses.setVisible("email" in form))
        at_site = status.role == "site"
        more = "Also every earlier reply" if at_site else "Also the invitation, even if every site has it"
        self._all = checkbox(more)
        readers = status.coordinator if at_site else "the sites on the roster"
        about = card(
            text(f"The bundle is signed and encrypted. Only {readers} can open it."),
            facts((f"Reference code of the {bundle.kind}", bundle.code) for bundle in sending.bundles),
        )
        fields: list[Part] = [field("Write it as", self._form), field("Folder", self._folder), addresses]
        self._due = line_edit(sending.due, hint=f"Optional, such as {date.today() + timedelta(days=7)}")
        if sending.asks_for_reply:
            fields.append(field("Replies are due by", self._due, "An email draft and the board state it."))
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
            if due != self._sending.due:
                set_due_date(workspace.coordinated(status.study), due)
            paths = export(workspace, study_of(workspace, status).to_export(everything=everything), folder, form, to)
            choices: dict[str, object] = {"folder": folder, "form": form, "addresses": addresses}
            choices["others"] = [address for address in to if address not in self._sending.known]
            remember(workspace, f"{LAST_EXPORT}/{status.study}", choices)
            remember(workspace, LAST_EXPORT, folder)
            return paths

        def written(paths: list[Path]) -> None:
            advice = "Open the draft in your mail program, and send it." if "email" in form else "Now pass it on."
            names = " and ".join(path.name for path in paths[-2:])
            said = f"Wrote {names} to {folder}, and read it back. {advice}"
            shell.banner.say("Sent. Now switch to the other role, at the top right." if shell.sample else said)
            shell.go.study(status)

        shell.work("Writing the bundle", write, written)
