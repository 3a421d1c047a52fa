"""The reviewer's steps."""

from pathlib import Path

import click

from wardgate.cli.options import page_option
from wardgate.cli.output import say, say_next
from wardgate.cli.pages import show_page
from wardgate.cli.session import in_study, in_workspace
from wardgate.cli.site import code_of, require_code
from wardgate.cli.status import study_argument
from wardgate.display.outcomes import REJECTED, REVIEW_EACH
from wardgate.papers import release_page, review_page
from wardgate.rounds.site import SiteStudy
from wardgate.workspace import Workspace
from wardgate_gate.release.review import Decision

values_option = click.option("--values", is_flag=True, help="Show every value.")


@click.command()
@values_option
@page_option
@in_study("site", then_next=False)
def review(site: SiteStudy, values: bool, out: Path | None) -> None:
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
def approve(site: SiteStudy, code: str, hold_back: tuple[str, ...], exception: list[tuple[str, str]]) -> None:
    pending, decision = site.review(), Decision(hold_back=hold_back, exceptions=dict(exception))
    require_code(code, pending.hash, "review")
    site.approve(pending, decision)
    say(f"Approved {len(pending.leaving(decision))} of the reply's {len(pending.items)} items.")


@click.command()
@click.argument("reason")
@in_study("site")
def reject(site: SiteStudy, reason: str) -> None:
    site.reject(reason)
    say(REJECTED)


@click.command()
@click.option("--stop", is_flag=True, help="Review each exchange again.")
@in_study("site")
def approve_in_advance(site: SiteStudy, stop: bool) -> None:
    site.approve_in_advance(allowed=not stop)
    if stop:
        say(REVIEW_EACH)
    else:
        say("Later exchanges that pass are approved. That ends with an amendment, another extract or another policy.")


@click.command()
@click.option("--exchange", type=click.IntRange(1), help="By default the last.")
@values_option
@page_option
@in_study("site", then_next=False)
def released(site: SiteStudy, exchange: int | None, values: bool, out: Path | None) -> None:
    show_page(release_page(site, exchange, values), out)


@click.command()
@click.argument("reason")
@in_workspace
def accept_lost_history(workspace: Workspace, reason: str) -> None:
    workspace.desk.history.accept(reason)
    say("Releases are no longer held for the restore. The gate cannot count the lost ones as repeats.")
    say_next("wardgate status")
