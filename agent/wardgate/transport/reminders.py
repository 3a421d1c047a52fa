"""An email draft for the sites that still owe a reply."""

from pathlib import Path

from wardgate.display.wording import MAX_NAMES, listed
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.system.files import write_file
from wardgate.transport import mail
from wardgate.transport.addresses import addresses_of
from wardgate.transport.due_dates import due_date
from wardgate.transport.exporting import require_folder
from wardgate_gate.errors import Refusal


def write_reminder(centre: CoordinatedStudy, folder: Path) -> str:
    """The bundle is attached again, in case it was lost. Gives what to tell the coordinator."""
    require_folder(folder)
    late = [site for site in centre.awaited() if site != centre.workspace.name]
    if not late:
        raise Refusal("No other site owes a reply, so there is nobody to remind.")
    known, lacking = addresses_of(centre.workspace, late)
    bundles = centre.to_export()
    message = mail.draft(bundles, known, due=due_date(centre), reminder=True)
    path = write_file(folder / f"wardgate-{bundles[-1].code}-reminder.eml", message, verify=True)
    for bundle in bundles:
        centre.workspace.note_export(bundle)
    return f"Wrote {path}, for {listed(late, MAX_NAMES)}. Open it in your mail program to send it. {lacking}".strip()
