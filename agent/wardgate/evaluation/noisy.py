"""From the gate's noisy sums to figures."""

from collections.abc import Iterator

import numpy as np

from wardgate.evaluation.classifying import classify
from wardgate.evaluation.denoising import denoise
from wardgate.evaluation.detail import with_full_detail
from wardgate.evaluation.means import whole_outcome
from wardgate.evaluation.results import MAIN, Estimate, FigureName, ModelResult, Performance
from wardgate.evaluation.risks import Risks
from wardgate.evaluation.sums import Sums
from wardgate_gate.arrays import Array
from wardgate_gate.statistics.evaluation import GRID, PLACES


def noisy_performance(sums: Sums, *, with_curves: bool) -> Performance | None:
    """None where too few patients are behind every figure."""
    output, results = sums.output, list[ModelResult]()
    for level in output.centres:
        results += _level_results(sums, level, with_curves)
    for model in output.models:
        figures = whole_outcome(sums, model)
        if figures:
            results.append(ModelResult(model=model, level=None, figures=figures))
    counts = {level: sums.counts(None, level) for level in output.centres}
    classes = {level: found[0] for level, found in counts.items() if found is not None}  # events and non-events
    patients = sums.counts(None, None)
    if not results or not (classes or patients is not None):
        return None
    return Performance(
        part=output.part,
        outcome=output.outcome,
        baseline=output.baseline,
        patients=round(max(map(sum, classes.values())) if patients is None else patients[0, 0]),
        at_risk={level: round(sizes.sum()) for level, sizes in classes.items()},
        events={level: round(sizes[0]) for level, sizes in classes.items()},
        scaling=output.scaling,
        results=tuple(results),
    )


def _risks(sums: Sums, model: int, level: int) -> tuple[Risks, Array] | None:
    """Also the sums at the thresholds: values and variances × class × threshold."""
    counts = sums.counts(model, level)
    if counts is None:
        return None
    distributions = sums.entries[model, level, "distributions"].reshape(2, 2, -1)
    on_grid, at_thresholds = np.split(distributions, [len(GRID) - 1], axis=2)
    sides = [denoise(*np.column_stack([on_grid[:, side], counts[:, side]])) for side in range(2)]
    logits = sums.output.centres[level] + sums.output.spread * GRID
    return Risks(logits, np.array([side.patients for side in sides]), sides), at_thresholds


def _level_results(sums: Sums, level: int, with_curves: bool) -> Iterator[ModelResult]:
    output, k = sums.output, sums.output.figures.k
    models = {model: found for model in output.models if (found := _risks(sums, model, level))}
    for model, (risks, gate_sums) in models.items():
        figures: dict[FigureName, Estimate] = {"auc": risks.auc().within(0, 1)} if risks.can_be_ranked else {}
        gaps = sums.entries.get((model, level, "squared gaps"))
        if figures and gaps is not None and MAIN in models and models[MAIN][0].can_be_ranked:
            figures["difference"] = _difference(models[MAIN][0], risks, gaps[0])
        tables = {
            name: classify(risks, risk, gate_sums[..., position], k)
            for position, (name, risk) in enumerate(output.thresholds[level].items())
        }
        result = ModelResult(model=model, level=level, figures=figures, thresholds=tables)
        yield with_full_detail(result, risks, k, with_curves=with_curves) if output.detail == "full" else result
        if output.detail == "full" and not output.grids:  # a binary outcome
            loss: dict[FigureName, Estimate] = {"loss": risks.loss()} if risks.is_within_grid else {}
            yield ModelResult(model=model, level=None, figures={**loss, "accuracy": tables["half"].rates["accuracy"]})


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
