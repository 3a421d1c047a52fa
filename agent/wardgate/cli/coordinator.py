"""The coordinator's steps, from the forecast to the last exchange."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wardgate.cli.corrections import Corrections, matching_options
from wardgate.cli.output import PATH, progress_bar, say, say_next
from wardgate.cli.pages import page_option, show_page
from wardgate.cli.session import Command, Send, export_options, in_study, in_workspace, show_next
from wardgate.cli.study_files import read_study
from wardgate.cli.trying import plugin_option, show_outcome
from wardgate_gate.errors import Refusal

if TYPE_CHECKING:
    from wardgate.rounds.coordinator import CoordinatedStudy
    from wardgate.workspace import Workspace

sites_option = click.option("--site", "sites", multiple=True, metavar="NAME", help="Give it once for each site.")


def _combining_options(command: Command) -> Command:
    late = click.option("--without-late", is_flag=True, help="Go on without the sites that have not replied.")
    answer = "The answer, if an analysis offers one more exchange."
    return late(click.option("--extra-exchange/--no-extra-exchange", default=None, help=answer)(command))


@contextmanager
def _naming_options() -> Iterator[None]:
    from wardgate.rounds.coordinator import ExchangeOffered, SitesLate, TotalsStopped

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
@click.argument("sites", type=PATH, metavar="SITES.csv")
@page_option
@plugin_option
@matching_options
def forecast(
    study: Path, sites: Path, out: Path | None, plugin: list[tuple[str, str]], corrections: Corrections
) -> None:
    """Foresee what would be exact, noisy or hidden, and who would sit out.

    SITES.csv, or any table that an extract may be, has the columns site, patients and event_rate.
    """
    from wardgate import forecast
    from wardgate.reading.expected import SITES_TABLE, read_expected

    expected = read_expected(sites, corrections.apply(None, SITES_TABLE, sites))
    loaded = read_study(study)
    with progress_bar() as progress:
        page = forecast.forecast(loaded, expected, plugins=dict(plugin), progress=progress)
    show_page(page, out)
    say_next("Simplify the study if too much is noisy or hidden. Then: wardgate ethics, and wardgate invite")


@click.command()
@click.argument("study", type=PATH)
@sites_option
@page_option
@in_workspace
def ethics(workspace: "Workspace", study: Path, sites: tuple[str, ...], out: Path | None) -> None:
    """Write the pack for an ethics board. The sites need not be pinned yet."""
    from wardgate.papers import ethics_page

    show_page(ethics_page(workspace, read_study(study), sites), out)


@click.command()
@click.argument("study", type=PATH)
@sites_option
@click.option("--all-pinned", is_flag=True, help="Every pinned card. To take part yourself, add --site with your name.")
@in_workspace
@export_options
def invite(workspace: "Workspace", study: Path, sites: tuple[str, ...], all_pinned: bool, send: Send) -> None:
    """Start a study: one invitation, which every site on the roster can open."""
    roster = set(sites) | (set(workspace.contacts.all()) - {workspace.name} if all_pinned else set())
    centre = workspace.invite(read_study(study), roster)
    say(f"Started the study {centre.id[:8]}, with {len(roster)} on its roster.")
    if centre.course.dealers:
        say("A site joins the totals only once it has confirmed the roster code. To see it again: wardgate roster code")
    send(workspace, centre.to_export())
    show_next(workspace.studies(), {centre.id})


@click.command()
@_combining_options
@click.option("--conclude-early", is_flag=True, help="End the analyses whose totals lack a member's part.")
@in_study("coordinator")
@export_options
def advance(
    centre: "CoordinatedStudy", without_late: bool, conclude_early: bool, extra_exchange: bool | None, send: Send
) -> None:
    """Combine the replies into the next task, or the results."""
    with progress_bar() as progress, _naming_options():
        centre.advance(
            without_late=without_late, conclude_early=conclude_early, extra_exchange=extra_exchange, progress=progress
        )
    if centre.course.finished:
        show_outcome(centre.results())
    send(centre.workspace, centre.to_export())


@click.command()
@click.option("--after", type=click.IntRange(0), default=0, metavar="N", help="The exchange that a refusal named.")
@in_study("coordinator")
@export_options
def ask_again(centre: "CoordinatedStudy", after: int, send: Send) -> None:
    """Send the present task as a new exchange, after a restore from an older backup."""
    centre.ask_again(after)
    say("Every site must answer it again. One that had answered a different task counts this as a repeat.")
    send(centre.workspace, centre.to_export())


@click.command()
@click.argument("site")
@click.option("--undo", is_flag=True, help="Wait for it again, and use its reply.")
@in_study("coordinator")
def set_aside(centre: "CoordinatedStudy", site: str, undo: bool) -> None:
    """Go on without a silent site, or without its reply to this exchange."""
    centre.set_aside(site, aside=not undo)
    say(f"{site} counts again." if undo else f"{site} is set aside until its next reply. It still gets the results.")


@click.command()
@click.argument("study", type=PATH, required=False)
@click.option("--add", multiple=True, metavar="SITE", help="A site that joins. Every analysis then starts again.")
@click.option("--restart", multiple=True, metavar="ANALYSIS", help="Start it again, although it has not changed.")
@click.option("--keep", multiple=True, metavar="ANALYSIS", help="Keep its progress, although a site joins.")
@click.option("--preview", is_flag=True, help="Only show the changes, as the sites will see them.")
@_combining_options
@in_study("coordinator")
@export_options
def amend(
    centre: "CoordinatedStudy",
    study: Path | None,
    add: tuple[str, ...],
    restart: tuple[str, ...],
    keep: tuple[str, ...],
    preview: bool,
    without_late: bool,
    extra_exchange: bool | None,
    send: Send,
) -> None:
    """Send a new version of the study, in place of the next task. It keeps each site's cohort."""
    from wardgate.rounds.agreeing import differences

    current = centre.course.agreement
    proposal = centre.propose_amendment(
        read_study(study) if study else current.study, add=add, restart=restart, keep=keep
    )
    if not preview:
        with progress_bar() as progress, _naming_options():
            centre.amend(proposal, without_late=without_late, extra_exchange=extra_exchange, progress=progress)
    for change in differences(current, proposal.agreement):
        say(change)
    if preview:
        say("That was a preview, and nothing was changed.")
    else:
        send(centre.workspace, centre.to_export())


@click.command()
@click.argument("day", required=False)
@in_study("coordinator")
def due(centre: "CoordinatedStudy", day: str | None) -> None:
    """Show or set the day, as 2030-12-31, by which this exchange's replies are due. Email drafts state it."""
    from wardgate.transport.due_dates import due_date, due_words, set_due_date

    if day is not None:
        set_due_date(centre, day)
    when = due_date(centre)
    say(f"{due_words(when)}." if when else "This exchange has no due date.")


@click.command()
@click.option("--to", type=PATH, required=True, metavar="FOLDER", help="Where to write the draft.")
@in_study("coordinator")
def remind(centre: "CoordinatedStudy", to: Path) -> None:
    """Draft an email to the sites that owe a reply."""
    from wardgate.transport.reminders import write_reminder

    say(write_reminder(centre, to))


COMMANDS = (forecast, ethics, invite, due, remind, advance, set_aside, ask_again, amend)
