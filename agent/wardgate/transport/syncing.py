"""One step for a shared folder: import what is new, do all that needs no person, and export."""

from dataclasses import dataclass, field
from pathlib import Path

from wardgate.progress import Cancelled, Progress, silent
from wardgate.transport.exporting import export, require_folder
from wardgate.transport.importing import Imported, import_paths
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal


@dataclass
class Synced:
    imported: Imported
    done: list[str] = field(default_factory=list)
    stopped: list[str] = field(default_factory=list)


def sync(workspace: Workspace, folder: Path, study: str | None = None, progress: Progress = silent) -> Synced:
    """It never accepts or approves, and never goes on without a site.

    Without `study`, it serves the workspace's only study, or else those whose bundles it finds in the folder.
    """
    require_folder(folder)
    synced = Synced(import_paths(workspace, [folder], progress))
    known = {status.study for status in workspace.studies()}
    serving = known if len(known) == 1 else synced.imported.studies
    # A study at a time, because a release in one sends the others' drafts back to the gate.
    for served in [study] if study else sorted(serving):
        try:
            while done := _step(workspace, served, folder, progress):
                synced.done.append(done)
        except Cancelled:
            raise
        except Refusal as refusal:
            synced.stopped.append(str(refusal))
    return synced


def _step(workspace: Workspace, study: str, folder: Path, progress: Progress) -> str | None:
    """What it did, or None if nothing can be done without a person."""
    statuses = [status for status in workspace.studies() if status.study == study]
    # Exports come first, so that the other sites never wait for this one's own work.
    for status in sorted(statuses, key=lambda status: status.next != "export"):
        site, centre = workspace.site(status.study), workspace.coordinated(status.study)
        if status.next == "export":
            bundles = (site if status.role == "site" else centre).to_export()
            export(workspace, bundles, folder)
            return f"Exported the {bundles[-1].kind}, code {bundles[-1].code}."
        if status.next == "run":
            site.run(progress)
            return f"Ran exchange {status.exchange}."
        if status.next == "release":
            site.release()
            return f"Released exchange {status.exchange}."
        if status.next == "advance":
            centre.advance(progress=progress)
            return f"Combined exchange {status.exchange}."
    return None
