"""Quantiles from histograms whose bins each site merged in its own way.

The counts fix an interval that must hold each quantile. Inside a group, patients are spread by the
distribution of greatest entropy that has the site's counts, mean and SD. Spreading them evenly would
be far off in the first and last groups, which run to the ends of the variable's range.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardgate.summaries.tally import Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Number

QUARTILES = (0.25, 0.5, 0.75)
CELLS_A_BIN = 8
MOST_WHOLE_NUMBERS = 1000
MOST_STEPS = 40
# Released moments are rounded, and may fit the counts badly. This pulls the shape toward a normal curve.
RIDGE = 1e-3
NORMAL = np.array([0.0, -0.5])


@dataclass(frozen=True)
class Quantiles:
    """A row for each site and a last row for all together; a column for each probability. NaN is not known."""

    estimate: Array
    low: Array
    high: Array
    included: Array  # whether each site has a histogram
    whole: bool  # whether the histograms show that the values are whole numbers

    @property
    def overall(self) -> Array:
        """The best guess for all sites together, such as for placing knots."""
        return np.where(np.isnan(self.estimate[-1]), (self.low[-1] + self.high[-1]) / 2, self.estimate[-1])


@dataclass(frozen=True)
class Bins:
    """A number's histograms, without the missing values."""

    edges: Array
    group: Array  # sites × bins, as in the tally
    counts: Array

    @classmethod
    def of(cls, tally: Tally) -> "Bins":
        if not isinstance(tally.variable, Number):
            raise ValueError("only a number has a histogram")
        missing_apart = tally.group[:, -1:] == tally.variable.missing_code
        return cls(np.array(tally.variable.edges), tally.group[:, :-1], tally.counts[:, :-1] * missing_apart)

    def sum_in_groups(self, values: Array) -> Array:
        """Sites × bins: each group's sum, at its first bin."""
        flat = self.group + self.group.shape[1] * np.arange(len(self.group))[:, None]
        weights = np.broadcast_to(values, flat.shape).ravel()
        return np.bincount(flat.ravel(), weights, flat.size).reshape(flat.shape)

    def spread_evenly(self) -> Array:
        widths = np.diff(self.edges)
        density = self.counts / np.where(self.counts > 0, self.sum_in_groups(widths), 1)
        return np.take_along_axis(density, self.group, axis=1) * widths

    def whole_numbers(self) -> Array | None:
        """The whole numbers in range, if each occupied group holds one and a stretch between two of them is empty."""
        if self.edges[-1] - self.edges[0] > MOST_WHOLE_NUMBERS:
            return None
        numbers = np.arange(np.ceil(self.edges[0]), np.floor(self.edges[-1]) + 1)
        held = self.sum_in_groups(np.bincount(self.bin_of(numbers), minlength=len(self.edges) - 1))
        occupied = self.counts > 0
        inner = (occupied.cumsum(axis=1) > 0) & (occupied[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
        gaps = inner & (self.group == np.arange(self.group.shape[1])) & ~occupied & (held == 0)
        return numbers if gaps.any() and held[occupied].all() else None

    def lattice(self) -> tuple[Array, Array, bool]:
        """The points that patients are spread over, the width around each, and whether they are the whole numbers."""
        if (numbers := self.whole_numbers()) is not None:
            return numbers, np.ones(len(numbers)), True
        cuts = np.append(np.linspace(self.edges[:-1], self.edges[1:], CELLS_A_BIN, endpoint=False).T, self.edges[-1])
        return (cuts[:-1] + cuts[1:]) / 2, np.diff(cuts), False

    def bin_of(self, values: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], values, side="right")


def quantiles(tally: Tally, probabilities: Sequence[float] = QUARTILES) -> Quantiles:
    bins, wanted = Bins.of(tally), np.asarray(probabilities, float)
    sizes = bins.counts.sum(axis=1)
    low, high = _intervals(bins, wanted)
    points, widths, whole = bins.lattice()
    mass = _with_total(_spread(tally, bins, points, widths))
    cumulative = mass.cumsum(axis=1)
    target = cumulative[:, -1:] * wanted
    cell = _reaching(cumulative, target * (1 - 1e-9))
    estimate = points[cell]
    if not whole:
        past = np.take_along_axis(cumulative, cell, axis=1) - target
        estimate = estimate + widths[cell] * (0.5 - past / np.maximum(np.take_along_axis(mass, cell, axis=1), 1e-300))
    estimate = np.clip(estimate, low, high)

    # One group says nothing of the shape, and neither does a wide group without the moments.
    shaped = (tally.n > 0) & (np.count_nonzero(bins.counts, axis=1) > 1)
    trusted = np.append(shaped, 2 * sizes[shaped].sum() >= sizes.sum())
    narrow = np.searchsorted(bins.edges, high) - np.searchsorted(bins.edges, low) <= 2
    varied = np.count_nonzero(_with_total(bins.counts), axis=1) > 1
    estimate[~(trusted[:, None] | narrow & varied[:, None])] = np.nan

    n, mean, sd = tally.pooled()
    constant = np.append((tally.n > 0) & (tally.sd == 0), n > 0 and sd == 0 and tally.n[sizes > 0].all())
    for figures in (estimate, low, high):
        figures[constant] = np.append(tally.mean, mean)[constant, None]
        figures[_with_total(sizes) == 0] = np.nan
    return Quantiles(estimate, low, high, sizes > 0, whole)


def overall_histogram(tally: Tally) -> Array:
    """All sites' patients in each bin of the grid: exact where no site merged it, and otherwise estimated."""
    bins = Bins.of(tally)
    points, widths, _ = bins.lattice()
    return np.bincount(bins.bin_of(points), _spread(tally, bins, points, widths).sum(axis=0), len(bins.edges) - 1)


def _with_total(rows: Array) -> Array:
    return np.concatenate([rows, rows.sum(axis=0, keepdims=True)])


def _reaching(cumulative: Array, target: Array) -> Array:
    """For each row and target, the first column that reaches it."""
    return (cumulative[:, None, :] >= target[:, :, None]).argmax(axis=2)


def _intervals(bins: Bins, wanted: Array) -> tuple[Array, Array]:
    """The quantiles if everyone stood at the bottom of their group, and if everyone stood at its top."""
    is_last = np.diff(bins.group, axis=1, append=-1) != 0
    at_bottom = _with_total(bins.counts).cumsum(axis=1)
    at_top = _with_total(np.take_along_axis(bins.counts, bins.group, axis=1) * is_last).cumsum(axis=1)
    rank = 1 + (at_bottom[:, -1:] - 1) * wanted
    return bins.edges[_reaching(at_bottom, np.floor(rank))], bins.edges[_reaching(at_top, np.ceil(rank)) + 1]


def _spread(tally: Tally, bins: Bins, points: Array, widths: Array) -> Array:
    """Sites × points: patients, in proportion to exp(a·z + b·z²) within each group. Newton's method finds a and b."""
    group = bins.group[:, bins.bin_of(points)]
    counts = np.take_along_axis(bins.counts, group, axis=1)
    share = counts / np.maximum(bins.counts.sum(axis=1, keepdims=True), 1)
    opens = (np.diff(group, axis=1, prepend=-1) != 0).ravel()
    starts, run = np.flatnonzero(opens), (opens.cumsum() - 1).reshape(group.shape)

    def over_group(values: Array, how: np.ufunc = np.add) -> Array:
        return how.reduceat(values.ravel(), starts)[run]

    # A site that withheld its moments keeps the normal curve of the others, or is spread evenly if all did.
    known = tally.n > 0
    n, mean, sd = (np.where(known, *pair) for pair in zip((tally.n, tally.mean, tally.sd), tally.pooled(), strict=True))
    sd = np.maximum(sd * np.sqrt(1 - 1 / np.maximum(n, 2)), widths.min() / 4)
    z = (points - mean[:, None]) / sd[:, None]
    terms = np.stack([z, z**2 - 1]) * known.any()

    def weigh(shape: Array) -> tuple[Array, Array]:
        exponent = np.einsum("tsp,st->sp", terms, shape)
        top = over_group(exponent, np.maximum)
        weight = widths * np.exp(exponent - top)
        total = over_group(weight)
        within = weight / total
        dual = (share * within * (top + np.log(total))).sum(axis=1)
        return within, dual + RIDGE / 2 * ((shape - NORMAL) ** 2).sum(axis=1)

    shape, reach = np.tile(NORMAL, (len(group), 1)), known.astype(float)
    within, loss = weigh(shape)
    for _ in range(MOST_STEPS):
        centred = terms - np.stack([over_group(within * term) for term in terms])
        gradient = np.einsum("sp,tsp->st", share * within, terms) + RIDGE * (shape - NORMAL)
        hessian = np.einsum("tsp,usp->stu", share * within * centred, centred) + RIDGE * np.eye(2)
        step = reach[:, None] * np.linalg.solve(hessian, gradient[..., None])[..., 0]
        if (step * gradient).sum(axis=1).max(initial=0) < 1e-7:
            break
        tried, tried_loss = weigh(shape - step)
        better = tried_loss <= loss
        shape[better], within[better], loss[better] = (shape - step)[better], tried[better], tried_loss[better]
        reach = np.where(better, np.minimum(1, 2 * reach), reach / 4)
    return counts * within
