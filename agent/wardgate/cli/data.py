"""Commands on a table of patients, or about one, that need no workspace."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from wardgate.cli.corrections import Corrections, layout_options, matching_options
from wardgate.cli.output import PATH, heading, progress_bar, say, say_next, table
from wardgate.cli.remedies import option, remedy
from wardgate.cli.session import read_study
from wardgate.display.outcomes import SCORED
from wardgate.reading import checking, drafting, predicting
from wardgate.reading.checking import DataCheck
from wardgate.reading.describing import HEADINGS
from wardgate.reading.matching import Matching, write_matching
from wardgate.reading.preview import preview
from wardgate.reading.problems import Problem
from wardgate.reading.suggesting import suggest_matching
from wardgate.study.dictionary import write_dictionary, write_template
from wardgate.study.file import load_study
from wardgate.study.model_file import load_model
from wardgate.study.schema import Study
from wardgate.system.files import write_file
from wardgate_gate.errors import Refusal
from wardgate_gate.words import counted

_study_argument = click.argument("study_file", metavar="STUDY", type=PATH)
_csv_option = click.option("--out", type=PATH, required=True, help="The CSV file to write.")


@click.command()
@click.argument("model", type=PATH)
@click.argument("data", type=PATH)
@_csv_option
@click.option("--time", type=float, help="For a survival model: give the risk by this time, in the study's unit.")
@matching_options
def predict(model: Path, data: Path, out: Path, time: float | None, corrections: Corrections) -> None:
    file, signer = load_model(model)
    predicting.refuse_overwriting(out, model)
    file = file if time is None else file.by(time)
    matching = corrections.apply(None, file.as_study(), data)
    with progress_bar() as progress:
        notes = predicting.predict(file, data, out, matching=matching, progress=progress)
    _show_problems(notes)
    say(f"The model {file.analysis!r} is signed by {signer.name!r}, fingerprint {signer.fingerprint}.")
    say(SCORED.format(out))


@click.command("check-data")
@_study_argument
@click.argument("data", type=PATH)
@click.option("--site-column", metavar="COLUMN", help="For a table with several sites' rows.")
@click.option("--save-matching", type=PATH, help="Keep the corrections in this file, for --matching.")
@matching_options
def check_data(
    study_file: Path, data: Path, site_column: str | None, save_matching: Path | None, corrections: Corrections
) -> None:
    study = read_study(study_file, unfinished=True)
    matching = corrections.apply(None, study, data)
    with progress_bar() as progress:
        check = checking.check_data(data, study, matching, site_column=site_column, progress=progress)
    show_check(check)
    if save_matching:
        say(f"Saved the matching in {write_matching(matching, save_matching)}. Keep it at this site.")
    if check.open:
        show_suggestions(data, study, matching)
        problems = counted(len(check.open), "problem")
        raise Refusal(f"{problems} to resolve. Run this again with the options that you choose.")
    say_next("The data is ready. Give the same options to attach or rehearse.")


def show_check(check: DataCheck) -> None:
    say(check.summary)
    table(HEADINGS, check.lines())
    _show_problems(check.problems)


def _show_problems(problems: list[Problem]) -> None:
    groups = {
        "To resolve": [problem for problem in problems if problem.blocks],
        "Resolved": [problem for problem in problems if problem.action],
        "Worth a look": [problem for problem in problems if not problem.blocks and not problem.action],
    }
    for title, group in groups.items():
        if group:
            heading(title)
        for problem in group:
            say(f"- {problem.message}\n  {remedy(problem)}")


def show_suggestions(data: Path, study: Study, matching: Matching) -> None:
    suggested = suggest_matching(preview(data, study, matching), study, matching)
    options = list(_as_options(suggested, matching))
    if options:
        heading("Suggestions (check them; --accept-suggestions takes them all)")
        say("\n".join(f"  {line}" for line in options))


def _as_options(new: Matching, old: Matching) -> Iterator[str]:
    if new.patient and new.patient != old.patient:
        yield option("patient", new.patient)
    for name, match in new.variables.items():
        before = old.match(name)
        for key in ("column", "factor", "offset"):
            if getattr(match, key) != getattr(before, key):
                yield option(key, str(getattr(match, key)), name)
        for text, meaning in match.values.items():
            if text not in before.values:
                yield option("code", f"{text}={meaning or 'missing'}", name)


@click.command()
@_study_argument
@_csv_option
def dictionary(study_file: Path, out: Path) -> None:
    say_next(f"Send {write_dictionary(load_study(study_file, unfinished=True), out)} to whoever exports the data.")


@click.command()
@_study_argument
@_csv_option
def template(study_file: Path, out: Path) -> None:
    say_next(f"Send {write_template(load_study(study_file, unfinished=True), out)} to whoever exports the data.")


@click.command("draft-study")
@click.argument("sample", type=PATH)
@click.option("--out", type=PATH, required=True, help="The study file to write.")
@click.option("--patient", metavar="COLUMN", help="The column that identifies a patient.")
@click.option("--leave-out", multiple=True, metavar="COLUMN", help="Make no variable of this column.")
@click.option("--dictionary", type=PATH, help="REDCap's data dictionary, where SAMPLE is its export.")
@layout_options
def draft_study(sample: Path, out: Path, corrections: Corrections, **options: Any) -> None:
    if out.exists():
        raise Refusal(f"{out} already exists. Give the draft another name.")
    text = drafting.draft_study(sample, matching=corrections.layout(), **options)
    say_next(f"Open {write_file(out, text.encode())}, check each variable, and add the analyses.")
