"""The tables of an evaluation. Each function yields nothing where its figures were not asked for."""

from collections.abc import Iterator

from wardgate_gate.scoring.figures import MAIN
from wardgate_gate.scoring.sheets import Cut, FigureName

from wardgate.blocks import Table, Text
from wardgate.evaluation.combining import rates
from wardgate.evaluation.view import View, of_sites
from wardgate.evaluation.wording import NONE, TITLES, WITHHELD, show
from wardgate.report.wording import MOST_NAMES, listed, sentence

Row = tuple[str, ...]
MOST_MODEL_COLUMNS = 6
MOST_SITES_IN_FULL = 30
_ROUNDED = "Each site blurred and rounded its figures to protect its patients; ≈ marks a step of 0.02 or more."


def _interval(view: View) -> str:
    return "DeLong's method" if view.first.interval == "delong" else "a bootstrap of 2,000 replicates"


def models_by_set(view: View) -> Iterator[Table]:
    name, rows = view.headline, list[Row]()
    for level in view.levels:
        rows += [(view.label(level),)] * (len(view.levels) > 1)
        rows += [
            (label, *(view.shown(name, model, level, sites) for sites in view.sets.values()))
            for model, label in view.models(name, level).items()
        ]
    notes = [f"In brackets, the 95% interval by {_interval(view)}."] * (name == "auc")
    if not view.exact:
        how = "a random-effects meta-analysis of their logit AUCs" if name == "auc" else "their mean squared errors"
        notes.append(f"The sites that could report are combined by {how}. {_ROUNDED}")
    if view.models(name, view.levels[0]):
        title = f"{sentence(TITLES[name])} of each model for {view.first.outcome}"
        yield Table(title=title, columns=("Model", *view.sets), rows=tuple(rows), notes=tuple(notes))


def by_site(view: View) -> Iterator[Table]:
    """Sites with nothing to show are counted in the notes, once there are many."""
    evaluation, name, rows = view.evaluation, view.headline, list[Row]()
    models = dict(list(view.models(name, view.levels[0]).items())[:MOST_MODEL_COLUMNS])
    for heading, level, sites in view.sections():
        reported = {site for model in models for site in evaluation.reporting(name, model, level, sites)}
        rows += [(heading,)] * (
            len(view.sets) * len(view.levels) > 1 and bool(reported or len(sites) <= MOST_SITES_IN_FULL)
        )
        for site in (site for site in sites if site in reported or len(sites) <= MOST_SITES_IN_FULL):
            output = evaluation.sites.get(site)
            patients = output and (output.patients if level is None else output.at_risk.get(level, output.patients))
            events = output and level is not None and output.events.get(level)
            counts = [f"{count:,}" if count else NONE for count in (patients, events)][: 1 + (level is not None)]
            rows.append((site, *counts, *(evaluation.shown(name, model, level, [site]) for model in models)))
    many = any(len(sites) > MOST_SITES_IN_FULL for sites in view.sets.values())
    if models and rows:
        yield Table(
            title=f"{sentence(TITLES[name])} at each site",
            columns=("Site", "Patients", *["Events"] * (name == "auc"), *models.values()),
            rows=tuple(rows),
            notes=("Counts are to the nearest ten.", *["Sites without a figure are not listed."] * many),
        )


def differences(view: View) -> Iterator[Table]:
    rows = list[Row]()
    for level in view.levels:
        models = view.models("difference", level)
        rows += [(view.label(level),)] * (len(view.levels) > 1 and bool(models))
        rows += [
            (label, *(view.shown("difference", model, level, sites) for sites in view.sets.values()))
            for model, label in models.items()
        ]
    note = f"Above 0, {view.evaluation.names[MAIN]} is the better. Both models score the same patients; 95% intervals "
    note += f"are by {_interval(view)}" + ", widened for rounding and combined by meta-analysis" * (not view.exact)
    if rows:
        yield Table(
            title=f"AUC of {view.evaluation.names[MAIN]} minus that of each other model",
            columns=("Compared with", *view.sets),
            rows=tuple(rows),
            notes=(f"{note}.",),
        )


def _of_figures(view: View, title: str, names: tuple[FigureName, ...], whole: bool, note: str) -> Iterator[Table]:
    sections = [(heading, None, sites) for heading, sites in view.sets.items()] if whole else list(view.sections())
    names = tuple(name for name in names if view.models(name, sections[0][1]))
    if not names:
        return
    rows = list[Row]()
    for heading, level, sites in sections:
        rows += [(heading,)] * (len(sections) > 1)
        rows += [
            (label, *(view.shown(name, model, level, sites) for name in names))
            for model, label in view.models(names[0], level).items()
        ]
    columns = ("Model", *(sentence(TITLES[name]) for name in names))
    yield Table(title=title, columns=columns, rows=tuple(rows), notes=(note,))


def overall(view: View) -> Iterator[Table]:
    note = (
        "The loss is the negative log-likelihood, and accuracy is that of the likeliest level."
        if view.headline == "auc"
        else "The loss is the squared error in the study's scale, or for a count half the Poisson deviance."
    )
    return _of_figures(view, "Overall fit", ("loss", "accuracy", "mean_prediction"), True, note)


def calibration(view: View) -> Iterator[Table]:
    note = "A calibrated model has an intercept of 0 (fitted with the slope held at 1) and a slope of 1."
    note += " Sites' intercepts and slopes are combined by meta-analysis, and the rest by size." * (not view.exact)
    names: tuple[FigureName, ...] = ("brier", "pr_auc", "mean_prediction", "intercept", "slope")
    if view.headline == "auc":
        yield from _of_figures(view, "Calibration and precision", names, False, note)


def thresholds(view: View) -> Iterator[Table | Text]:
    cuts: dict[Cut, str] = {"half": "0.5", "youden": "Youden"}
    sections, rows = list(view.sections()), list[Row]()
    for heading, level, sites in sections:
        found = list[Row]()
        for cut, title in cuts.items():
            for model, label in view.models(cut, level).items():
                sheets = view.evaluation.sheets(model, level, sites).values()
                tables = [sheet.tables[cut] for sheet in sheets if cut in sheet.tables]
                at = sorted({f"{table.threshold:.3f}" for table in tables}) if cut == "youden" else []
                where = title + (f": {' to '.join(dict.fromkeys([at[0], at[-1]]))}" if at else "")
                absent = "undefined" if tables else view.evaluation.absent(cut, model, level, sites)
                cells = (show(rate) if rate else absent for rate in rates(tables).values())
                found.append((label, where + of_sites(len(tables), sites), *cells))
        rows += [(heading,)] * (len(sections) > 1 and bool(found)) + found
    note = "The Youden threshold is chosen on training patients, never on these. Intervals are Wilson's, at 95%."
    note += " Each site chooses its own, and the sites' tables are added together." * (not view.exact)
    if rows and all(row[-1] in (WITHHELD, NONE) for row in rows if len(row) > 1):
        yield Text(text="Every site withheld its sensitivity, specificity and predictive values.", tone="note")
    elif rows:
        yield Table(
            title="Classification at a threshold of risk",
            columns=("Model", "Threshold", "Sensitivity", "Specificity", "PPV", "NPV", "Accuracy"),
            rows=tuple(rows),
            notes=(note,),
        )


def withheld(view: View) -> Iterator[Table]:
    rows = tuple(
        (sentence(what), listed(sites, MOST_NAMES), sentence(why)) for what, sites, why in view.evaluation.omissions()
    )
    if rows and not view.exact:
        yield Table(
            title="Figures that were withheld, and why",
            columns=("For at least one model", "Sites", "Because"),
            rows=rows,
            notes=("Each site sees all its own figures, exactly. results.json names the rule behind each one.",),
        )
