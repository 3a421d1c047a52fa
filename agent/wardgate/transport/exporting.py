"""Write bundles to a stick or a shared folder, as files, as text or as an email draft."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.rounds.messages import Outgoing
from wardgate.rounds.party import Party
from wardgate.system.files import plain_errors, write_file
from wardgate.transport import mail
from wardgate.transport.due_dates import due_date
from wardgate.transport.text import to_text
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.disk import long_path, retry_while_held

Form = Literal["file", "text", "email", "email-text"]


def export(
    workspace: Party, bundles: Sequence[Outgoing], folder: Path, form: Form = "file", to: Sequence[str] = ()
) -> list[Path]:
    """Each copy is read back before it counts as exported. `to` holds the addresses for an email."""
    require_folder(folder)
    if form == "file":
        files = {folder / bundle.file_name: bundle.data for bundle in bundles}
    elif form == "text":
        files = {(folder / bundle.file_name).with_suffix(".txt"): to_text(bundle.data).encode() for bundle in bundles}
    else:
        needs_reply = bundles[-1].kind in ("invitation", "task")
        due = due_date(CoordinatedStudy(workspace, bundles[-1].study)) if needs_reply else None
        message = mail.draft(bundles, to, as_text=form == "email-text", due=due)
        files = {(folder / bundles[-1].file_name).with_suffix(".eml"): message}
    for path, data in files.items():
        with plain_errors("write", path):
            if not long_path(path).is_file() or retry_while_held(long_path(path).read_bytes) != data:
                write_file(path, data, verify=True)
    for bundle in bundles:
        workspace.note_export(bundle)
    return list(files)


def require_folder(folder: Path) -> None:
    """It is never created: where a stick was unplugged, that would put the bundle on the computer's own disk."""
    with plain_errors("open", folder):
        if not long_path(folder).is_dir():
            raise Refusal(f"There is no folder {folder}. Check that its drive is connected, or create the folder.")
