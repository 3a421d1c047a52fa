"""From the gate's noisy sums to figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from wardgate.evaluation.classifying import classify
from wardgate.evaluation.denoising import denoise
from wardgate.evaluation.results import MAIN, Estimate, FigureName, Scored, Sheet, Z
from wardgate.evaluation.risks import Risks
from wardgate.evaluation.sheets import in_full
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal
from wardgate_gate.statistics.evaluation import GRID, PLACES, Origin, ScoresOutput

Key = tuple[int | None, int | None, str]  # model, level, and what is summed


@dataclass(frozen=True)
class Sums:
    """Each entry is a row of values and a row of their variances. One that the gate hid is absent."""

    form: ScoresOutput
    entries: dict[Key, Array]

    @classmethod
    def of(cls, output: ScoresOutput, origin: Origin = "internal") -> Self:
        """Each model gets its own copy of the counts, because a sum over sites may lack it at some of them."""

        def select(model: int | None, level: int | None, what: str = "") -> Array | None:
            scope = "".join(f", {name} {at}" for name, at in (("model", model), ("level", level)) if at is not None)
            found = output.figures.select(f"{origin}{scope}: {what}")
            return None if found.hidden.any() or not found.values.size else np.array([found.values, found.variances])

        entries: dict[Key, Array] = {}
        for level in (None, *output.centres):
            if (counts := select(None, level)) is None:
                continue
            entries[None, level, "patients"] = counts
            for model in output.models:
                for what in ("distributions", "squared gaps") if level is not None else output.grids:
                    if (found := select(model, level, what)) is not None:
                        entries |= {(model, level, what): found, (model, level, "patients"): counts}
                if level is None and (found := select(model, level, "loss_difference")) is not None:
                    entries |= {(model, level, "loss_difference"): found, (model, level, "patients"): counts}
        return cls(output, entries)

    @classmethod
    def added(cls, parts: Sequence[Self]) -> Self:
        """Over sites. As in a total, the first model stands in where a site lacks another."""
        first = parts[0].form
        if any((part.form.centres, part.form.spread) != (first.centres, first.spread) for part in parts):
            raise Refusal("The sites scored their models on different grids. Tell the method's author.")
        entries: dict[Key, Array] = {}
        for key in dict.fromkeys(key for part in parts for key in part.entries):
            found = (
                part.entries.get(key) if key[0] in (None, *part.form.models) else part._stand_in(key) for part in parts
            )
            entries[key] = np.sum([entry for entry in found if entry is not None], axis=0)
        return cls(
            first.replace(models=tuple(sorted({model for part in parts for model in part.form.models}))), entries
        )

    def _stand_in(self, key: Key) -> Array | None:
        """None for a difference from the first model, which would be zero."""
        return self.entries.get((MAIN, *key[1:]))

    @property
    def has_figures(self) -> bool:
        return any(model is not None for model, _, _ in self.entries)

    def counts(self, model: int | None, level: int | None) -> Array | None:
        """None unless each of them reaches k: nothing that rests on fewer is shown, even from a total."""
        found = self.entries.get((model, level, "patients"))
        return None if found is None or found[0].min() < self.form.figures.k else found


def read(sums: Sums, *, curves: bool) -> Scored | None:
    """None where too few patients are behind every figure."""
    form, sheets = sums.form, list[Sheet]()
    for level in form.centres:
        sheets += _level_sheets(sums, level, curves)
    for model in form.models:
        if figures := _whole_figures(sums, model):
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
        figures: dict[FigureName, Estimate] = {"auc": risks.auc().within(0, 1)}
        if MAIN in models and (gaps := sums.entries.get((model, level, "squared gaps"))) is not None:
            figures["difference"] = _difference(models[MAIN][0], risks, gaps[0])
        thresholds = enumerate(form.thresholds[level].items())
        tables = {name: classify(risks, risk, counted[..., at], k) for at, (name, risk) in thresholds}
        sheet = Sheet(model=model, level=level, figures=figures, thresholds=tables)
        yield in_full(sheet, risks, k, with_curves=curves) if form.detail == "full" else sheet
        if form.detail == "full" and not form.grids:  # a binary outcome
            accuracy = tables["half"].rates["accuracy"]
            yield Sheet(model=model, level=None, figures={"loss": risks.loss(), "accuracy": accuracy})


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


def _whole_figures(sums: Sums, model: int) -> dict[FigureName, Estimate]:
    form = sums.form
    if (counts := sums.counts(model, None)) is None:
        return {}
    figures: dict[FigureName, Estimate] = {}
    if (gap := sums.entries.get((model, None, "loss_difference"))) is not None:
        difference = _mean(np.array([0.0, 1.0]), gap, counts).replace(se=0)
        main = _whole_figures(sums, MAIN)["loss"]
        return {
            "loss": Estimate.around(main.value + difference.value, noise=np.hypot(main.noise, difference.noise)),
            "loss_difference": Estimate.around(difference.value, noise=difference.noise),
        }
    for name, grid in form.grids.items():
        found = _mean(grid, sums.entries[model, None, name], counts).within(grid[0], grid[-1])
        figures[cast(FigureName, name)] = found if name != "loss" else Estimate.around(found.value, noise=found.noise)
    if form.scaling and form.detail == "full" and "loss" not in figures:
        figures["loss"] = Estimate.around(figures["mse"].value, noise=figures["mse"].noise)
    return in_own_units(figures, form.scaling)


def _mean(grid: Array, entry: Array, counts: Array) -> Estimate:
    """The mean of a value, from how many patients lie beyond each step of its grid.

    The far steps are mostly empty, and would add only their noise. So the sum stops one step after the last that
    plainly holds patients. The sampling variance is the largest that the sums allow.
    """
    (beyond, variances), (patients, count_variance) = entry, counts[:, 0]
    held = np.flatnonzero(beyond > 3 * np.sqrt(variances))
    used = slice(held.max(initial=-1) + 2)
    widths, squares = np.diff(grid)[used], np.diff((grid - grid[0]) ** 2)[used]
    mean = widths @ beyond[used] / patients
    noise = np.sqrt(widths**2 @ variances[used] + mean**2 * count_variance) / patients
    sampling = max(squares @ np.maximum(beyond[used], 0) / patients - mean**2, 0) / patients
    return Estimate.around(grid[0] + mean, np.sqrt(sampling + noise**2), noise)


def in_own_units(
    figures: dict[FigureName, Estimate], scaling: tuple[float, float] | None
) -> dict[FigureName, Estimate]:
    """A number's mean prediction, and the root of its mean squared error."""
    if scaling is None:
        return figures
    (origin, spread), figures = scaling, dict(figures)
    if mean := figures.get("mean_prediction"):
        figures["mean_prediction"] = Estimate.around(origin + spread * mean.value, noise=spread * mean.noise)
    if mse := figures.get("mse"):
        value, low, high = spread * np.sqrt(np.maximum([mse.value, mse.low, mse.high], 0))
        se = (high - low) / (2 * Z)
        figures["mse"] = Estimate(value=value, low=low, high=high, se=se, noise=se * mse.noise / (mse.se or 1))
    return figures
