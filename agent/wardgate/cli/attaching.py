"""Checking a site's extract, and freezing its cohort."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from wardgate.cli.corrections import Corrections, matching_options
from wardgate.cli.data import show_check, show_suggestions
from wardgate.cli.output import PATH, progress_bar, say
from wardgate.cli.pages import show_blocks
from wardgate.cli.remedies import option
from wardgate.cli.session import in_study
from wardgate.display.outcomes import FROZEN
from wardgate.reading.checking import DataCheck, check_data
from wardgate.reading.matching import Matching
from wardgate.report.preparation import preparation_blocks, repeat_blocks
from wardgate.rounds.site import SiteStudy
from wardgate.rounds.site_data import Prepared
from wardgate.rounds.stages import require
from wardgate_gate.errors import Refusal


def _with_patient_column(check: DataCheck, matching: Matching) -> Matching:
    """With the site's own word on who its rows are. At a terminal, the analyst is asked for it."""
    if check.patient_column:
        return matching.replace(patient=check.patient_column)
    if check.open or matching.one_row_each:
        return matching
    if sys.stdin.isatty() and click.confirm("Is each row another person?"):
        return matching.with_one_row_each()
    raise Refusal(
        "Nothing was attached, since visits must not count as people. Name the column that identifies a patient "
        f"({option('patient')}), or affirm that each row is another person ({option('one_row_each')})."
    )


def prepare_extract(
    site: SiteStudy, extract: Path, corrections: Corrections, *, preview: bool = False
) -> tuple[Prepared, Matching]:
    """Check it, and show what attaching it would do."""
    study = site.agreement.study
    matching = corrections.apply(site.data.matching(), study, extract)
    with progress_bar() as progress:
        check = check_data(extract, study, matching, progress=progress)
    show_check(check)
    if check.open:
        show_suggestions(extract, study, matching)
    matching = matching if preview else _with_patient_column(check, matching)
    with progress_bar(quiet=True) as progress:
        progress("Preparing the cohort", None)
        once = replace(check.extract(), once=True)
        del check  # so that each column's memory is freed as soon as the cohort has it
        prepared = site.data.prepare(once)
    show_blocks(block for block in preparation_blocks(prepared.cohort) if block.kind != "figure")
    show_blocks(repeat_blocks(prepared.repeat))
    return prepared, matching


@click.command()
@click.argument("extract", type=PATH)
@click.option("--preview", is_flag=True, help="Only show who would be in the cohort.")
@matching_options
@in_study("site")
def attach(site: SiteStudy, extract: Path, corrections: Corrections, preview: bool) -> None:
    require(site.status().stage, "attach")
    prepared, matching = prepare_extract(site, extract, corrections, preview=preview)
    if preview:
        say("That was a preview, and nothing was changed.")
    else:
        cohort = site.attach(prepared.cohort, matching=matching)
        say(FROZEN.format(sum(part.patients for part in cohort.parts.values())))
