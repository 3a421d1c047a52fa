"""Using a finished study, at the coordinator or at a site."""

from pathlib import Path

import click

from wardgate import papers
from wardgate.cli.options import page_option
from wardgate.cli.output import PATH, progress_bar, say, say_next
from wardgate.cli.pages import show_page
from wardgate.cli.session import in_study
from wardgate.display.outcomes import FOR_PAPER
from wardgate.report.cohort_flow import totals_words
from wardgate.report.exports import export_for_paper
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.rounds.site import SiteStudy
from wardgate.study.results import Results

out_option = click.option("--out", type=PATH, required=True, metavar="FOLDER", help="The folder to write.")


@click.command()
@out_option
@click.option("--paper", type=PATH, metavar="FOLDER", help="A new folder for tables, figures and a methods paragraph.")
@click.option("--interim", is_flag=True, help="At the coordinator: the analyses that have finished so far.")
@in_study(None, then_next=False)
def report(study: SiteStudy | CoordinatedStudy, out: Path, paper: Path | None, interim: bool) -> None:
    with progress_bar() as progress:
        results = CoordinatedStudy(study.workspace, study.id).interim_results(progress) if interim else study.results()
        papers.check_report_folder(results, out)
        if paper:
            from wardgate.gui.pdf import svg_to_png, svgs_to_pdf

            export_for_paper(results, paper, svgs_to_pdf, to_png=svg_to_png, progress=progress)
        path = papers.write_report(results, out)
    show_outcome(results)
    if paper:
        say(FOR_PAPER.format(paper))
    _say_open(path, has_models=not interim and bool(results.models()))


def show_outcome(results: Results) -> None:
    for name, analysis in results.analyses.items():
        if analysis.failure:
            say(f"{name}: no result. {analysis.failure}")
        else:
            sites = f"{len(analysis.contributors)} of {len(results.sites)} sites"
            say(f"{name}: {sites} contributed; exchanges: {analysis.exchanges}")
    if results.totals:
        say(totals_words(results))


def _say_open(report: Path, *, has_models: bool) -> None:
    say_next(f"Open {report}. For the models: wardgate models --out FOLDER" if has_models else f"Open {report}")


@click.command()
@out_option
@in_study("site", then_next=False)
def results(site: SiteStudy, out: Path) -> None:
    network = site.results()
    show_outcome(network)
    path = papers.write_report(network, out)
    if site.data.usable:
        with progress_bar() as progress:
            page = papers.local_page(site, progress)
        show_page(page, out / "local.not-gated.html")
        say("That page shows exact counts and has passed no gate. It must stay at this site.")
    _say_open(path, has_models=bool(network.models()))


@click.command()
@out_option
@click.option("--adapted", is_flag=True, help="Also the copies adapted to this site's patients, which must stay here.")
@in_study(None, then_next=False)
def models(study: SiteStudy | CoordinatedStudy, out: Path, adapted: bool) -> None:
    with progress_bar() as progress:
        own = papers.write_adapted_models(SiteStudy(study.workspace, study.id), out, progress) if adapted else []
    paths = [*papers.write_models(study, out), *own]
    for path in paths:
        say(f"Wrote {path}.")
    if own:
        say(papers.NOT_GATED)
    elif adapted:
        say("No model was adapted at this site.")
    if paths:
        say_next("Score a file: wardgate predict MODEL DATA --out FILE.csv")
    else:
        say("None of the study's analyses made a model.")


@click.command()
@click.option("--id", "identifier", prompt="The patient's identifier", help="If left out, it is asked for.")
@click.option("--analysis", help="By default, each that has such a view.")
@page_option
@in_study("site", then_next=False)
def patient(site: SiteStudy, identifier: str, analysis: str | None, out: Path | None) -> None:
    show_page(papers.patient_page(site, identifier, analysis), out)
