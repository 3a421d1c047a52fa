"""A site's steps, from the invitation to a release."""

from pathlib import Path

import click

from wardgate.cli.options import page_option
from wardgate.cli.output import progress_bar, say, say_next, table
from wardgate.cli.pages import show_page
from wardgate.cli.session import Send, export_options, in_study
from wardgate.cli.status import show_next, study_argument
from wardgate.display.outcomes import ACCEPTED
from wardgate.papers import invitation_page
from wardgate.report.release import STATES, state_of
from wardgate.rounds import acceptance
from wardgate.rounds.acceptance import Questions
from wardgate.rounds.overview import choose
from wardgate.rounds.site import SiteStudy
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.identity import grouped, ungrouped

CODE_DIGITS = 12


def code_of(full_hash: str) -> str:
    return grouped(full_hash[:CODE_DIGITS])


def require_code(typed: str, full_hash: str, what: str) -> None:
    """The code ties a decision to the very thing that the person read."""
    if ungrouped(typed) != ungrouped(code_of(full_hash)):
        raise Refusal(f"That is not the code of the current {what}, which may have changed. Read it: wardgate {what}")


@click.command()
@page_option
@click.option("--ethics", is_flag=True, help="The fuller pack, for an ethics board.")
@in_study("site", then_next=False)
def invitation(site: SiteStudy, out: Path | None, ethics: bool) -> None:
    study_hash = site.agreement.hash
    show_page(invitation_page(site, for_ethics=ethics), out)
    status, studies = site.status(), site.workspace.studies()
    if not status.allows("accept"):
        show_next(studies, {site.id})
        return
    _show_questions(site)
    which, leave = study_argument(studies, site.id), "decline" if status.allows("decline") else "withdraw"
    say_next(f"wardgate accept {code_of(study_hash)}{which} (or: wardgate {leave}{which})")


@click.command()
@click.argument("code")
@click.option("--unrelated", multiple=True, metavar="STUDY", help="An earlier study that drew on other patients.")
@click.option("--waiver-reason", default="", metavar="TEXT", help="Why this site grants the waiver that is asked.")
@click.option("--roster-code", default="", metavar="WORDS", help="The twenty words from the meeting, in quotes.")
@in_study("site")
def accept(site: SiteStudy, code: str, unrelated: tuple[str, ...], waiver_reason: str, roster_code: str) -> None:
    agreement, questions = site.agreement, Questions.of(site)
    require_code(code, agreement.hash, "invitation")
    if questions.waivers and not waiver_reason.strip():
        asked = " ".join(questions.waivers)
        raise Refusal(f'This study asks for a waiver. {asked} Add --waiver-reason "your reason", or decline the study.')
    others = [status for status in site.workspace.studies() if status.study != site.id]
    chosen = [choose(others, wanted, "site")[0].study for wanted in unrelated]
    if roster_code:
        site.confirm_roster(roster_code)
    site.accept(agreement.hash, unrelated=chosen or None, waiver_reason=waiver_reason)
    say(ACCEPTED.format(agreement.version))
    if questions.earlier:
        say(questions.cost(chosen or questions.unrelated))
    if site.needs_roster_code:
        say("To count in the network's totals: wardgate roster confirm-study WORDS")


def _show_questions(site: SiteStudy) -> None:
    questions = acceptance.Questions.of(site)
    if questions.earlier:
        say(f"{acceptance.EARLIER} Add --unrelated STUDY for each that did not.")
        table(("Study", "Title"), [(study[:8], title) for study, title in questions.earlier.items()])
        say(f"Without --unrelated: {questions.cost(questions.unrelated)}")
    if questions.waivers:
        say(f'The waiver needs --waiver-reason "your reason". {acceptance.REASON}')
    if questions.needs_roster_code:
        say(f'{acceptance.ROSTER} Add them as --roster-code "WORDS".')


@click.command()
@in_study("site")
def run(site: SiteStudy) -> None:
    run_task(site)


def run_task(site: SiteStudy) -> None:
    with progress_bar() as progress:
        review = site.run(progress)
    rows = []
    for name in review.steps:
        states = [state_of(item) for item in review.items if item.analysis == name]
        rows.append((name, *map(states.count, STATES)))
    table(("Analysis", *STATES), rows)


@click.command()
@in_study("site")
@export_options
def release(site: SiteStudy, send: Send) -> None:
    send(site.workspace, [site.release()])


@click.command()
@in_study("site")
@export_options
def decline(site: SiteStudy, send: Send) -> None:
    send(site.workspace, [site.give_notice("declines")])


@click.command()
@in_study("site")
@export_options
def no_data(site: SiteStudy, send: Send) -> None:
    send(site.workspace, [site.give_notice("has no data")])


@click.command()
@click.confirmation_option(prompt="This site will get no results, and what it released cannot be recalled. Withdraw?")
@in_study("site")
@export_options
def withdraw(site: SiteStudy, send: Send) -> None:
    send(site.workspace, [site.give_notice("withdraws")])
    say(
        "What this site released stays in the tables and models made from it, unless the coordinator starts them again."
    )
    say("The cohort stays until you delete it: wardgate delete-data")


@click.command()
@click.confirmation_option(prompt="Later exchanges, amendments and local results need the cohort. Delete it?")
@in_study("site")
def delete_data(site: SiteStudy) -> None:
    site.delete_data()
    say("Deleted the cohort. Backups that were made before now still hold it.")
