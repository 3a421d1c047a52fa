"""The ROC curve, the calibration curve and the decision curve of one model."""

import numpy as np

from wardgate.evaluation.results import Bin, Curve
from wardgate.evaluation.risks import Risks
from wardgate_gate.arrays import Array, rounded, sigmoid

POINTS = 50
MAX_BINS = 10
_KNOTS = np.array([0.05, 0.35, 0.65, 0.95])  # quantiles, as Harrell (2015) places four
_MIN_CLASS_FOR_FOUR_KNOTS = 100
_THREE_KNOTS = np.array([0.1, 0.5, 0.9])


def _curve(**axes: Array | list[float]) -> Curve:
    return Curve(**{name: tuple(rounded(values).tolist()) for name, values in axes.items()})


def _quantiles(risks: Risks, shares: Array) -> Array:
    """Of everyone's logits."""
    patients = risks.patients.sum(axis=0)
    return np.interp(shares, (patients.cumsum() - patients / 2) / patients.sum(), risks.logits)


def roc(risks: Risks) -> Curve:
    """At points that are evenly spaced along it."""
    rates = np.pad(risks.patients[:, ::-1].cumsum(axis=1) / risks.sizes[:, None], ((0, 0), (1, 0)))
    along, distance = np.linspace(0, 2, 2 * POINTS + 1), rates.sum(axis=0)
    return _curve(x=np.interp(along, distance, rates[1]), y=np.interp(along, distance, rates[0]))


def calibration(risks: Risks) -> Curve | None:
    """A logistic regression on a restricted cubic spline of the logit, from the 1st centile to the 99th."""
    knots = _quantiles(risks, _KNOTS if risks.sizes.min() >= _MIN_CLASS_FOR_FOUR_KNOTS else _THREE_KNOTS)
    if np.diff(knots).min() < 1e-6:
        return None
    ends = _quantiles(risks, np.array([0.01, 0.99]))
    logits = np.linspace(ends[0], ends[1], POINTS)
    fitted = risks.regress(_spline(risks.logits, knots), _spline(logits, knots))
    if not fitted:
        return None
    value, low, high = sigmoid(np.array([(point.value, point.low, point.high) for point in fitted]).T)
    return _curve(x=sigmoid(logits), y=value, low=low, high=high)


def _spline(logits: Array, knots: Array) -> Array:
    scaled, inner = ((values - knots[0]) / (knots[-1] - knots[0]) for values in (logits, knots))
    cubes = np.maximum(scaled[:, None] - inner, 0) ** 3
    bends = (cubes[:, :-1] - cubes[:, -1:]) / (1 - inner[:-1])
    return np.column_stack([np.ones(len(scaled)), scaled, bends[:, :-1] - bends[:, -1:]])


def net_benefit(risks: Risks) -> Curve:
    """True positives less false positives × the threshold's odds, for each patient (Vickers and Elkin, 2006)."""
    share = risks.sizes[0] / risks.sizes.sum()
    highest = next((limit for limit in (0.05, 0.1, 0.25, 0.5) if 5 * share <= limit), 1.0)
    thresholds = rounded(np.linspace(0, highest, POINTS + 1)[1:-1])
    found = [risks.mean(np.outer([1, -risk / (1 - risk)], risks.positive(risk))) for risk in thresholds]
    value, low, high = np.array([(point.value, point.low, point.high) for point in found]).T
    return _curve(x=thresholds, y=value, low=low, high=high)


def bins(risks: Risks, k: int) -> tuple[Bin, ...]:
    """Tenths of predicted risk, joined until each has k events and k non-events."""
    starts = [0.0]
    for cut in rounded(sigmoid(_quantiles(risks, np.arange(1, MAX_BINS) / MAX_BINS))).tolist():
        above = risks.patients @ risks.positive(cut)
        below = risks.patients @ risks.positive(starts[-1]) - above
        if min(*above, *below) >= k and min(above.sum(), below.sum()) >= 1:
            starts.append(cut)
    shares = -np.diff([np.ones(len(risks.logits)), *map(risks.positive, starts[1:]), 0 * risks.logits], axis=0)
    patients = shares * risks.patients.sum(axis=0)
    return tuple(
        Bin(start=start, risk=np.average(risks.risks, weights=row), patients=round(row.sum()), events=round(events))
        for start, row, events in zip(starts, patients, shares @ risks.patients[0], strict=True)
    )
