"""Quantiles from noisy histograms whose bins each site joined in its own way.

Inside a group of bins, patients are spread by the distribution of greatest entropy that has the site's counts, mean
and SD. Spreading them evenly would be far off in the first and last groups, which run to the ends of the range.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardgate.summaries.tally import Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Number

QUARTILES = (0.25, 0.5, 0.75)
CELLS_A_BIN = 8
MAX_WHOLE_NUMBERS = 1000
MAX_STEPS = 40
# Noisy moments may fit the counts badly. This, and their noise, pull the shape toward a normal curve.
RIDGE = 1e-3
NOISE_RIDGE = 10
NORMAL = np.array([0.0, -0.5])


@dataclass(frozen=True)
class Quantiles:
    """A row for each site and a last row for all together; a column for each probability. NaN is not known."""

    estimate: Array
    low: Array  # with `high`, the ends of the bins that hold it, allowing two SDs of noise in its rank
    high: Array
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
    variances: Array

    @classmethod
    def of(cls, tally: Tally) -> "Bins":
        if not isinstance(tally.variable, Number):
            raise ValueError("only a number has a histogram")
        counts, small = tally.counts[:, :-1], tally.small[:, :-1]
        # Bins are joined until they should show, so a group that still does not is near k.
        counts = counts + tally.k * small * counts.any(axis=1, keepdims=True)
        return cls(np.array(tally.variable.edges), tally.group[:, :-1], counts, tally.variances[:, :-1])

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
        """The whole numbers in range, if the histograms show that values are whole.

        A group ends at the bin that fills it. Where those bins hold whole numbers beyond chance, so do the patients.
        """
        from scipy.special import bdtrc

        if self.edges[-1] - self.edges[0] > MAX_WHOLE_NUMBERS:
            return None
        numbers = np.arange(np.ceil(self.edges[0]), np.floor(self.edges[-1]) + 1)
        held = np.bincount(self.bin_of(numbers), minlength=len(self.edges) - 1)  # whole numbers in each bin
        holds_one = held > 0
        if holds_one.all():
            return numbers if self._is_smoother_by_number(held) else None
        is_filled = np.take_along_axis(self.counts, self.group, axis=1) > 0
        ends = (is_filled[:, :-1] & (np.diff(self.group, axis=1) != 0)).sum(axis=0)
        hits, tries = np.count_nonzero(ends[holds_one[:-1]]), np.count_nonzero(ends)
        beyond_chance = hits > 1 and bdtrc(hits - 1, tries, holds_one[:-1].mean()) < 0.02
        fits = self.sum_in_groups(holds_one)[self.counts > 0].all() and ends @ holds_one[:-1] >= 0.9 * ends.sum()
        return numbers if beyond_chance and fits else None

    def _is_smoother_by_number(self, held: Array) -> bool:
        """Whether the counts are far smoother for each whole number in a bin than for each unit of its width."""
        counts = self.spread_evenly().sum(axis=0) + 1
        weights = np.minimum(np.minimum(counts[:-2], counts[2:]), counts[1:-1]) / 6  # a second difference's precision
        by_width, by_number = (weights @ np.diff(np.log(counts / size), 2) ** 2 for size in (np.diff(self.edges), held))
        return bool(by_width > 2 * by_number + 20)

    def lattice(self) -> tuple[Array, Array, bool]:
        """The points that patients are spread over, the width around each, and whether they are the whole numbers."""
        numbers = self.whole_numbers()
        if numbers is not None:
            return numbers, np.ones(len(numbers)), True
        cuts = np.append(np.linspace(self.edges[:-1], self.edges[1:], CELLS_A_BIN, endpoint=False).T, self.edges[-1])
        return (cuts[:-1] + cuts[1:]) / 2, np.diff(cuts), False

    def bin_of(self, values: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], values, side="right")


def quantiles(tally: Tally, probabilities: Sequence[float] = QUARTILES) -> Quantiles:
    bins, wanted = Bins.of(tally), np.asarray(probabilities, float)
    if not len(bins.counts):
        unknown = np.full((1, len(wanted)), np.nan)
        return Quantiles(unknown, unknown, unknown, whole=False)
    sizes = bins.counts.sum(axis=1)
    low, high = _intervals(bins, wanted)
    points, widths, whole = bins.lattice()
    mass = _with_total(_maximum_entropy(tally, bins, points, widths))
    cumulative = mass.cumsum(axis=1)
    target = cumulative[:, -1:] * wanted
    cell = _first_reaching(cumulative, target * (1 - 1e-9))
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

    for figures in (estimate, low, high):
        figures[_with_total(sizes) == 0] = np.nan
    return Quantiles(estimate, low, high, whole)


def overall_histogram(tally: Tally, edges: Array) -> Array:
    """An estimate of all sites' patients between each two of `edges`, which need not be those of the grid."""
    bins = Bins.of(tally)
    points, widths, whole = bins.lattice()
    patients = _maximum_entropy(tally, bins, points, widths).sum(axis=0)
    if whole:
        return np.histogram(points, edges, weights=patients)[0]
    return rebinned(patients, np.append(points - widths / 2, bins.edges[-1]), edges)


def rebinned(counts: Array, edges: Array, new_edges: Array) -> Array:
    """Each count is taken to be spread evenly over its bin."""
    return np.diff(np.interp(new_edges, edges, np.append(0, counts.cumsum())))


def _with_total(rows: Array) -> Array:
    return np.concatenate([rows, rows.sum(axis=0, keepdims=True)])


def _first_reaching(cumulative: Array, target: Array) -> Array:
    """For each row and target, the first column that reaches it."""
    return (cumulative[:, None, :] >= target[:, :, None]).argmax(axis=2)


def _intervals(bins: Bins, wanted: Array) -> tuple[Array, Array]:
    """The quantiles if everyone stood at the bottom of their group, and if everyone stood at its top."""
    is_last = np.diff(bins.group, axis=1, append=-1) != 0
    at_bottom = _with_total(bins.counts).cumsum(axis=1)
    at_top = _with_total(np.take_along_axis(bins.counts, bins.group, axis=1) * is_last).cumsum(axis=1)
    rank = 1 + (at_bottom[:, -1:] - 1) * wanted
    slack = np.sqrt(_with_total(bins.variances).sum(axis=1, keepdims=True))  # twice the SD of the middle rank
    lowest, highest = np.maximum(np.floor(rank - slack), 1), np.minimum(np.ceil(rank + slack), at_top[:, -1:])
    return bins.edges[_first_reaching(at_bottom, lowest)], bins.edges[_first_reaching(at_top, highest) + 1]


def _maximum_entropy(tally: Tally, bins: Bins, points: Array, widths: Array) -> Array:
    """Sites × points: patients, in proportion to exp(a·z + b·z²) within each group. Newton's method finds a and b."""
    group = bins.group[:, bins.bin_of(points)]
    counts = np.take_along_axis(bins.counts, group, axis=1)
    share = counts / np.maximum(bins.counts.sum(axis=1, keepdims=True), 1)
    # The points of one group at one site form a run, and `over_group` gives each point its run's sum.
    opens = (np.diff(group, axis=1, prepend=-1) != 0).ravel()
    starts, run = np.flatnonzero(opens), (opens.cumsum() - 1).reshape(group.shape)

    def over_group(values: Array, how: np.ufunc = np.add) -> Array:
        return how.reduceat(values.ravel(), starts)[run]

    # A site that withheld its moments keeps the normal curve of the others, or is spread evenly if all did.
    known = tally.n > 0
    own = (tally.n, tally.mean, tally.steadied.sd)
    n, mean, sd = (np.where(known, *pair) for pair in zip(own, tally.pooled(), strict=True))
    sd = np.maximum(sd * np.sqrt(1 - 1 / np.maximum(n, 2)), widths.min() / 4)
    z = (points - mean[:, None]) / sd[:, None]
    terms = np.stack([z, z**2 - 1]) * known.any()
    ridge = RIDGE + NOISE_RIDGE * np.column_stack([tally.mean_noise / sd**2, tally.variance_noise / sd**4])

    def weigh(shape: Array) -> tuple[Array, Array]:
        """Each point's share of its group, and the loss to minimise: the entropy's dual, with the ridge."""
        exponent = np.einsum("tsp,st->sp", terms, shape)
        top = over_group(exponent, np.maximum)
        weight = widths * np.exp(exponent - top)
        total = over_group(weight)
        within = weight / total
        dual = (share * within * (top + np.log(total))).sum(axis=1)
        return within, dual + (ridge / 2 * (shape - NORMAL) ** 2).sum(axis=1)

    # `shape` holds each site's a and b. A step that makes a site's loss worse is tried again, shorter.
    shape, step_size = np.tile(NORMAL, (len(group), 1)), known.astype(float)
    within, loss = weigh(shape)
    for _ in range(MAX_STEPS):
        centred = terms - np.stack([over_group(within * term) for term in terms])
        gradient = np.einsum("sp,tsp->st", share * within, terms) + ridge * (shape - NORMAL)
        hessian = np.einsum("tsp,usp->stu", share * within * centred, centred) + ridge[:, None] * np.eye(2)
        step = step_size[:, None] * np.linalg.solve(hessian, gradient[..., None])[..., 0]
        if (step * gradient).sum(axis=1).max(initial=0) < 1e-7:
            break
        tried, tried_loss = weigh(shape - step)
        better = tried_loss <= loss
        shape[better], within[better], loss[better] = (shape - step)[better], tried[better], tried_loss[better]
        step_size = np.where(better, np.minimum(1, 2 * step_size), step_size / 4)
    return counts * within
