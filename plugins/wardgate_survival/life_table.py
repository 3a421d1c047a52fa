"""The network's life table on a grid of times, from all that was released about it, and the cuts to ask for next."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardgate import api
from wardgate.api import specialised

MAX_BINS = 100
MAX_STEPS = 40
_EXACT = 1e-6  # a variance under this is none


def round_times(time: api.Number, end: float, most: int) -> tuple[float, ...]:
    """At most so many evenly spaced round times, after 0 and up to `end`."""
    widths = [base * 10.0**power for power in range(-6, 16) for base in (1, 2, 2.5, 5) if (base, power) != (2.5, 0)]
    if time.unit.startswith("month") and end / most > 2:
        widths = [3, 6, 12, 24, 60, 120, *(width for width in widths if width > 120)]
    usable = (width for width in widths if np.isclose(time.nearest_round(width), width, rtol=1e-9, atol=0))
    width = next(width for width in usable if end / width < most + 1)
    return tuple(time.nearest_round(width * n) for n in range(1, int(end / width + 1e-9) + 1))


def bins_for(events: float) -> int:
    """Each bin brings its own noise, so few events get few."""
    return int(np.clip(events / 6, 10, MAX_BINS))


@dataclass(frozen=True)
class LifeTable:
    """One group's counts, as one vector with its noise's covariance, so that later releases can refine it.

    `values` holds each cause's events by bin, each cause's events outside follow-up, and the patients who were censored
    and who entered at each edge. An argument called `of` holds weights on `values`.
    """

    edges: api.Array
    causes: int
    values: api.Array
    covariance: api.Array  # of the noise
    timing: tuple[float, float]  # the sum of how far through their bins the events were, and its noise's variance
    is_partial: bool  # whether it lacks a site that had too few patients

    @cached_property
    def _positions(self) -> list[api.Array]:
        bins = len(self.edges) - 1
        events, *others = np.split(np.eye(len(self.values)), np.cumsum([self.causes * bins, self.causes, bins + 1]))
        return [events.reshape(self.causes, bins, -1), *others]

    @property
    def to_events(self) -> api.Array:
        """Cause × bin × `values`."""
        return self._positions[0]

    @cached_property
    def to_at_risk(self) -> api.Array:
        """Bin × `values`. Whoever is censored in a bin, or enters in it, counts for the part that was seen."""
        events, _, censored, entered = self._positions
        leaving = events.sum(axis=0) + censored[1:] - (entered[1:] if len(entered) else 0)
        return np.cumsum(leaving[::-1], axis=0)[::-1]

    @property
    def events(self) -> api.Array:
        return self.to_events @ self.values

    @property
    def at_risk(self) -> api.Array:
        return self.to_at_risk @ self.values

    @property
    def leaving(self) -> api.Array:
        """In each bin, for any reason."""
        return self.events.sum(axis=0) + self._positions[2][1:] @ self.values

    @property
    def patients(self) -> float:
        return float(self.events.sum() + self._positions[2].sum(axis=0) @ self.values)

    def sd(self, of: api.Array) -> api.Array:
        """Of the noise in `of @ values`."""
        variance = ((of @ self.covariance) * of).sum(axis=-1)
        return np.sqrt(np.where(variance > _EXACT, variance, 0))

    def events_between(self, start: int, stop: int, cause: int | slice = slice(None)) -> tuple[float, float]:
        """In these bins, and the SD of their noise."""
        of = self.to_events[cause, start:stop].reshape(-1, len(self.values)).sum(axis=0)
        return float(of @ self.values), float(self.sd(of))

    def followed(self, k: int) -> range:
        """The first run of bins in which enough patients are at risk for a curve."""
        enough = self.at_risk >= np.maximum(k, 2 * self.sd(self.to_at_risk))
        start = int(enough.argmax())
        return range(start, start + int(np.append(enough[start:], False).argmin()))

    def given(self, of: api.Array, values: api.Array, variances: api.Array) -> "LifeTable":
        """With further measurements of `of @ values`, by generalised least squares."""
        shared = of @ self.covariance
        gain = np.linalg.solve(shared @ of.T + np.diag(variances + _EXACT / 1e3), shared).T
        updated = self.values + gain @ (values - of @ self.values), self.covariance - gain @ shared
        return LifeTable(self.edges, self.causes, *updated, self.timing, self.is_partial)

    def given_counts(self, counts: api.Estimate, group: int) -> "LifeTable":
        events, unfollowed, censored, entered = self._positions
        of = np.vstack([censored.sum(axis=0) - unfollowed.sum(axis=0), events.sum(axis=1) + unfollowed])
        known = ~counts.hidden[group] & (not self.is_partial)
        table = self.given(of[known], counts.values[group, known], counts.variances[group, known])
        everyone_leaves = (of.sum(axis=0) - entered.sum(axis=0))[None]
        return table.given(everyone_leaves, np.zeros(1), np.zeros(1)) if len(entered) else table

    def given_steps(self, steps: specialised.LifeTableOutput, group: int, cuts: Sequence[float]) -> "LifeTable":
        """The cuts are among the grid's edges, so each figure of the steps is a sum of the grid's."""
        events, unfollowed, censored, entered = self._positions
        edges = np.array([0, *cuts, self.edges[-1]])
        of_step = np.searchsorted(cuts, self.edges[1:]) == np.arange(len(cuts) + 1)[:, None]
        nearness = np.array([np.interp(self.edges, edges, unit) for unit in np.eye(len(edges))])
        of = [*(of_step @ events), unfollowed, nearness @ censored, *([nearness @ entered] if len(entered) else [])]
        values, variances, hidden = _read(steps, group)
        # By site, a step with under k events at one site lacks that site, and would understate the risk.
        return self.given(np.vstack(of)[~hidden], values[~hidden], variances[~hidden])

    def __add__(self, other: "LifeTable") -> "LifeTable":
        timing = self.timing[0] + other.timing[0], self.timing[1] + other.timing[1]
        both = self.values + other.values, self.covariance + other.covariance
        return LifeTable(self.edges, self.causes, *both, timing, self.is_partial or other.is_partial)


def _read(output: specialised.LifeTableOutput, group: int) -> tuple[api.Array, api.Array, api.Array]:
    """In the order of `LifeTable.values`: the figures, their noise's variances, and whether they lack a site."""
    causes = output.size[1] - 1
    titles = (*(f"cause {cause + 1}" for cause in range(causes)), "unfollowed", "censored", "entered")
    sent = [output.of_group(group, title) for title in titles]
    parts = [np.array([part.values, part.variances, part.hidden]) for part in sent]
    if not parts[causes].size:  # without a horizon or late entry, no event is outside follow-up
        parts[causes] = np.zeros((3, causes))
    values, variances, hidden = np.hstack(parts)
    return values, variances, hidden.astype(bool)


def from_grid(output: specialised.LifeTableOutput, group: int, edges: Sequence[float]) -> LifeTable:
    (values, variances, _), timing = _read(output, group), output.of_group(group, "timing")
    of_timing = float(timing.values[0]), float(timing.variances[0])
    table = LifeTable(
        np.array(edges), output.size[1] - 1, values, np.diag(variances), of_timing, bool(timing.hidden[0])
    )
    return table.given_counts(output.counts, group)


def choose_cuts(table: LifeTable, k: int) -> tuple[float, ...]:
    """Steps that hold k events of each common cause, with room for the noise. All of them depend on the last one."""
    totals, bins = table.events.sum(axis=1), len(table.edges) - 1
    causes = np.flatnonzero((totals > 2 * k) & (totals >= 0.15 * totals.sum())).tolist()
    if not causes:
        return ()

    def margin(start: int, stop: int) -> float:
        """In SDs of the noise."""
        counts = (table.events_between(start, stop, cause) for cause in causes)
        return min((events - k) / max(sd, 1) for events, sd in counts)

    cuts = [0]
    for stop in range(1, bins):
        is_large = table.events_between(cuts[-1], stop)[0] >= totals.sum() / MAX_STEPS
        if is_large and margin(cuts[-1], stop) >= 2 and margin(stop, bins) >= 2.5:
            cuts.append(stop)
    if len(cuts) == 1 and bins > 1:  # the one cut with the best chance
        cuts.append(max(range(1, bins), key=lambda stop: min(margin(0, stop), margin(stop, bins))))
    return tuple(table.edges[cuts[1:]].tolist())
