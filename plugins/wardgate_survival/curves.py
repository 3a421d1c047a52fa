"""Survival, cumulative incidence and their summaries from a life table. Every interval includes the noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardgate import api
from wardgate_survival.life_table import LifeTable
from wardgate_survival.messages import Curve, Interval, Point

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

    @cached_property
    def survival(self) -> api.Array:
        return self._points(lambda risks: _survival(risks)[..., 1:])

    def incidence(self, cause: int) -> api.Array:
        """Aalen and Johansen's (1978)."""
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
        return tuple(map(self._halfway, self.survival))

    def _halfway(self, survival: api.Array) -> float | None:
        if not (after := int((survival <= 0.5).argmax())):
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
        for cause, (_, its_slopes) in enumerate(fits):
            at = slice(cause * len(bins), (cause + 1) * len(bins))
            slopes[at, at] = its_slopes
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
    """The risks under a natural spline of the hazard in √time, and how they move with the observed ones."""
    middle = np.sqrt((edges[1:] + edges[:-1]) / 2 / edges[-1])
    scale = {"time": api.Number(range=(0, 1))}
    splines = [api.Spline(variable="time", knots=(0.6,), index=index) for index in (0, 1)]
    design = api.build([api.One(), *splines], api.Rows.of(scale, {"time": middle}))
    penalty = np.diag([0, 1, 1]) / (2 * _PRIOR_SD) ** 2
    events = max(float(observed @ at_risk), 0.5)  # noise can leave fewer than none
    observed = observed + (events - observed @ at_risk) / at_risk.sum()
    offset, coefficients = np.log(np.diff(edges) * events / (at_risk @ np.diff(edges))), np.zeros(3)
    if events < 8:  # noise would decide the shape
        penalty *= 100
    for _ in range(50):
        fitted = api.sigmoid(offset + design @ coefficients)
        inverse = np.linalg.inv(design.T * (at_risk * fitted * (1 - fitted) + 1e-9) @ design + penalty)
        step = inverse @ (at_risk * (observed - fitted) @ design - penalty @ coefficients)
        coefficients += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return fitted, (fitted * (1 - fitted))[:, None] * design @ inverse @ (design.T * at_risk)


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
    risks = risks_of(table, bins, smooth=True) if is_smooth else stepped

    def points(of: Risks, values: api.Array, at: Sequence[int]) -> tuple[Point, ...]:
        return tuple(
            Point(
                time=of.edges[n],
                estimate=values[0, n],
                low=values[1, n],
                high=values[2, n],
                exact=is_exact.get(n + bins.start, not n),
            )
            for n in at
        )

    def steps(of: Callable[[Risks], api.Array]) -> tuple[Point, ...]:
        """Beside a smooth curve a noisy step adds nothing, so just the exact ones stand, and the curve's end."""
        kept = [end - bins.start for end in ends if not is_smooth or is_exact[end]]
        last = () if not is_smooth or len(bins) in kept else points(risks, of(risks), [len(bins)])
        return (*points(stepped, of(stepped), [0, *kept]), *last)

    def smooth(values: api.Array) -> tuple[Point, ...]:
        return points(risks, values, range(len(bins) + 1)) if is_smooth else ()

    causes = range(table.causes) if table.causes > 1 else ()
    chosen = [n for n, edge in enumerate(risks.edges) if edge in times]
    return curve.replace(
        steps=steps(lambda of: of.survival),
        smooth=smooth(risks.survival),
        at_times=points(risks, risks.survival, chosen),
        incidence=tuple(steps(lambda of, cause=cause: of.incidence(cause)) for cause in causes),  # type: ignore[misc]
        smooth_incidence=tuple(smooth(risks.incidence(cause)) for cause in causes),
        incidence_at_times=tuple(points(risks, risks.incidence(cause), chosen) for cause in causes),
        median=risks.median(),
        restricted_mean=risks.restricted_mean(until) if not bins.start and until <= risks.edges[-1] else None,
    )


def shown(count: float, k: int) -> int | None:
    return round(count) if round(count) >= k else None
