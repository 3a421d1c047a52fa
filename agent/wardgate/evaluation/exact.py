"""Figures with no noise, from each patient's prediction and outcome."""

from collections.abc import Iterator

import numpy as np

from wardgate.evaluation.classifying import classify
from wardgate.evaluation.detail import with_full_detail
from wardgate.evaluation.means import in_own_units
from wardgate.evaluation.results import MAIN, Estimate, FigureName, Interval, ModelResult, Performance
from wardgate.evaluation.risks import Risks
from wardgate_gate.arrays import Array
from wardgate_gate.models.predictions import Predictions
from wardgate_gate.statistics.evaluation import Detail, Scores
from wardgate_gate.variables import Number

REPLICATES = 2000
_DRAWS_AT_ONCE = 2**16  # small enough to stay in the processor's cache
Means = dict[Detail, tuple[FigureName, ...]]
_OF_NUMBER: Means = {"loss": ("loss",), "brief": ("mse",), "full": ("mse", "loss", "mean_prediction")}
_OF_CATEGORY: Means = {"loss": ("loss",), "brief": (), "full": ("loss", "accuracy")}


def exact_performance(draft: Scores, found: Predictions, training: Predictions | None) -> Performance:
    """`training` gives the Youden threshold."""
    variable, results = found.variable, list[ModelResult]()
    scaling = (variable.origin, variable.spread) if isinstance(variable, Number) else None
    names = (_OF_NUMBER if scaling else _OF_CATEGORY)[draft.detail]
    for model in found.by_model if names and len(found) else ():
        figures = {name: Estimate.around(found.terms(name, model).mean()) for name in names}
        results.append(ModelResult(model=model, level=None, figures=in_own_units(figures, scaling)))
    sizes = {level: [int(side.sum()) for side in event.sides.values()] for level, event in found.events.items()}
    for level in found.events if draft.detail != "loss" else ():
        if min(sizes[level]):
            results += _level_results(draft, found, training, level)
    return Performance(
        part=draft.part,
        outcome=draft.outcome,
        baseline=draft.baseline,
        interval=draft.interval,
        patients=len(found),
        at_risk={level: sum(counts) for level, counts in sizes.items()},
        events={level: counts[0] for level, counts in sizes.items()},
        scaling=scaling,
        results=tuple(results),
    )


def _by_class(found: Predictions, model: int, level: int) -> list[Array]:
    logits = found.logits(model, level)
    return [logits[side] for side in found.events[level].sides.values()]


def _level_results(
    draft: Scores, found: Predictions, training: Predictions | None, level: int
) -> Iterator[ModelResult]:
    main = None
    for model in found.by_model:
        logits = _by_class(found, model, level)
        risks = Risks.exact(*logits)
        placements = [
            row[np.searchsorted(risks.logits, side)] for row, side in zip(risks.placements, logits, strict=True)
        ]
        replicates = bootstrap_aucs(*logits) if draft.interval == "bootstrap" else np.zeros(0)
        figures: dict[FigureName, Estimate] = {"auc": _auc(placements, replicates, draft.interval).within(0, 1)}
        if model == MAIN:
            main = placements, replicates
        elif main:
            paired = [first - second for first, second in zip(main[0], placements, strict=True)]
            figures["difference"] = _auc(paired, main[1] - replicates, draft.interval)
        result = ModelResult(model=model, level=level, figures=figures)
        if draft.detail == "full":
            seen = _by_class(training, model, level) if training else []
            youden = Risks.exact(*seen).youden() if seen and all(map(len, seen)) else None
            tables = {name: classify(risks, risk) for name, risk in draft.named_thresholds(youden).items()}
            result = with_full_detail(result.replace(thresholds=tables), risks, 0, with_curves=True)
        yield result


def _auc(placements: list[Array], replicates: Array, interval: Interval) -> Estimate:
    """Or a difference of two, from the differences of their placements and replicates."""
    value = placements[0].mean()
    if interval == "delong":
        return Estimate.around(value, np.sqrt(sum(side.var() / max(len(side) - 1, 1) for side in placements)))
    low, high = np.quantile(replicates, [0.025, 0.975])
    return Estimate(value=value, low=low, high=high, se=replicates.std(ddof=1))


def bootstrap_aucs(events: Array, others: Array) -> Array:
    """The AUC in resamples within each class. Those depend on the classes' sizes alone, so two models' are paired."""
    ordered = np.sort(others)
    place = np.searchsorted(ordered, others, "left") + 1
    below, up_to = np.searchsorted(ordered, events, "left"), np.searchsorted(ordered, events, "right")
    for_events, for_others = np.random.default_rng(0).spawn(2)
    width, batch = len(others) + 1, max(_DRAWS_AT_ONCE // (len(events) + len(others)), 1)
    wins = []
    for done in range(0, REPLICATES, batch):
        size = min(batch, REPLICATES - done)
        drawn = place[for_others.integers(len(others), size=(size, len(others)))] + width * np.arange(size)[:, None]
        beaten = np.bincount(drawn.ravel(), minlength=size * width).reshape(size, width).cumsum(axis=1)
        chosen = for_events.integers(len(events), size=(size, len(events)))
        wins.append(np.take_along_axis(beaten[:, below] + beaten[:, up_to], chosen, axis=1).sum(axis=1))
    return np.concatenate(wins) / (2 * len(events) * len(others))
