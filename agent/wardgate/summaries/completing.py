"""Each site's whole table of a category, with estimates of what it joined or hid. For tests, never to show."""

from dataclasses import dataclass

import numpy as np

from wardgate.summaries.tally import Tally
from wardgate_gate.arrays import Array
from wardgate_gate.protection.minimum_cell import MAX_MARGIN

ITERATIONS = 20


@dataclass(frozen=True)
class Completed:
    """Each is sites × codes. A site that shows no recorded value has nobody."""

    counts: Array
    variances: Array  # of the noise
    shown: Array  # whether the count was released by itself, and is not zero

    def take(self, rows: Array | int) -> "Completed":
        return Completed(self.counts[rows], self.variances[rows], self.shown[rows])

    def without(self, part: "Completed", k: int) -> "Completed":
        """The counts of everyone but `part`, with the noise stated as in `Spread.without`."""
        counts = np.maximum(self.counts - part.counts, 0)
        ratio = counts.sum(axis=-1, keepdims=True) / np.maximum(part.counts.sum(axis=-1, keepdims=True), 1)
        return Completed(counts, self.variances + part.variances * (1 + 2 * ratio), self.shown & (counts >= k))

    def rest(self) -> "Completed":
        """For each site, all the others."""
        counts, variances, shown = (array.sum(axis=0) - array for array in (self.counts, self.variances, self.shown))
        return Completed(counts.round(6), variances, shown > 0)


def _hidden(tally: Tally) -> tuple[Array, Array]:
    """The mean and variance of each site's hidden patients, given that they are its size less the counts that show.

    The prior for a count c is 1 / (c + 1), up to k and half the secret margin for each hidden level.
    """
    groups, remainder = tally.small.sum(axis=1), tally.size - tally.total
    noise = (tally.variances * (tally.small == 0)).sum(axis=1)  # the counts share the size's own
    most = groups * (tally.k + MAX_MARGIN // 2)
    counts = np.arange(most.max(initial=0) + 1)
    log_weights = -0.5 * (counts - remainder[:, None]) ** 2 / (noise[:, None] + 1e-9) - np.log1p(counts)
    log_weights[counts > most[:, None]] = -np.inf
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    mean = weights @ counts
    # Doubled for the pull of the prior, and for moving against the counts that show. Tests then hold their level.
    return mean, 2 * np.maximum(weights @ counts**2 - mean**2, 1e-6) * (groups > 0)


def completed(tally: Tally) -> Completed:
    """A site's size less its counts is shared among its hidden levels, and any group's count among its levels.

    The shares are those of all the sites, which makes a site look like the others wherever nothing is known.
    """
    rows, codes = tally.group.shape
    is_hidden = np.take_along_axis(tally.small, tally.group, axis=1) > 0
    group = np.where(is_hidden, codes, tally.group)  # a site's hidden codes form one more group
    flat = group + (codes + 1) * np.arange(rows)[:, None]  # a number for each group at each site
    hidden, hidden_variance = _hidden(tally)
    group_counts, noise = (
        np.take_along_axis(np.column_stack(parts), group, axis=1) * tally.recorded[:, None]
        for parts in ((tally.counts, hidden), (tally.variances, hidden_variance))
    )
    shown = ~is_hidden & (np.bincount(flat.ravel(), minlength=1)[flat] == 1) & (group_counts > 0)
    # Most often nothing is missing, so a site's hidden patients are taken to have a level unless some site shows more.
    floor = np.append(np.ones(codes - 1), 1e-6)
    usual = floor
    is_counted = np.append(np.ones(codes - 1), shown[:, -1].any())
    for _ in range(ITERATIONS):  # expectation-maximisation: share out each group, then count the levels anew
        parts = usual / np.bincount(flat.ravel(), np.tile(usual, rows), 1)[flat]
        usual = (group_counts * parts).sum(axis=0) * is_counted + floor
    return Completed(group_counts * parts, noise * parts, shown)
