"""Trying a study on one machine: the demo, a forecast and a rehearsal."""

from collections import Counter
from pathlib import Path

import click

from wardgate.cli.corrections import Corrections, matching_options
from wardgate.cli.options import page_option
from wardgate.cli.output import PATH, progress_bar, say_next
from wardgate.cli.pages import show_page
from wardgate.cli.results import show_outcome
from wardgate.cli.session import read_study
from wardgate.demo import run_demo
from wardgate.forecast import forecast as foresee
from wardgate.reading.expected import SITES_TABLE, read_expected
from wardgate.rehearsal import folder
from wardgate.rehearsal.network import Rehearsal
from wardgate_gate.errors import Refusal
from wardgate_gate.totals.lock import MIN_SITES

Plugins = list[tuple[str, str]]  # each method, with the hash of its files
plugin_option = click.option(
    "--plugin", type=(str, str), multiple=True, metavar="METHOD HASH", help="Approve an outside plugin."
)


@click.command()
@click.option("--out", type=PATH, default="wardgate-demo", show_default=True, help="The folder to write.")
def demo(out: Path) -> None:
    with progress_bar() as progress:
        run_demo(out, progress=progress)
    say_next(f"Open {out / 'report.html'}")


@click.command()
@click.argument("study", type=PATH)
@click.argument("data", type=PATH)
@click.option("--site-column", required=True, help="The column that says which site each row belongs to.")
@click.option("--out", type=PATH, required=True, help="The folder to write.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same results.")
@plugin_option
@matching_options
def rehearse(
    study: Path, data: Path, site_column: str, out: Path, seed: int, plugin: Plugins, corrections: Corrections
) -> None:
    matching = corrections.apply(None, read_study(study), data)
    with progress_bar() as progress:
        rehearsal = folder.rehearse(
            study, data, site_column, out, seed=seed, plugins=dict(plugin), matching=matching, progress=progress
        )
    if all(analysis.failure for analysis in rehearsal.results.analyses.values()):
        raise Refusal(f"No analysis gave a result.\n{_why_no_result(rehearsal)}\nSee {out / 'report.html'}.")
    show_outcome(rehearsal.results)
    say_next(f"Open {out / 'report.html'}")


@click.command()
@click.argument("study", type=PATH)
@click.argument("sites", type=PATH, metavar="SITES.csv")
@page_option
@plugin_option
@matching_options
def forecast(study: Path, sites: Path, out: Path | None, plugin: Plugins, corrections: Corrections) -> None:
    expected = read_expected(sites, corrections.apply(None, SITES_TABLE, sites))
    loaded = read_study(study)
    with progress_bar() as progress:
        page = foresee(loaded, expected, plugins=dict(plugin), progress=progress)
    show_page(page, out)
    say_next("Simplify the study if too much is noisy or hidden. Then: wardgate ethics, and wardgate invite")


def _why_no_result(rehearsal: Rehearsal) -> str:
    """A method sees only that sites sat out. Here the rows are at hand, and may show the real cause."""
    cohorts = rehearsal.cohorts.values()
    lost = Counter[str]()
    for cohort in cohorts:
        for change in cohort.preparation.changes:
            if change.action == "ineligible":
                lost[change.subject] += change.patients
    extracted = sum(cohort.preparation.extracted for cohort in cohorts)
    if lost and lost.total() == extracted:
        criterion, patients = lost.most_common(1)[0]
        return (
            f"No patient is eligible: “{criterion}” leaves out {patients:,} of {extracted:,}. "
            "Correct the study's [[eligibility]]."
        )
    k, sizes = min(cohort.k for cohort in cohorts), [cohort.train.patients for cohort in cohorts]
    if max(sizes) < k and (len(sizes) < MIN_SITES or sum(sizes) < 2 * k):
        return (
            f"A site's own figures need at least {k} training patients, and the largest has {max(sizes)}. Totals "
            f"need {MIN_SITES} sites with {2 * k} between them. Check --site-column and the study's "
            "[[eligibility]] and [split]."
        )
    return "\n".join(f"{name}: {analysis.failure}" for name, analysis in rehearsal.results.analyses.items())
