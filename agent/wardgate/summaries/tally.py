"""What was released about each variable, as arrays with a row for each site, or one row for the network's total."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from wardgate.summaries.count import Count
from wardgate_gate.arrays import Array, Floats, Integers
from wardgate_gate.cohort.frozen import Unit
from wardgate_gate.record import Record
from wardgate_gate.variables import Number, Variable

# A figure is mostly noise where its noise's SD passes this share of the spread: the SD for a mean, and the variance for
# a variance. An SD that shows is then within a quarter of the truth two times in three.
MAX_NOISE = 0.5
_NOT_GIVEN = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Spread:
    """The moments of a number in several sets of patients, with one element of each array for each set."""

    n: Array
    mean: Array
    variance: Array
    mean_noise: Array  # the variance of the noise in the mean
    variance_noise: Array  # and in the variance

    @property
    def sd(self) -> Array:
        return np.sqrt(self.variance)

    @property
    def has_sd(self) -> Array:
        """Whether there is one that is not mostly noise."""
        return (self.n > 0) & (np.sqrt(self.variance_noise) <= MAX_NOISE * self.variance)

    @property
    def squared_error(self) -> Array:
        """Of the mean, from sampling and noise."""
        return self.variance / np.maximum(self.n, 1) + self.mean_noise

    def take(self, rows: Array | int) -> "Spread":
        return Spread(
            self.n[rows], self.mean[rows], self.variance[rows], self.mean_noise[rows], self.variance_noise[rows]
        )

    def without(self, part: "Spread") -> "Spread":
        """The moments of everyone but `part`.

        The two share the part's noise. So the rest's is stated such that the sum of both is that of their difference.
        """
        n = np.maximum(self.n - part.n, 0)
        growth = self.n / np.maximum(n, 1)
        mean = part.mean + (self.mean - part.mean) * growth
        between = part.n * growth * (self.mean - part.mean) ** 2
        squares = (self.n - 1) * self.variance - np.maximum(part.n - 1, 0) * part.variance - between
        variance = np.maximum(squares, 0) / np.maximum(n - 1, 1)
        mean_noise = self.mean_noise * growth**2 + part.mean_noise * np.maximum(growth**2 - 1, 0)
        return Spread(
            n, mean, variance, mean_noise, self.variance_noise * growth**2 + part.variance_noise * (growth - 1) ** 2
        )

    def steadied(self) -> "Spread":
        """For tests: each variance is shrunk toward the precision-weighted mean of all, as far as it is noise."""
        noise = self.variance_noise
        if not noise.any():
            return self
        weights = np.divide(self.n > 0, noise + 2 * np.mean(self.variance) ** 2 / np.maximum(self.n, 1) + 1e-300)
        usual = np.average(self.variance, weights=weights)
        prior_variance = (MAX_NOISE * np.maximum(usual, self.variance - 3 * np.sqrt(noise))) ** 2
        shrinkage = np.divide(noise, noise + prior_variance, out=np.zeros(noise.shape), where=noise > 0)
        return replace(self, variance=(1 - shrinkage) * self.variance + shrinkage * usual)

    def pooled(self, picked: Array | None = None) -> "Spread":
        """All the sets as one. Each row of `picked` flags its own choice of sets."""
        sizes = self.n if picked is None else picked * self.n
        n = sizes.sum(axis=-1)
        shares = sizes / np.maximum(n, 1)[..., None]
        mean = shares @ self.mean
        between = (sizes * ((self.mean - mean[..., None]) ** 2 - (1 - shares) * self.mean_noise)).sum(axis=-1)
        variance = np.maximum(np.maximum(sizes - 1, 0) @ self.variance + between, 0) / np.maximum(n - 1, 1)
        # A constant must stay one, whatever the rounding of the weighted sum.
        constant = variance <= (1e-12 * mean) ** 2
        if self.n.any() and not self.mean_noise.any():
            mean = np.where(constant, self.mean[sizes.argmax(axis=-1)], mean)
        return Spread(n, mean, variance * ~constant, shares**2 @ self.mean_noise, shares**2 @ self.variance_noise)


class Tally(Record):
    """What was released about one variable.

    A row is a site, or the network's total. A code is a level, or a bin of the grid, with missing last. A site may join
    thin codes into a group, and release one count for it.
    """

    variable: Variable
    group: Integers  # rows × codes: the first code of the group that this code was joined to
    counts: Integers  # rows × codes: each group's count, at its first code; 0 where it is small
    n: Integers  # behind each mean; 0 where there is none
    mean: Floats
    sd: Floats  # see `has_sd` before you show it
    k: int = 0
    max_rows: int = 1  # in a noisy figure of visits, a patient counts for at most so many
    small: Integers = _NOT_GIVEN  # like `counts`: 1 for a group to print as "<k", which may be empty
    variances: Floats = _NOT_GIVEN  # like `counts`: of the noise, and 0 where exact
    size: Integers = _NOT_GIVEN  # each row's patients or visits; 0 where they are too few to show
    size_noise: Floats = _NOT_GIVEN  # the variance of the noise in `size`, and so on
    mean_noise: Floats = _NOT_GIVEN
    variance_noise: Floats = _NOT_GIVEN

    @model_validator(mode="after")
    def _without_noise(self) -> Self:
        """What is not given is exact and whole, as in rows that one person holds."""
        if not self.n.size:  # JSON does not keep the width of an array with no rows
            self.__dict__.update(dict.fromkeys(("group", "counts"), np.zeros((0, self.variable.missing_code + 1), int)))
        zeros = np.zeros_like(self.counts)
        defaults = {"small": zeros, "variances": zeros, "size": np.maximum(self.total, self.n)}
        defaults |= dict.fromkeys(("size_noise", "mean_noise", "variance_noise"), 0.0 * self.n)
        self.__dict__.update({name: value for name, value in defaults.items() if not getattr(self, name).size})
        return self

    @classmethod
    def stacked(cls, tallies: Sequence[Self]) -> Self:
        """The rows of several tallies of one variable, one under another."""
        arrays = [name for name, value in tallies[0] if isinstance(value, np.ndarray)]
        joined = {name: np.concatenate([getattr(tally, name) for tally in tallies]) for name in arrays}
        return tallies[0].replace(**joined)

    @property
    def total(self) -> Array:
        """Of the counts that show."""
        return self.counts.sum(axis=1)

    @property
    def at_most(self) -> Array:
        """Rows × codes: the count of each code's group."""
        return np.take_along_axis(self.counts, self.group, axis=1)

    @property
    def recorded(self) -> Array:
        """Whether each row shows any value that is not missing."""
        return self.counts[:, :-1].any(axis=1) | (self.n > 0)

    def groups(self, row: int) -> list[tuple[int, ...]]:
        members: dict[int, list[int]] = {}
        for code, first in enumerate(self.group[row].tolist()):
            members.setdefault(first, []).append(code)
        return [tuple(codes) for codes in members.values()]

    def bounds(self, codes: Sequence[int]) -> tuple[Array, Array]:
        """The fewest and the most that each row has in these codes, but for noise. Equal where the count shows."""
        rows = np.arange(len(self.group))[:, None]
        inside, outside = np.zeros((2, *self.group.shape), bool)
        inside[rows, self.group[:, list(codes)]] = True
        outside[rows, np.delete(self.group, list(codes), axis=1)] = True
        most = self.counts + self.small * (self.k - 1)
        return (self.counts * (inside & ~outside)).sum(axis=1), (most * inside).sum(axis=1)

    def size_counts(self) -> list[Count]:
        """The patients or visits of each row, and last of all together."""
        return self._with_sum(self.size, np.where(self.size > 0, self.size, self.k - 1), self.size_noise)

    def code_counts(self, code: int) -> list[Count]:
        """The count of one code in each row, and last in all together."""
        return self._with_sum(*self.bounds([code]), self.variances[:, code])

    def _with_sum(self, at_least: Array, at_most: Array, variances: Array) -> list[Count]:
        columns = ([*array.tolist(), array.sum().item()] for array in (at_least, at_most, variances))
        return [Count(low, high, variance, self.max_rows > 1) for low, high, variance in zip(*columns, strict=True)]

    @property
    def spread(self) -> Spread:
        return Spread(self.n, self.mean, self.sd**2, self.mean_noise, self.variance_noise)

    @cached_property
    def steadied(self) -> Spread:
        return self.spread.steadied()

    @property
    def has_sd(self) -> Array:
        """Judged by the usual variance too, or a small site would show its SD just when the noise raised it."""
        return self.spread.has_sd & self.steadied.has_sd

    @cached_property
    def scale(self) -> float:
        """A number's SD over all rows. If that is mostly noise, the study's scale, or less for a mean near an end."""
        pooled = self.spread.pooled()
        if pooled.has_sd or not isinstance(self.variable, Number):
            return float(pooled.sd)
        return min(self.variable.spread, float(np.abs(np.subtract(self.variable.range, pooled.mean)).min()))

    def is_clear(self, noise: Array, gap: Array) -> Array:
        """Whether a mean with this variance of noise is worth having, as one that lies a large gap away always is."""
        return np.sqrt(noise) <= MAX_NOISE * np.maximum(self.scale, np.abs(gap) / 2)

    def pooled(self) -> tuple[Array, Array, Array]:
        """The n, mean and SD of all who are behind a released mean."""
        pooled = self.spread.pooled()
        return pooled.n, pooled.mean, pooled.sd


class Summary(Record):
    """The tallies of some variables: by site, and in the network's totals."""

    unit: Unit
    sites: tuple[str, ...]  # those that released anything by site
    tallies: dict[str, Tally]
    network: dict[str, Tally] = {}  # the totals, where there are any: one row each
    covered: tuple[str, ...] = ()  # the sites whose patients are in them

    @property
    def names(self) -> list[str]:
        return list(self.tallies or self.network)

    def whole(self, name: str) -> Tally:
        """The tally whose rows add up to everyone that is known of."""
        return self.network[name] if name in self.network else self.tallies[name]

    @property
    def overall_size(self) -> Count:
        return self.whole(self.names[0]).size_counts()[-1]

    @property
    def sizes(self) -> Array:
        """Each site's patients or visits, with noise."""
        return np.max([tally.size for tally in self.tallies.values()] or [_NOT_GIVEN], axis=0)

    def largest(self, most: int) -> list[int]:
        """The positions of the largest sites, in order of name."""
        return sorted(np.argsort(-self.sizes, kind="stable")[:most].tolist())

    def only(self, names: Sequence[str]) -> Self:
        network = {name: self.network[name] for name in names if name in self.network}
        return self.replace(tallies={name: self.tallies[name] for name in names}, network=network)
