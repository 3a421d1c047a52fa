"""Every figure of an evaluation, each with how far one patient can move it."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.drafts.fitted import auc
from wardgate_gate.scoring import metrics
from wardgate_gate.scoring.material import Material
from wardgate_gate.scoring.sheets import Detail, Estimate, FigureName, Interval, Z
from wardgate_gate.variables import Number

MAIN = 0  # the position of the model that the others are compared with


@dataclass(frozen=True, eq=False)
class Figure:
    """How far one patient moves a figure is exact where it is a sum, and a first-order estimate otherwise.

    It never depends on a single outcome, or the step to which the figure is rounded would tell that outcome.
    """

    model: int
    level: int | None
    name: FigureName
    estimate: Callable[[], Estimate | None]  # on demand, and None where the data leave it undefined
    weights: Array | None  # indicators × patients: the effect of a change in that one of a patient's outcomes
    presence: Array | None = None  # for each patient, the effect of being there, where `weights` does not bound it

    @property
    def effects(self) -> list[Array]:
        return [effect for effect in (self.weights, self.presence) if effect is not None]

    @cached_property
    def digest(self) -> bytes:
        """The same for two figures that are the same sum."""
        return hashlib.sha256(
            b"".join([bytes([self.weights is None]), *map(np.ndarray.tobytes, self.effects)])
        ).digest()


def wanted(material: Material, detail: Detail, model: int, level: int | None) -> tuple[FigureName, ...]:
    if detail == "loss":
        return ("loss",) if level is None else ()
    brief: tuple[FigureName, ...]
    more: tuple[FigureName, ...]
    if isinstance(material.variable, Number):
        brief, more = ("mse",), ("loss", "mean_prediction")
    elif level is None:
        brief, more = (), ("loss", "accuracy")
    else:
        brief = ("auc", "difference") if model != MAIN and MAIN in material.predictions else ("auc",)
        more = ("brier", "mean_prediction", "intercept", "slope", "pr_auc")
    return brief if detail == "brief" else (*brief, *more)


def figures(material: Material, detail: Detail, interval: Interval, levels: Collection[int]) -> Iterator[Figure]:
    """Those of the whole outcome and of these levels."""
    whole = _of_number if isinstance(material.variable, Number) else _of_category
    for model in material.predictions:
        if names := wanted(material, detail, model, None):
            yield from (figure for figure in whole(material, model) if figure.name in names)
    for level in levels if detail != "loss" else ():
        yield from _of_ranks(material, level, interval)
        for model in material.predictions if detail == "full" else ():
            yield from _of_risks(material, model, level)


def _mean(terms: Array) -> Callable[[], Estimate]:
    return partial(Estimate.around, terms.mean())


def _centred(values: Array) -> Array:
    return values - values.mean()


def _of_category(material: Material, model: int) -> Iterator[Figure]:
    chances, size = material.predictions[model], len(material)
    # The last of equally likely levels is predicted, so that a risk of exactly 0.5 is positive.
    likeliest = np.arange(chances.shape[1])[::-1] == chances[:, ::-1].round(14).argmax(axis=1)[:, None]
    by_class: dict[FigureName, Array] = {"loss": -np.log(np.maximum(chances, metrics.SUREST)), "accuracy": likeliest}
    for name, amounts in by_class.items():
        terms = amounts[np.arange(size), material.outcomes]
        yield Figure(model, None, name, _mean(terms), material.by_indicator(amounts) / size)


def _of_number(material: Material, model: int) -> Iterator[Figure]:
    """The squared error and the mean prediction are in the study's centred and scaled units."""
    number = material.variable
    assert isinstance(number, Number)
    outcomes, means, size = material.outcomes, material.predictions[model][:, 0], len(material)
    scaled = (means - number.origin) / number.spread
    change = 2 * outcomes.std() / size  # two standard deviations stand for an event against a non-event
    squares = ((outcomes - means) / number.spread) ** 2
    gaps = (means - outcomes.mean()) / number.spread
    square = _mean(squares), -2 * gaps[None] / number.spread * change, _centred(gaps**2) / size
    loss = square
    if model in material.poisson:
        logs = np.log(np.maximum([outcomes, means], metrics.SUREST))
        deviances = means - outcomes + outcomes * (logs[0] - logs[1])
        loss = _mean(deviances), -_centred(logs[1])[None] * change, _centred(means) / size
    yield Figure(model, None, "mse", *square)
    yield Figure(model, None, "loss", *loss)
    yield Figure(model, None, "mean_prediction", _mean(scaled), None, _centred(scaled) / size)


def _of_ranks(material: Material, level: int, interval: Interval) -> Iterator[Figure]:
    event = material.events[level]
    flags, size, cases = event.flags, len(event.flags), int(event.flags.sum())
    risks = {model: material.risks(model, event) for model in material.predictions}
    ranks = {model: metrics.share_below(its, its) - 0.5 for model, its in risks.items()}

    @cache
    def replicates(model: int) -> Array:
        return metrics.bootstrap_aucs(risks[model], flags)

    def area(model: int) -> Estimate:
        if interval == "delong":
            return metrics.delong(risks[model], flags).within(0, 1)
        return metrics.percentile(auc(risks[model], flags), replicates(model))

    def difference(model: int) -> Estimate:
        paired = metrics.delong(risks[MAIN], flags, minus=risks[model])
        return (
            paired if interval == "delong" else metrics.percentile(paired.value, replicates(MAIN) - replicates(model))
        )

    per_pair = size / (cases * (size - cases))
    for model in risks:
        yield Figure(model, level, "auc", partial(area, model), material.weights(event, ranks[model] * per_pair))
        if model != MAIN and MAIN in risks:
            # The difference follows from the two AUCs. What is new is its interval, a root of squared changes of rank.
            squares = (ranks[MAIN] - ranks[model]) ** 2
            usual_se = np.sqrt(squares.mean() * per_pair) or 1.0
            widening = material.weights(event, Z * squares / (2 * usual_se * event.fewest**2))
            yield Figure(model, level, "difference", partial(difference, model), widening)


def _of_risks(material: Material, model: int, level: int) -> Iterator[Figure]:
    event = material.events[level]
    risks, flags, size = material.risks(model, event), event.flags, len(event.flags)
    figure, weights = partial(Figure, model, level), partial(material.weights, event)
    yield figure("brier", _mean((risks - flags) ** 2), weights((1 - 2 * risks) / size))
    presence = weights(_centred(risks) / size).sum(axis=0)
    yield figure("mean_prediction", _mean(risks), None, presence)
    variance = flags.var() / 2  # a fitted model leaves less than the outcome's own
    yield figure("intercept", partial(metrics.calibration_intercept, risks, flags), None, presence / variance)
    logits = _centred(metrics.logit(risks))
    leaning = logits / (variance * max(logits @ logits, metrics.SUREST))
    yield figure("slope", partial(metrics.calibration_slope, risks, flags), weights(leaning))
    # A patient's outcome enters the precision of everyone ranked below, so those at the top weigh most.
    depth = _centred(-np.log(1 - metrics.share_below(risks, risks)))
    precision = partial(Estimate.around, metrics.average_precision(risks, flags))
    yield figure("pr_auc", precision, weights(depth / flags.sum()))
