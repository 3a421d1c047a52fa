"""`wardgate next`: a site's steps in one command, which asks wherever a person must decide."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import click

from wardgate.cli.attaching import prepare_extract
from wardgate.cli.bundles import show_imported
from wardgate.cli.corrections import Corrections, matching_options
from wardgate.cli.options import study_option
from wardgate.cli.output import PATH, complain, one_line, progress_bar, say, say_next
from wardgate.cli.pages import show_page
from wardgate.cli.remedies import quoted
from wardgate.cli.session import Send, export_options, in_workspace
from wardgate.cli.site import run_task
from wardgate.cli.status import show_next
from wardgate.display.outcomes import ACCEPTED, READ_BACK, REJECTED
from wardgate.papers import invitation_page, review_page
from wardgate.report.invitation import AT_A_GLANCE
from wardgate.report.page import Page
from wardgate.report.release import FINDINGS
from wardgate.rosters import ROSTER_SUFFIX
from wardgate.rounds import acceptance
from wardgate.rounds.overview import choose
from wardgate.rounds.site import SiteStudy
from wardgate.transport.exporting import export
from wardgate.transport.importing import Imported, import_paths
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal

_ROLES = {"accept": "reviewer", "attach": "analyst", "run": "analyst", "approve": "reviewer"}


@click.command("next")
@click.argument("source", type=PATH, required=False, metavar="[FOLDER | FILE]")
@click.option("--extract", type=PATH, metavar="FILE", help="The extract, if one is needed. Otherwise it is asked for.")
@study_option
@matching_options
@in_workspace
@export_options
def next_(workspace: Workspace, source: Path | None, wanted: str | None, **options: Any) -> int:
    imported = Imported()
    if source:
        with progress_bar(quiet=True) as progress:
            imported = import_paths(workspace, [source], progress)
        show_imported(imported)
    roles = {status.role for status in workspace.studies()}
    if source and imported.refused and not roles:
        # A new site cannot open its invitation until it trusts the coordinator.
        for roster in sorted(source.glob(f"*{ROSTER_SUFFIX}"))[:1]:
            say_next(f"With the words from the meeting: wardgate roster confirm {quoted(str(roster))} WORDS")
        return 1
    if roles == {"coordinator"}:
        raise Refusal("This command is for a site. A coordinator takes its next steps with: wardgate sync FOLDER")
    arrived = {bundle.study for bundle in imported.new} or imported.studies
    if not wanted and len(arrived) == 1:
        (wanted,) = arrived
    study = choose(workspace.studies(), wanted, "site")[0].study
    _Steps(workspace.site(study), source, **options).take()
    show_next(workspace.studies(), {study})
    return 1 if imported.refused else 0


def _show_for_decision(page: Page, last: Collection[str]) -> None:
    """A terminal shows the end of a long page, so the sections titled `last` go there, just above the question."""
    sections = sorted(page.sections, key=lambda section: section.title in last)
    show_page(replace(page, sections=[replace(section, title=section.title or AT_A_GLANCE) for section in sections]))


def _ask(question: str, *answers: str) -> str:
    """Enter alone decides nothing."""
    return click.prompt(question, type=click.Choice([*answers, "later"], case_sensitive=False), default="later")


def _ask_text(question: str) -> str:
    return click.prompt(question, default="", show_default=False).strip()


def _ask_path(question: str, kind: Literal["file", "folder"]) -> Path | None:
    """It asks again after a slip of the finger."""
    while True:
        typed = _ask_text(f"{question} (Enter for later)").strip('"')
        if not typed:
            return None
        path = PATH.convert(typed, None, None)
        is_there = os.path.isfile if kind == "file" else os.path.isdir
        if is_there(path):
            return path
        complain(f"There is no {kind} {typed}.")


@dataclass(frozen=True)
class _Steps:
    site: SiteStudy
    source: Path | None
    extract: Path | None
    corrections: Corrections
    send: Send

    def take(self) -> None:
        """Until a step leaves the study where it was: it has been put off, or waits for someone else."""
        site, workspace = self.site, self.site.workspace
        steps: dict[str, Callable[[], object]] = {
            "accept": self._accept,
            "attach": self._attach,
            "run": lambda: run_task(site),
            "approve": self._review,
            "release": site.release,
            "export": self._export,
        }
        done, action = set(), site.status().next
        while action in steps and action not in done:
            done.add(action)
            role = _ROLES.get(action)
            if role and role not in workspace.people.roles(workspace.store.person):
                say(f"The next step needs the {role} role. Someone who has it can go on with: wardgate next --as NAME")
                return
            steps[action]()
            if action == "approve":
                done.add("run")  # a rejected reply is not made again unasked
            action = site.status().next

    def _accept(self) -> None:
        site, agreement = self.site, self.site.agreement
        _show_for_decision(invitation_page(site), last=("What has changed", AT_A_GLANCE))
        answers = ("accept", "decline") if site.status().allows("decline") else ("accept",)
        answer = _ask("Take part on these terms?", *answers)
        if answer == "accept":
            self._accept_with_answers(agreement.hash)
        elif answer == "decline":
            site.give_notice("declines")

    def _accept_with_answers(self, study_hash: str) -> None:
        site = self.site
        questions, unrelated, reason = acceptance.Questions.of(site), None, ""
        if questions.earlier:
            say(acceptance.EARLIER)
            unrelated = []
            for study, title in questions.earlier.items():
                if not click.confirm(f"Did “{one_line(title)}” ({study[:8]})?", study not in questions.unrelated):
                    unrelated.append(study)
            say(questions.cost(unrelated))
        if questions.waivers:
            say(f"The study asks for a waiver. {' '.join(questions.waivers)}")
            reason = _ask_text("Your reason for granting it, for the ledger (Enter for later)")
            if not reason:
                return
        if questions.needs_roster_code and not self._confirm_roster():
            return
        site.accept(study_hash, unrelated=unrelated, waiver_reason=reason)
        say(ACCEPTED.format(site.agreement.version))

    def _confirm_roster(self) -> bool:
        """Whether to go on."""
        say(acceptance.ROSTER)
        while code := _ask_text("The roster code (Enter if you do not have it)"):
            try:
                self.site.confirm_roster(code)
            except Refusal as refusal:
                complain(str(refusal))
            else:
                return True
        say(acceptance.WITHOUT_ROSTER)
        return _ask("Go on without it?", "without") == "without"

    def _attach(self) -> None:
        extract = self.extract or _ask_path("The extract's file", "file")
        if not extract:
            return
        prepared, matching = prepare_extract(self.site, extract, self.corrections)
        if _ask("Freeze this cohort for the whole study?", "freeze") == "freeze":
            self.site.attach(prepared.cohort, matching=matching)

    def _review(self) -> None:
        site, review = self.site, self.site.review()
        _show_for_decision(review_page(site, review), last=("", FINDINGS))
        say("To hold back an item, or to make an exception for one that the gate holds, use: wardgate review")
        while (answer := _ask("Release this reply?", "approve", "values", "reject")) == "values":
            show_page(review_page(site, review, every_value=True))
        if answer == "approve":
            site.approve(review)
        elif answer == "reject":
            site.reject(click.prompt("The reason, for the ledger"))
            say(REJECTED)

    def _export(self) -> None:
        site, bundles = self.site, self.site.to_export()
        self.send(site.workspace, bundles)
        if site.status().next != "export":
            return
        is_folder = self.source and self.source.is_dir()
        folder = self.source if is_folder else _ask_path("The folder for the bundle", "folder")
        for path in export(site.workspace, bundles, folder) if folder else ():
            say(READ_BACK.format(path))
