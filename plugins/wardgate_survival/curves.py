"""Survival, cumulative incidence and their summaries from a life table. Every interval includes the noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wardgate import api
from wardgate_survival.life_table import LifeTable
from wardgate_survival.messages import Curve, Interval, Point, Points

Z = 1.959964
MIN_STEPS = 6  # with fewer, the curve is drawn smooth
_MANY_EVENTS = 8  # times k. Few steps then come from coarse times, which smoothing would bias
_PRIOR_SD = 2  # of the smooth log hazard's slope and bend, over half of the follow-up
_DIFFERENCE = 1e-6


@dataclass(frozen=True)
class Risks:
    """Each cause's probability in each bin, among those at risk in it."""

    edges: api.Array
    values: api.Array  # cause × bin
    covariance: api.Array  # of sampling and noise together
    timing: float  # how far through its bin the average event is
    patients: float

    def estimate(self, of: Callable[[api.Array], api.Array]) -> tuple[api.Array, api.Array]:
        """A function of the risks and its standard error, by the delta method. Without noise that is Greenwood's."""
        value, moved = of(self.values), np.eye(self.values.size).reshape(-1, *self.values.shape)
        slopes = (of(self.values + _DIFFERENCE * moved) - value) / _DIFFERENCE
        return value, np.sqrt(np.maximum((slopes * (self.covariance @ slopes)).sum(axis=0), 0))

    def _points(self, of: Callable[[api.Array], api.Array]) -> api.Array:
        """A falling probability at each edge, and its interval on the log-log scale."""
        value, error = self.estimate(of)
        value = np.clip(value, 0.5 / self.patients, 1 - 0.5 / self.patients)
        power = np.exp(np.minimum(Z * error / (value * -np.log(value)), 20))
        # Where hardly anyone has had the event, that scale would stretch the interval to 0.
        low = np.maximum(value**power, value - 2 * Z * error - 3 / self.patients)
        return np.column_stack([np.ones(3), [value, low, value ** (1 / power)]])

    def curve(self, cause: int | None = None) -> api.Array:
        """Survival, or a cause's cumulative incidence (Aalen and Johansen, 1978), and its lower and upper limits."""
        if cause is None:
            return self._points(lambda risks: _survival(risks)[..., 1:])
        spared = self._points(lambda risks: 1 - np.cumsum(_survival(risks)[..., :-1] * risks[..., cause, :], axis=-1))
        return 1 - spared[[0, 2, 1]]

    def restricted_mean(self, until: float) -> Interval:
        widths = np.diff(self.edges) * (self.edges[1:] <= until)

        def area(risks: api.Array) -> api.Array:
            survival = _survival(risks)
            return (self.timing * survival[..., :-1] + (1 - self.timing) * survival[..., 1:]) @ widths[:, None]

        (value,), (error,) = self.estimate(area)
        return Interval(estimate=value, low=value - Z * error, high=value + Z * error)

    def median(self) -> tuple[float | None, ...]:
        """Where the curve and its band reach a half (Brookmeyer and Crowley, 1982). None is not reached."""
        return tuple(map(self._halfway, self.curve()))

    def _halfway(self, survival: api.Array) -> float | None:
        after = int((survival <= 0.5).argmax())
        if not after:
            return None
        share = (survival[after - 1] - 0.5) / (survival[after - 1] - survival[after])
        share = 1 if self.timing > 0.9 else share  # times are recorded no finer than the grid
        return float(self.edges[after - 1] + share * (self.edges[after] - self.edges[after - 1]))


def _survival(risks: api.Array) -> api.Array:
    spared = 1 - risks.sum(axis=-2)
    return np.cumprod(np.concatenate([np.ones_like(spared[..., :1]), spared], axis=-1), axis=-1)


def risks_of(table: LifeTable, bins: range, *, smooth: bool) -> Risks:
    edges, at_risk = table.edges[bins.start : bins.stop + 1], table.at_risk[bins]
    observed = table.events[:, bins] / at_risk
    values, slopes = observed, np.eye(observed.size)
    if smooth:
        fits = [_smooth(edges, at_risk, risks) for risks in observed]
        values = np.array([fit for fit, _ in fits])
        for cause, (_, of_cause) in enumerate(fits):
            at = slice(cause * len(bins), (cause + 1) * len(bins))
            slopes[at, at] = of_cause
    by_table = (table.to_events[:, bins] - values[..., None] * table.to_at_risk[bins]) / at_risk[:, None]
    by_table = by_table.reshape(values.size, -1)
    same_bin = np.tile(np.diag(1 / at_risk), (table.causes, table.causes))
    sampling = np.diag((values / at_risk).ravel()) - same_bin * np.outer(values, values)
    covariance = slopes @ (sampling + by_table @ table.covariance @ by_table.T) @ slopes.T
    # Shrunk toward the middle of the bin, for when there are too few events to tell.
    events, (total, variance) = max(table.events.sum(), 1), table.timing
    timing = 0.5 + (total - events / 2) * events / (events**2 + 25 * variance)
    return Risks(edges, values, covariance, float(np.clip(timing, 0, 1)), float(at_risk.max()))


def _smooth(edges: api.Array, at_risk: api.Array, observed: api.Array) -> tuple[api.Array, api.Array]:
    """The risks under a natural spline of their log odds in √time, and their derivatives by the observed risks."""
    middle = np.sqrt((edges[1:] + edges[:-1]) / 2 / edges[-1])
    scale = {"time": api.Number(range=(0, 1))}
    splines = [api.modelling.Spline(variable="time", knots=(0.6,), index=index) for index in (0, 1)]
    design = api.modelling.build([api.One(), *splines], api.Rows.of(scale, {"time": middle}))
    penalty = np.diag([0, 1, 1]) / (2 * _PRIOR_SD) ** 2
    events = max(float(observed @ at_risk), 0.5)  # noise can leave fewer than none
    observed = observed + (events - observed @ at_risk) / at_risk.sum()
    offset = np.log(np.diff(edges) * events / (at_risk @ np.diff(edges)))
    if events < 8:  # noise would decide the shape
        penalty *= 100
    coefficients = api.evaluation.fit_logistic(design, offset, at_risk, at_risk * observed @ design, penalty)
    fitted = api.modelling.sigmoid(offset + design @ coefficients)
    variances = fitted * (1 - fitted)
    information = design.T * (at_risk * variances + 1e-9) @ design + penalty
    return fitted, variances[:, None] * design @ np.linalg.solve(information, design.T * at_risk)


def step_ends(table: LifeTable, bins: range, cuts: Sequence[float], k: int) -> list[int]:
    """Positions among the table's edges. A step that turned out to hold under k events joins the next."""
    ends = [bins.start]
    for stop in (*np.searchsorted(table.edges, cuts).tolist(), bins.stop):
        if ends[-1] < stop <= bins.stop and table.events_between(ends[-1], stop)[0] > k - 0.5:
            ends.append(stop)
    return ends[1:]


def curve_of(
    label: str, table: LifeTable, cuts: Sequence[float], k: int, times: Sequence[float], until: float
) -> Curve:
    bins = table.followed(k)
    events, sd = table.events_between(0, len(table.edges))
    curve = Curve(
        label=label,
        patients=shown(table.patients, k),
        events=shown(events, k),
        has_exact_events=not sd,
        is_partial=table.is_partial,
    )
    if not bins:
        return curve
    ends = step_ends(table, bins, cuts, k)
    is_exact = {end: not table.events_between(bins.start, end)[1] for end in ends}
    stepped = risks_of(table, bins, smooth=False)
    is_smooth = len(ends) < (MIN_STEPS if events < _MANY_EVENTS * k else MIN_STEPS // 2)
    drawn = risks_of(table, bins, smooth=True) if is_smooth else stepped

    def point(risks: Risks, values: api.Array, edge: int) -> Point:
        estimate, low, high = values[:, edge]
        exact = is_exact.get(edge + bins.start, edge == 0)
        return Point(time=risks.edges[edge], estimate=estimate, low=low, high=high, exact=exact)

    def read(cause: int | None) -> tuple[Points, Points, Points]:
        """Survival, or one cause's incidence: at the steps' ends, along any smooth curve, and at the chosen times."""
        in_steps, values = stepped.curve(cause), drawn.curve(cause)
        along = tuple(point(drawn, values, edge) for edge in range(len(bins) + 1))
        # Beside a smooth curve a noisy step adds nothing, so just the exact ones stand, and the curve's end.
        kept = [0, *(end - bins.start for end in ends if not is_smooth or is_exact[end])]
        steps = [point(stepped, in_steps, edge) for edge in kept]
        if is_smooth and kept[-1] != len(bins):
            steps.append(along[-1])
        return tuple(steps), along if is_smooth else (), tuple(at for at in along if at.time in times)

    steps, smooth, at_times = read(None)
    by_cause = [read(cause) for cause in range(table.causes)] if table.causes > 1 else []
    return curve.replace(
        steps=steps,
        smooth=smooth,
        at_times=at_times,
        incidence=tuple(points[0] for points in by_cause),
        smooth_incidence=tuple(points[1] for points in by_cause),
        incidence_at_times=tuple(points[2] for points in by_cause),
        median=drawn.median(),
        restricted_mean=drawn.restricted_mean(until) if not bins.start and until <= drawn.edges[-1] else None,
    )


def shown(count: float, k: int) -> int | None:
    return round(count) if round(count) >= k else None
