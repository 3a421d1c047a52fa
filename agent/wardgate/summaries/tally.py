"""What the sites released about each variable, as arrays with a row for each site."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from wardgate_gate.arrays import Array, Floats, Integers
from wardgate_gate.cohort.frozen import Unit
from wardgate_gate.record import Record
from wardgate_gate.variables import Variable


class Tally(Record):
    """One variable. A code is a level, or a bin of the grid, with missing last."""

    variable: Variable
    group: Integers  # sites × codes: the first code of the group that the site put this code in
    counts: Integers  # sites × codes: each group's count, at its first code; all 0 where a site sent none
    n: Integers  # behind each site's mean; 0 where it sent none
    mean: Floats
    sd: Floats

    @property
    def total(self) -> Array:
        return self.counts.sum(axis=1)

    @property
    def at_most(self) -> Array:
        """Sites × codes: the count of each code's group."""
        return np.take_along_axis(self.counts, self.group, axis=1)

    @property
    def recorded(self) -> Array:
        """Whether each site may have any value that is not missing."""
        return self.at_most[:, :-1].any(axis=1) | (self.n > 0)

    def groups(self, site: int) -> list[tuple[int, ...]]:
        members: dict[int, list[int]] = {}
        for code, first in enumerate(self.group[site].tolist()):
            members.setdefault(first, []).append(code)
        return [tuple(codes) for codes in members.values()]

    def bounds(self, codes: Sequence[int]) -> tuple[Array, Array]:
        """The fewest and the most that each site can have in these codes. They are equal unless a merge cuts across."""
        sites = np.arange(len(self.group))[:, None]
        inside, outside = np.zeros((2, *self.group.shape), bool)
        inside[sites, self.group[:, list(codes)]] = True
        outside[sites, np.delete(self.group, list(codes), axis=1)] = True
        return (self.counts * (inside & ~outside)).sum(axis=1), (self.counts * inside).sum(axis=1)

    def pooled(self, weights: Array | None = None) -> tuple[Array, Array, Array]:
        """The n, mean and SD of all who are behind a released mean. Each row of `weights` picks its own sites."""
        picked = np.ones(len(self.n), bool) if weights is None else weights
        sizes = picked * self.n
        n = sizes.sum(axis=-1)
        mean = sizes @ self.mean / np.maximum(n, 1)
        squares = np.maximum(sizes - 1, 0) @ self.sd**2 + (sizes * (self.mean - mean[..., None]) ** 2).sum(axis=-1)
        sd = np.sqrt(squares / np.maximum(n - 1, 1))
        # A constant must stay one, whatever the rounding of the weighted sum.
        constant = sd <= 1e-12 * np.abs(mean)
        return n, np.where(constant, self.mean[sizes.argmax(axis=-1)], mean), np.where(constant, 0.0, sd)

    def rest(self) -> tuple[Array, Array, Array]:
        """For each site, the n, mean and SD of all the others."""
        return self.pooled(~np.eye(len(self.n), dtype=bool))


class Summary(Record):
    unit: Unit
    sites: tuple[str, ...]  # those that released anything
    tallies: dict[str, Tally]

    @property
    def rounded(self) -> bool:
        """The gate rounds counts of visits."""
        return self.unit == "rows"

    @property
    def sizes(self) -> Array:
        """Each site's patients or visits. Rounded counts add up best where there are fewest of them."""
        totals = np.array([tally.total for tally in self.tallies.values()])
        cells = np.array([np.count_nonzero(tally.counts, axis=1) for tally in self.tallies.values()])
        best = np.where(cells > 0, cells, cells.max(initial=0) + 1).argmin(axis=0)
        behind_means = np.max([tally.n for tally in self.tallies.values()], axis=0)
        return np.where(totals.any(axis=0), totals[best, np.arange(len(self.sites))], behind_means)

    def largest(self, most: int) -> list[int]:
        """The positions of the largest sites, in order of name."""
        return sorted(np.argsort(-self.sizes, kind="stable")[:most].tolist())

    def only(self, names: Sequence[str]) -> Self:
        return self.replace(tallies={name: self.tallies[name] for name in names})
