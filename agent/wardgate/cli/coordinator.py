"""The coordinator's steps, from the ethics pack to the last exchange."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from wardgate.cli.options import page_option
from wardgate.cli.output import PATH, progress_bar, say
from wardgate.cli.pages import show_page
from wardgate.cli.results import show_outcome
from wardgate.cli.session import Command, Send, export_options, in_study, in_workspace, read_study
from wardgate.cli.status import show_next
from wardgate.display.outcomes import COUNTS_AGAIN, SET_ASIDE
from wardgate.papers import ethics_page
from wardgate.rounds.agreeing import differences
from wardgate.rounds.coordinator import CoordinatedStudy, ExchangeOffered, SitesLate, TotalsStopped
from wardgate.transport.due_dates import due_date, due_words, set_due_date
from wardgate.transport.reminders import write_reminder
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal

_sites_option = click.option("--site", "sites", multiple=True, metavar="NAME", help="Give it once for each site.")


def _combining_options(command: Command) -> Command:
    late = click.option("--without-late", is_flag=True, help="Go on without the sites that have not replied.")
    answer = "The answer, if an analysis offers one more exchange."
    return late(click.option("--extra-exchange/--no-extra-exchange", default=None, help=answer)(command))


@contextmanager
def _naming_options() -> Iterator[None]:
    try:
        yield
    except TotalsStopped as refusal:
        options = "To conclude: wardgate advance --conclude-early. To go on without it, add --without-late."
        raise Refusal(f"{refusal} {options}") from None
    except SitesLate as refusal:
        raise Refusal(f"{refusal} To go on, add --without-late.") from None
    except ExchangeOffered as refusal:
        raise Refusal(f"{refusal} Add --extra-exchange or --no-extra-exchange.") from None


@click.command()
@click.argument("study", type=PATH)
@_sites_option
@page_option
@in_workspace
def ethics(workspace: Workspace, study: Path, sites: tuple[str, ...], out: Path | None) -> None:
    show_page(ethics_page(workspace, read_study(study), sites), out)


@click.command()
@click.argument("study", type=PATH)
@_sites_option
@click.option("--all-pinned", is_flag=True, help="Every pinned card. To take part yourself, add --site with your name.")
@in_workspace
@export_options
def invite(workspace: Workspace, study: Path, sites: tuple[str, ...], all_pinned: bool, send: Send) -> None:
    roster = set(sites) | (set(workspace.contacts.all()) - {workspace.name} if all_pinned else set())
    coordinated = workspace.invite(read_study(study), roster)
    say(f"Started the study {coordinated.id[:8]}, with {len(roster)} on its roster.")
    if coordinated.course.dealers:
        say("A site joins the totals only once it has confirmed the roster code. To see it again: wardgate roster code")
    send(workspace, coordinated.to_export())
    show_next(workspace.studies(), {coordinated.id})


@click.command()
@_combining_options
@click.option("--conclude-early", is_flag=True, help="End the analyses whose totals lack a member's part.")
@in_study("coordinator")
@export_options
def advance(coordinated: CoordinatedStudy, send: Send, **answers: Any) -> None:
    with progress_bar() as progress, _naming_options():
        coordinated.advance(progress=progress, **answers)
    if coordinated.course.finished:
        show_outcome(coordinated.results())
    send(coordinated.workspace, coordinated.to_export())


@click.command()
@click.option("--after", type=click.IntRange(0), default=0, metavar="N", help="The exchange that a refusal named.")
@in_study("coordinator")
@export_options
def ask_again(coordinated: CoordinatedStudy, after: int, send: Send) -> None:
    coordinated.ask_again(after)
    say("Every site must answer it again. One that had answered a different task counts this as a repeat.")
    send(coordinated.workspace, coordinated.to_export())


@click.command()
@click.argument("site")
@click.option("--undo", is_flag=True, help="Wait for it again, and use its reply.")
@in_study("coordinator")
def set_aside(coordinated: CoordinatedStudy, site: str, undo: bool) -> None:
    coordinated.set_aside(site, aside=not undo)
    say((COUNTS_AGAIN if undo else SET_ASIDE).format(site))


@click.command()
@click.argument("study", type=PATH, required=False)
@click.option("--add", multiple=True, metavar="SITE", help="A site that joins. Every analysis then starts again.")
@click.option("--restart", multiple=True, metavar="ANALYSIS", help="Start it again, although it has not changed.")
@click.option("--keep", multiple=True, metavar="ANALYSIS", help="Keep its progress, although a site joins.")
@click.option("--preview", is_flag=True, help="Only show the changes, as the sites will see them.")
@_combining_options
@in_study("coordinator")
@export_options
def amend(coordinated: CoordinatedStudy, study: Path | None, preview: bool, send: Send, **options: Any) -> None:
    current, changes = coordinated.course.agreement, {name: options.pop(name) for name in ("add", "restart", "keep")}
    proposal = coordinated.propose_amendment(read_study(study) if study else current.study, **changes)
    if not preview:
        with progress_bar() as progress, _naming_options():
            coordinated.amend(proposal, progress=progress, **options)
    for change in differences(current, proposal.agreement):
        say(change)
    if preview:
        say("That was a preview, and nothing was changed.")
    else:
        send(coordinated.workspace, coordinated.to_export())


@click.command()
@click.argument("day", required=False)
@in_study("coordinator")
def due(coordinated: CoordinatedStudy, day: str | None) -> None:
    if day is not None:
        set_due_date(coordinated, day)
    when = due_date(coordinated)
    say(f"{due_words(when)}." if when else "This exchange has no due date.")


@click.command()
@click.option("--to", type=PATH, required=True, metavar="FOLDER", help="Where to write the draft.")
@in_study("coordinator")
def remind(coordinated: CoordinatedStudy, to: Path) -> None:
    say(write_reminder(coordinated, to))
