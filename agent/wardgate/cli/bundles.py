"""Moving bundles, on both sides of a study."""

from pathlib import Path

import click

from wardgate.cli.options import study_option
from wardgate.cli.output import PATH, complain, progress_bar, say
from wardgate.cli.session import Send, export_options, in_study, in_workspace
from wardgate.cli.status import show_next
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.rounds.overview import choose
from wardgate.rounds.site import SiteStudy
from wardgate.transport import syncing
from wardgate.transport.importing import Imported, import_paths
from wardgate.transport.wording import bundle_words, nothing_new
from wardgate.workspace import Workspace


@click.command("import")
@click.argument("paths", type=PATH, nargs=-1, required=True)
@in_workspace
def import_(workspace: Workspace, paths: tuple[Path, ...]) -> int:
    with progress_bar(quiet=True) as progress:
        imported = import_paths(workspace, paths, progress)
    show_imported(imported)
    show_next(workspace.studies(), imported.studies)
    return 1 if imported.refused else 0


def show_imported(imported: Imported) -> None:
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
def export(study: SiteStudy | CoordinatedStudy, everything: bool, send: Send) -> None:
    send(study.workspace, study.to_export(everything=everything))


@click.command()
@click.argument("shared", type=PATH, metavar="FOLDER")
@study_option
@in_workspace
def sync(workspace: Workspace, shared: Path, wanted: str | None) -> int:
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
