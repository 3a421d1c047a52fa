"""The reviewer's steps."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from wardgate.cli.output import say, say_next
from wardgate.cli.pages import page_option, show_page
from wardgate.cli.session import in_study, in_workspace, study_argument
from wardgate.cli.site import code_of, require_code

if TYPE_CHECKING:
    from wardgate.rounds.site import SiteStudy
    from wardgate.workspace import Workspace

values_option = click.option("--values", is_flag=True, help="Show every value.")


@click.command()
@values_option
@page_option
@in_study("site", then_next=False)
def review(site: "SiteStudy", values: bool, out: Path | None) -> None:
    """See what would leave, and the gate's verdicts."""
    from wardgate.papers import review_page

    pending = site.review()
    show_page(review_page(site, pending, every_value=values), out)
    held = [item.name for item in pending.items if item.verdict == "held" and item.output]
    if held:
        say(f"These stay here, unless you approve with --exception ITEM REASON: {', '.join(held)}")
    if not values:
        say("To see every value, with each item's name for --hold-back: wardgate review --values")
    say_next(f"wardgate approve {code_of(pending.hash)}{study_argument(site.workspace.studies(), site.id)}")


@click.command()
@click.argument("code")
@click.option("--hold-back", multiple=True, metavar="NAME", help="An analysis, or analysis/slot, that must stay here.")
@click.option("--exception", type=(str, str), multiple=True, metavar="ITEM REASON", help="Release a held item.")
@in_study("site")
def approve(site: "SiteStudy", code: str, hold_back: tuple[str, ...], exception: list[tuple[str, str]]) -> None:
    """Approve the reply, with the code at the foot of its review."""
    from wardgate_gate.release.review import Decision

    pending, decision = site.review(), Decision(hold_back=hold_back, exceptions=dict(exception))
    require_code(code, pending.hash, "review")
    site.approve(pending, decision)
    say(f"Approved {len(pending.leaving(decision))} of the reply's {len(pending.items)} items.")


@click.command()
@click.argument("reason")
@in_study("site")
def reject(site: "SiteStudy", reason: str) -> None:
    """Throw the reply away. The reason goes into the ledger."""
    site.reject(reason)
    say("Rejected the reply. Nothing left this site.")


@click.command()
@click.option("--stop", is_flag=True, help="Review each exchange again.")
@in_study("site")
def approve_in_advance(site: "SiteStudy", stop: bool) -> None:
    """Approve a study's later exchanges, for as long as they pass."""
    site.approve_in_advance(allowed=not stop)
    if stop:
        say("Each exchange needs a review again.")
    else:
        say("Later exchanges that pass are approved. That ends with an amendment, another extract or another policy.")


@click.command()
@click.option("--exchange", type=click.IntRange(1), help="By default the last.")
@values_option
@page_option
@in_study("site", then_next=False)
def released(site: "SiteStudy", exchange: int | None, values: bool, out: Path | None) -> None:
    """See, or print, what left in an exchange."""
    from wardgate.papers import release_page

    show_page(release_page(site, exchange, values), out)


@click.command()
@click.argument("reason")
@in_workspace
def accept_lost_history(workspace: "Workspace", reason: str) -> None:
    """Stop holding releases after a restore."""
    workspace.desk.history.accept(reason)
    say("Releases are no longer held for the restore. The gate cannot count the lost ones as repeats.")
    say_next("wardgate status")


COMMANDS = (review, approve, reject, approve_in_advance, released, accept_lost_history)
