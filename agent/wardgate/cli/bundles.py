"""Commands for both sides of a study: its status, and moving bundles."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from wardgate.cli.output import PATH, complain, heading, progress_bar, say, say_next, table, when
from wardgate.cli.session import (
    Send,
    export_options,
    folder_option,
    in_study,
    in_workspace,
    person_option,
    show_next,
    sign_in,
    study_option,
)

if TYPE_CHECKING:
    from wardgate.rounds.coordinator import CoordinatedStudy
    from wardgate.rounds.site import SiteStudy
    from wardgate.rounds.stages import Status
    from wardgate.transport.importing import Imported
    from wardgate.workspace import Workspace


@click.command()
@folder_option
@person_option
@study_option
def status(folder: Path, person: str | None, wanted: str | None) -> None:
    """Show where each study stands, who owes what, and what to do next."""
    from wardgate.rounds.overview import choose, remembered

    with sign_in(folder, person) as store:
        if (studies := remembered(store)) is None:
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


def _show(status: "Status") -> None:
    heading(f"{status.title} ({status.study[:8]}, version {status.version}), as {status.role}")
    say(f"  Exchange {status.exchange}: {status.words}.")
    say(f"  The coordinator's newest bundle is {status.code}, of {when(status.since)}.")
    if status.sent_code:
        say(f"  This site's bundle is {status.sent_code}.")
    if status.sites:
        _show_sites(status)
    if status.ways_on:
        from wardgate.rounds.overview import awaited_words

        say(f"  {awaited_words(status)}")
        options = ("", " (advance --conclude-early)", " (advance --without-late)")
        for way, option in zip(status.ways_on, options, strict=True):
            say(f"  - {way.removesuffix('.')}{option}.")


def _show_sites(status: "Status") -> None:
    has_totals = any(line.in_totals for line in status.sites)
    columns = ["Site", "State", "Since", "Last bundle", "Replies"]
    rows = [[line.site, status.state_of(line), when(line.since), line.code, len(line.replied)] for line in status.sites]
    if has_totals:
        columns.append("In the totals")
        for row, line in zip(rows, status.sites, strict=True):
            row.append("yes" if line.in_totals else "no")
    table(columns, rows)


@click.command("import")
@click.argument("paths", type=PATH, nargs=-1, required=True)
@in_workspace
def import_(workspace: "Workspace", paths: tuple[Path, ...]) -> int:
    """Import bundles from files, saved emails, zips, or whole folders."""
    from wardgate.transport.importing import import_paths

    with progress_bar(quiet=True) as progress:
        imported = import_paths(workspace, paths, progress)
    show_imported(imported)
    show_next(workspace.studies(), imported.studies)
    return 1 if imported.refused else 0


def show_imported(imported: "Imported") -> None:
    from wardgate.transport.wording import bundle_words, nothing_new

    for bundle in imported.new:
        say(f"Imported {bundle_words(bundle)}.")
    for why in imported.late:
        say(why)
    if not (imported.new or imported.refused or imported.late):
        say("\n".join(nothing_new(imported)))
    for problem in imported.problems():
        complain(problem)


@click.command()
@click.option("--all", "everything", is_flag=True, help="A site's every reply, or the coordinator's invitation too.")
@in_study(None)
@export_options
def export(study: "SiteStudy | CoordinatedStudy", everything: bool, send: Send) -> None:
    """Write the newest bundle to a stick, a folder or an email draft. Again, if it was lost."""
    send(study.workspace, study.to_export(everything=everything))


@click.command()
@click.argument("shared", type=PATH, metavar="FOLDER")
@study_option
@in_workspace
def sync(workspace: "Workspace", shared: Path, wanted: str | None) -> int:
    """Import from a shared folder, do every step that needs no person, and export to it."""
    from wardgate.rounds.overview import choose
    from wardgate.transport import syncing

    study = choose(workspace.studies(), wanted)[0].study if wanted else None
    with progress_bar() as progress:
        synced = syncing.sync(workspace, shared, study, progress)
    show_imported(synced.imported)
    for done in synced.done:
        say(done)
    for why in synced.stopped:
        complain(why)
    studies = workspace.studies()
    show_next(studies, {study} if study else {status.study for status in studies})
    return 1 if synced.stopped or synced.imported.refused else 0


COMMANDS = (status, import_, export, sync)
