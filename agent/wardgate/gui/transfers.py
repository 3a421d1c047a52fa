"""Bringing bundles in: from files, a folder or pasted text."""

from collections.abc import Sequence
from pathlib import Path

from wardgate.gui.kit.controls import field, text_edit
from wardgate.gui.kit.paths import FolderField, choose_files, choose_folder
from wardgate.gui.remembered import recall, remember
from wardgate.gui.shell import Shell
from wardgate.transport.importing import Imported, import_paths
from wardgate.transport.syncing import Synced, sync
from wardgate.transport.text import from_text
from wardgate.transport.wording import bundle_words, nothing_new
from wardgate_gate.errors import Refusal

_SHARED = "shared folder"


class Transfers:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def import_files(self) -> None:
        choose_files(self._shell, "Choose bundles, saved emails or zips", self._shell.open_files)

    def import_folder(self) -> None:
        choose_folder(self._shell, "Choose a stick or a folder", lambda folder: self.import_paths([folder]))

    def import_paths(self, paths: Sequence[Path]) -> None:
        shell = self._shell
        shell.work(
            "Reading bundles", lambda: import_paths(shell.workspace, paths, shell.worker.progress), self._arrived
        )

    def paste(self) -> None:
        shell, pasted = self._shell, text_edit(rows=8)

        def receive(message: bytes) -> Imported:
            bundles = from_text(message)
            if not bundles:
                raise Refusal("This text holds no bundle. Copy the whole message, from its BEGIN line to its END line.")
            received = [shell.workspace.receive(bundle) for bundle in bundles]
            new = [bundle for bundle in received if bundle.is_new]
            return Imported(new, [bundle for bundle in received if not bundle.is_new])

        def confirm() -> None:
            message = pasted.toPlainText().encode(errors="replace")
            shell.work("Reading the bundle", lambda: receive(message), self._arrived)

        words = "For a bundle that came as text in an email. Quote marks and line breaks do no harm."
        shell.ask("Paste a bundle", words, {"Import": confirm}, field("The message", pasted))

    def sync(self) -> None:
        shell, workspace = self._shell, self._shell.workspace

        def serve(folder: Path) -> Synced:
            remember(workspace, _SHARED, folder)
            return sync(workspace, folder, progress=shell.worker.progress)

        def report(synced: Synced) -> None:
            self._tell(synced.imported, synced.done, synced.stopped)
            shell.go.home()

        def ask(last: str | None) -> None:
            shared = FolderField("the shared folder", last or "")

            def confirm() -> None:
                folder = shared.value
                shell.work("Syncing", lambda: serve(folder), report)

            words = "This imports what is new, does each step that needs no person, and exports. It never approves."
            shell.ask("Sync a shared folder", words, {"Sync": confirm}, field("Folder", shared), stays=False)

        shell.work("Opening", lambda: recall(workspace, _SHARED), ask)

    def _arrived(self, imported: Imported) -> None:
        self._tell(imported)
        studies = {bundle.study for bundle in imported.new} or imported.studies
        if len(studies) == 1:
            self._shell.go.proceed(*studies)
        elif studies:
            self._shell.go.home()

    def _tell(self, imported: Imported, done: Sequence[str] = (), stopped: Sequence[str] = ()) -> None:
        new, details = [f"Imported {bundle_words(bundle)}." for bundle in imported.new], ""
        if len(new) > 2:
            new, details = [f"Imported {len(new)} bundles."], "\n".join(new)
        problems = [*imported.problems(), *stopped]
        said = [*problems, *new, *imported.late, *done]
        if said:
            self._shell.banner.say("\n".join(said), "failure" if problems else "done", details)
        else:
            self._shell.banner.say("\n".join(nothing_new(imported)), "info")
