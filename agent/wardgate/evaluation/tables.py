"""The tables of an evaluation. Each function yields nothing where its figures are absent."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from wardgate.display.blocks import Table
from wardgate.evaluation.results import MAIN, Estimate, FigureName, Performance
from wardgate.evaluation.view import View
from wardgate.evaluation.wording import NONE, TITLES, shared_decimals, show
from wardgate_gate.words import counted

Row = tuple[str, ...]
Cells = tuple[str | Estimate | None, ...]  # a row before its figures are spelled
Section = tuple[str, int | None, Performance]
MAX_MODEL_COLUMNS = 4
_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}


def _under_headings(groups: Sequence[tuple[str, list[Cells]]], *, always: bool = False) -> tuple[Row, ...]:
    """Each column's figures get the same decimals."""
    columns = zip(*(row for _, rows in groups for row in rows), strict=True)
    decimals = [shared_decimals([cell for cell in column if not isinstance(cell, str)]) for column in columns]
    spelled: list[Row] = []
    for heading, rows in groups:
        if rows and (always or len(groups) > 1):
            spelled.append((heading,))
        for row in rows:
            cells = zip(row, decimals, strict=True)
            spelled.append(tuple(cell if isinstance(cell, str) else show(cell, places) for cell, places in cells))
    return tuple(spelled)


def _by_model(
    view: View, sections: Iterable[Section], wanted: Sequence[FigureName]
) -> tuple[Row, list[tuple[str, list[Cells]]]]:
    """The columns, and for each section a row for each model that has any of these figures."""
    sections = list(sections)
    results = [result for _, level, scored in sections for result in scored.results if result.level == level]
    names = [name for name in wanted if any(name in result.figures for result in results)]
    groups: list[tuple[str, list[Cells]]] = []
    for heading, level, scored in sections:
        found = {label: [scored.figure(name, model, level) for name in names] for model, label in enumerate(view.names)}
        groups.append((heading, [(label, *figures) for label, figures in found.items() if any(figures)]))
    return ("Model", *(TITLES[name] for name in names)), groups


def _size(view: View, scored: Performance, level: int | None) -> str:
    patients = scored.patients if level is None else scored.at_risk.get(level, scored.patients)
    events = f", {scored.events[level]:,} with the outcome" if level in scored.events else ""
    if view.exact:
        return f"{patients:,} patients{events}"
    return f"about {patients:,} patients at {counted(scored.sites, 'site')}{events}"


def headline(view: View, own: int | None) -> Iterator[Table]:
    sections = [
        (f"{heading}: {_size(view, scored, level)}", level, scored) for heading, level, scored in view.sections()
    ]
    columns, groups = _by_model(view, sections, (view.headline, "difference"))
    rows = _under_headings(groups, always=True)
    if not rows:
        return
    notes = []
    if not view.exact:
        notes.append("In brackets, the 95% confidence interval. It includes the noise that protects the patients.")
        if view.headline == "mse":
            notes.append("Errors far larger than the rest are capped, where only a few patients have them.")
    elif view.headline == "auc":
        method = "DeLong's method" if view.first.interval == "delong" else "a bootstrap of 2,000 replicates"
        notes.append(f"In brackets, the 95% confidence interval by {method}.")
    results = [result for scored in view.sets.values() for result in scored.results]
    if any(result.level is not None and "auc" not in result.figures for result in results):
        notes.append("A model whose risks are nearly all alike has no AUC here, because the sums cannot rank them.")
    if TITLES["difference"] in columns:
        notes.append(f"The difference is paired. Above 0, {view.names[MAIN]} is the better.")
    if own is not None and any(row[0] == view.names[own] for row in rows):
        notes.append(
            f"In the row for {view.names[own]}, a site with no model of its own is scored with {view.names[MAIN]}."
        )
    if not view.exact and not all(scored.is_total for scored in view.sets.values()):
        notes.append(
            "A set of under three members has no total, so it leaves out any site with too few patients or events."
        )
    title = f"{TITLES[view.headline]} of each model for {view.label()}"
    yield Table(title=title, columns=columns, rows=rows, notes=tuple(notes))


def headline_sentences(view: View) -> Iterator[str]:
    """The main model's AUC, or error, in each validation set."""
    cells = product(view.sections(), range(len(view.names)))  # of the table, whose decimals these share
    decimals = shared_decimals([scored.figure(view.headline, model, level) for (_, level, scored), model in cells])
    for title, scored in view.sets.items():
        figures = {level: scored.figure(view.headline, MAIN, level) for level in view.levels}
        if any(figures.values()):
            each = [
                f"{show(figure, decimals)} for {view.label(level if len(figures) > 1 else None)}"
                for level, figure in figures.items()
                if figure
            ]
            yield f"{title}: {TITLES[view.headline]} (95% CI) {'; '.join(each)}."


def calibration(view: View) -> Iterator[Table]:
    columns, groups = _by_model(view, view.sections(), ("observed", "mean_prediction", "intercept", "slope", "brier"))
    note = "A calibrated model has an intercept of 0 (fitted with the slope held at 1) and a slope of 1."
    rows = _under_headings(groups)
    if view.headline == "auc" and rows:
        if not view.exact and any(NONE in row for row in rows):
            note += f" {NONE} is a figure that the noisy sums cannot give, as for risks that are extreme or all alike."
        yield Table(title="Calibration", columns=columns, rows=rows, notes=(note,))


def overall(view: View) -> Iterator[Table]:
    sections = [(title, None, scored) for title, scored in view.sets.items()]
    columns, groups = _by_model(view, sections, ("loss", "accuracy", "mean_prediction"))
    if view.headline == "auc":
        note = "The loss is the negative log-likelihood, and accuracy is that of the likeliest level."
    else:
        note = "The loss is the squared error in the study's scale, or for a count half the Poisson deviance."
    rows = _under_headings(groups)
    if rows:
        notes = (note, "≈ marks a figure whose noise has an SD of 0.01 or more.") if "≈" in str(rows) else (note,)
        yield Table(title="Overall fit", columns=columns, rows=rows, notes=notes, place="appendix")
    columns, groups = _by_model(view, view.sections(), ("pr_auc",))
    rows = _under_headings(groups)
    if rows:
        yield Table(title="Precision and recall", columns=columns, rows=rows, place="appendix")


def thresholds(view: View) -> Iterator[Table]:
    groups = []
    for heading, level, scored in view.sections():
        rows = list[Cells]()
        for model, label in enumerate(view.names):
            by_name = scored.result(model, level).thresholds
            for name, table in sorted(by_name.items(), key=lambda item: item[1].threshold):
                risk = f"{table.threshold:.3g}{' (Youden)' if name == 'youden' else ''}"
                rows.append((label, risk, *(table.rates.get(rate) for rate in _RATES)))
        groups.append((heading, rows))
    if view.exact:
        notes = ("The Youden threshold is chosen on the training patients. Intervals are Wilson's, at 95%.",)
    else:
        notes = (
            "The Youden threshold is the outcome's share of the training patients, where a calibrated model has its "
            "greatest Youden index. Intervals are Wilson's, at 95%, widened for the noise. A predictive value that too "
            f"few patients are behind is shown as {NONE}.",
        )
    all_rows = _under_headings(groups)
    if all_rows:
        columns = ("Model", "Threshold", *_RATES.values())
        yield Table(title="Classification at a threshold of risk", columns=columns, rows=all_rows, notes=notes)


def by_site(view: View) -> Iterator[Table]:
    """Only the sites that have a figure."""
    name, groups = view.headline, []
    sent = {result.model for sites in view.sites.values() for scored in sites.values() for result in scored.results}
    models = sorted(sent)[:MAX_MODEL_COLUMNS]
    for title, sites in view.sites.items():
        for level in view.levels:
            rows = list[Cells]()
            for site, scored in sites.items():
                figures = [scored.figure(name, model, level) for model in models]
                if any(figures):
                    counts = (scored.patients,) if level is None else (scored.at_risk[level], scored.events[level])
                    rows.append((site, *(f"{count:,}" for count in counts), *figures))
            groups.append((view.heading(title, level), rows))
    all_rows = _under_headings(groups)
    if all_rows:
        counted_columns = ("Patients", "Events") if name == "auc" else ("Patients",)
        yield Table(
            title=f"{TITLES[name]} at each site",
            columns=("Site", *counted_columns, *(view.names[model] for model in models)),
            rows=all_rows,
            notes=("Counts are noisy. A site with too few patients or events is not listed.",),
            place="appendix",
        )
