"""From the gate's noisy sums to figures."""

from collections.abc import Iterator

import numpy as np

from wardgate.evaluation.classifying import classify
from wardgate.evaluation.denoising import denoise
from wardgate.evaluation.means import whole_outcome
from wardgate.evaluation.results import MAIN, Estimate, FigureName, Scored, Sheet
from wardgate.evaluation.risks import Risks
from wardgate.evaluation.sheets import in_full
from wardgate.evaluation.sums import Sums
from wardgate_gate.arrays import Array
from wardgate_gate.statistics.evaluation import GRID, PLACES


def read(sums: Sums, *, curves: bool) -> Scored | None:
    """None where too few patients are behind every figure."""
    form, sheets = sums.form, list[Sheet]()
    for level in form.centres:
        sheets += _level_sheets(sums, level, curves)
    for model in form.models:
        if figures := whole_outcome(sums, model):
            sheets.append(Sheet(model=model, level=None, figures=figures))
    classes = {level: found[0] for level in form.centres if (found := sums.counts(None, level)) is not None}
    patients = sums.counts(None, None)
    if not sheets or not (classes or patients is not None):
        return None
    return Scored(
        part=form.part,
        outcome=form.outcome,
        baseline=form.baseline,
        patients=round(max(map(sum, classes.values())) if patients is None else patients[0, 0]),
        at_risk={level: round(counts.sum()) for level, counts in classes.items()},
        events={level: round(counts[0]) for level, counts in classes.items()},
        scaling=form.scaling,
        sheets=tuple(sheets),
    )


def _risks(sums: Sums, model: int, level: int) -> tuple[Risks, Array] | None:
    """Also the sums at the thresholds: values and variances × class × threshold."""
    if (counts := sums.counts(model, level)) is None:
        return None
    on_grid, at_thresholds = np.split(sums.entries[model, level, "distributions"].reshape(2, 2, -1), [len(GRID) - 1], 2)
    sides = [denoise(*np.column_stack([on_grid[:, side], counts[:, side]])) for side in range(2)]
    logits = sums.form.centres[level] + sums.form.spread * GRID
    return Risks(logits, np.array([side.patients for side in sides]), sides), at_thresholds


def _level_sheets(sums: Sums, level: int, curves: bool) -> Iterator[Sheet]:
    form, k = sums.form, sums.form.figures.k
    models = {model: found for model in form.models if (found := _risks(sums, model, level))}
    for model, (risks, counted) in models.items():
        figures: dict[FigureName, Estimate] = {"auc": risks.auc().within(0, 1)} if risks.can_be_ranked else {}
        gaps = sums.entries.get((model, level, "squared gaps"))
        if figures and gaps is not None and MAIN in models and models[MAIN][0].can_be_ranked:
            figures["difference"] = _difference(models[MAIN][0], risks, gaps[0])
        thresholds = enumerate(form.thresholds[level].items())
        tables = {name: classify(risks, risk, counted[..., at], k) for at, (name, risk) in thresholds}
        sheet = Sheet(model=model, level=level, figures=figures, thresholds=tables)
        yield in_full(sheet, risks, k, with_curves=curves) if form.detail == "full" else sheet
        if form.detail == "full" and not form.grids:  # a binary outcome
            loss: dict[FigureName, Estimate] = {"loss": risks.loss()} if risks.is_within_grid else {}
            yield Sheet(model=model, level=None, figures={**loss, "accuracy": tables["half"].rates["accuracy"]})


def _difference(main: Risks, other: Risks, squared_gaps: Array) -> Estimate:
    """DeLong's paired variance, with the correlation of the placements taken from that of the places on the grid."""
    (main_mean, main_variance), (other_mean, other_variance) = main.moments(PLACES), other.moments(PLACES)
    unexplained = squared_gaps / main.sizes - (main_mean - other_mean) ** 2
    unexplained -= (np.sqrt(main_variance) - np.sqrt(other_variance)) ** 2
    correlation = np.clip(1 - unexplained / (2 * np.sqrt(main_variance * other_variance)), -1, 1)
    first, second = (risks.moments(risks.placements)[1] for risks in (main, other))
    sampling = np.sum((first + second - 2 * correlation * np.sqrt(first * second)) / (main.sizes - 1))
    aucs = main.auc(), other.auc()
    noise = np.hypot(aucs[0].noise, aucs[1].noise)
    return Estimate.around(aucs[0].value - aucs[1].value, np.sqrt(max(sampling, 0) + noise**2), noise)
