"""Where a study stands, and the command for its next step. It imports nothing heavy, so that it answers at once."""

from collections.abc import Sequence
from pathlib import Path

import click

from wardgate.cli.options import folder_option, person_option, sign_in, study_option
from wardgate.cli.output import complain, heading, one_line, say, say_next, table
from wardgate.display.outcomes import when
from wardgate.rounds.overview import awaited_words, choose, foremost, remembered
from wardgate.rounds.stages import ACTIONS, Status
from wardgate_gate.words import counted

_MAX_NAMED = 8
_COMMAND_FOR = {
    "accept": "invitation",
    "attach": "attach EXTRACT",
    "approve": "review",
    "release": "release --to FOLDER",
    "export": "export --to FOLDER",
    "import": "import FILE",
    "advance": "advance --to FOLDER",
    "report": "report --out FOLDER",
    "results": "results --out FOLDER",
}


@click.command()
@folder_option
@person_option
@study_option
def status(folder: Path, person: str | None, wanted: str | None) -> None:
    with sign_in(folder, person) as store:
        studies = remembered(store)
        if studies is None:
            from wardgate.workspace import Workspace

            studies = Workspace.of(store).studies()
    shown = choose(studies, wanted) if wanted else studies
    for study in dict.fromkeys(status.study for status in shown):
        for in_one_role in shown:
            if in_one_role.study == study:
                _show(in_one_role)
        show_next(studies, {study})
    if not studies:
        say("There is no study yet.")
        say_next("Swap cards (wardgate card, wardgate pin). Then: wardgate invite, or wardgate next FOLDER")


def _show(status: Status) -> None:
    heading(f"{status.title} ({status.study[:8]}, version {status.version}), as {status.role}")
    say(f"  Exchange {status.exchange}: {status.words}.")
    say(f"  The coordinator's newest bundle is {status.code}, of {when(status.since)}.")
    if status.sent_code:
        say(f"  This site's bundle is {status.sent_code}.")
    if status.sites:
        columns = ["Site", "State", "Since", "Last bundle", "Replies"]
        rows = [[row.site, status.state_of(row), when(row.since), row.code, len(row.replied)] for row in status.sites]
        if any(line.in_totals for line in status.sites):
            columns.append("In the totals")
            rows = [[*row, "yes" if line.in_totals else "no"] for row, line in zip(rows, status.sites, strict=True)]
        table(columns, rows)
    if status.ways_on:
        say(f"  {awaited_words(status)}")
        options = ("", " (advance --conclude-early)", " (advance --without-late)")
        for way, option in zip(status.ways_on, options, strict=True):
            say(f"  - {way.removesuffix('.')}{option}.")


def study_argument(studies: Sequence[Status], study: str) -> str:
    """What a command needs to name the study, where there are several."""
    return f" --study {study[:8]}" if len({status.study for status in studies}) > 1 else ""


def show_next(studies: Sequence[Status], among: set[str]) -> None:
    for study in sorted(among):
        in_each_role = [status for status in studies if status.study == study]
        for status in in_each_role:
            for warning in status.warnings:
                complain(f"Note: {warning}")
        status, which = foremost(in_each_role), study_argument(studies, study)
        if not status.next:
            say(f"{status.words}.")
            continue
        late = [one_line(line.site) for line in status.sites if line.state == "owes a reply"]
        if late and status.next == "import":
            say(f"Waiting for {', '.join(late) if len(late) <= _MAX_NAMED else counted(len(late), 'site')}.")
        commands = f"wardgate {_COMMAND_FOR.get(status.next, status.next)}{which}"
        if status.role == "site" and status.next != "results":
            commands += f" (or, for all the steps: wardgate next FOLDER{which})"
        elif status.next == "import":
            commands += f" (or, for all the steps: wardgate sync FOLDER{which})"
        say_next(f"{ACTIONS[status.next]}: {commands}")
