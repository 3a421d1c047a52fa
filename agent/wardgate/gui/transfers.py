"""Bringing bundles in: from files, a folder or pasted text."""

from collections.abc import Sequence
from functools import partial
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


def choose_bundles(shell: Shell) -> None:
    choose_files(shell, "Choose bundles, saved emails or zips", shell.open_files)


def import_folder(shell: Shell) -> None:
    choose_folder(shell, "Choose a stick or a folder", lambda folder: import_files(shell, [folder]))


def import_files(shell: Shell, paths: Sequence[Path]) -> None:
    job = partial(import_paths, shell.workspace, paths, shell.worker.progress)
    shell.work("Reading bundles", job, partial(_arrived, shell))


def paste_bundle(shell: Shell) -> None:
    def receive(message: str) -> Imported:
        received = [shell.workspace.receive(bundle) for bundle in from_text(message.encode(errors="replace"))]
        if not received:
            raise Refusal("This text holds no bundle. Copy the whole message, from its BEGIN line to its END line.")
        new = [bundle for bundle in received if bundle.is_new]
        return Imported(new, [bundle for bundle in received if not bundle.is_new])

    def confirm() -> None:
        shell.work("Reading the bundle", partial(receive, pasted.toPlainText()), partial(_arrived, shell))

    pasted = text_edit(rows=8)
    words = "For a bundle that came as text in an email. Quote marks and line breaks do no harm."
    shell.ask("Paste a bundle", words, {"Import": confirm}, field("The message", pasted))


def sync_folder(shell: Shell) -> None:
    def serve(folder: Path) -> Synced:
        remember(shell.workspace, _SHARED, folder)
        return sync(shell.workspace, folder, progress=shell.worker.progress)

    def report(synced: Synced) -> None:
        _tell(shell, synced.imported, synced.done, synced.stopped)
        shell.go.home()

    def ask(last: str | None) -> None:
        shared = FolderField("the shared folder", last or "")
        confirm = {"Sync": lambda: shell.work("Syncing", partial(serve, shared.value), report)}
        words = "This imports what is new, does each step that needs no person, and exports. It never approves."
        shell.ask("Sync a shared folder", words, confirm, field("Folder", shared), stays=False)

    shell.work("Opening", lambda: recall(shell.workspace, _SHARED), ask)


def _arrived(shell: Shell, imported: Imported) -> None:
    _tell(shell, imported)
    studies = {bundle.study for bundle in imported.new} or imported.studies
    if len(studies) == 1:
        shell.go.proceed(*studies)
    elif studies:
        shell.go.home()


def _tell(shell: Shell, imported: Imported, done: Sequence[str] = (), stopped: Sequence[str] = ()) -> None:
    new, details = [f"Imported {bundle_words(bundle)}." for bundle in imported.new], ""
    if len(new) > 2:
        new, details = [f"Imported {len(new)} bundles."], "\n".join(new)
    problems = [*imported.problems(), *stopped]
    said = [*problems, *new, *imported.late, *done]
    if said:
        shell.banner.say("\n".join(said), "failure" if problems else "done", details)
    else:
        shell.banner.say("\n".join(nothing_new(imported)), "info")
