"""One variable's figures for each site and for everyone, as numbers and as the cells of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wardgate.summaries.formatting import NONE, count, decimals_for, fixed, plain
from wardgate.summaries.quantiles import quantiles
from wardgate.summaries.tally import Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Category, Number

ABOUT, AT_LEAST = "≈", "≥"
MEAN, MEDIAN, MISSING = "Mean (SD)", "Median [Q1, Q3]*", "Missing"
QUARTILE_NAMES = ("q1", "median", "q3")


@dataclass(frozen=True)
class Count:
    """The ends differ where some or all of it is hidden."""

    at_least: int
    at_most: int
    variance: float
    of_visits: bool  # what is hidden is then the visits of a few patients, which may be many

    @property
    def n(self) -> int | None:
        return self.at_least if self.at_least == self.at_most else None

    @property
    def entry(self) -> dict[str, Any]:
        exact = self.n is not None and not self.variance
        at_most = self.n if self.of_visits else self.at_most
        return {"n": self.n, "at_least": self.at_least, "at_most": at_most, "exact": exact}

    def text(self, of: int = 0, *, marked: bool = True) -> str:
        if self.n is None and not self.at_least:
            return f"<{self.at_most + 1:,}"
        mark = AT_LEAST if self.n is None else ABOUT if self.variance and marked else ""
        share = f" ({min(self.at_least / of, 1):.1%})" if of and self.at_least else ""
        return f"{mark}{count(self.at_least)}{share}"


@dataclass(frozen=True)
class Column:
    """None is a figure that was not released, or is mostly noise."""

    variable: Number | Category
    size: Count
    levels: tuple[Count, ...]
    missing: Count
    n: int | None = None
    mean: float | None = None
    sd: float | None = None
    mean_noise: float = 0.0  # an SD
    quartiles: tuple[tuple[float, float, float], ...] = ()  # each an estimate and its two ends, or NaN
    decimals: tuple[int, int] = (1, 1)  # of the mean, and of the median

    def cells(self, *, marked: bool = True, decimals: tuple[int, int] | None = None) -> list[tuple[str, str]]:
        """Each row's label and text, with missing last. `marked` puts ≈ before a figure that has noise."""
        size, (of_mean, of_median) = self.size.at_least, decimals or self.decimals
        missing = (MISSING, self.missing.text(size, marked=marked))
        if isinstance(self.variable, Category):
            levels = zip(self.variable.levels, self.levels, strict=True)
            return [*((level, its.text(size, marked=marked)) for level, its in levels), missing]

        def text(value: float | None, places: int) -> str:
            return NONE if value is None or np.isnan(value) else fixed(value, places)

        mark = ABOUT if marked and self.mean_noise else ""
        mean = NONE if self.mean is None else f"{mark}{text(self.mean, of_mean)} ({text(self.sd, of_mean)})"
        first, median, third = (text(estimate, of_median) for estimate, _, _ in self.quartiles)
        return [(MEAN, mean), (MEDIAN, NONE if median == NONE else f"{median} [{first}, {third}]"), missing]

    @property
    def entry(self) -> dict[str, Any]:
        """For results.json."""
        entry: dict[str, Any] = {"counted": self.size.at_least or None, "missing": self.missing.entry}
        if isinstance(self.variable, Category):
            levels = zip(self.variable.levels, self.levels, strict=True)
            return {"levels": {level: its.entry for level, its in levels}, **entry}
        entry |= {"n": self.n, "mean": self.mean, "sd": self.sd, "mean_noise_sd": plain(self.mean_noise)}
        for name, figures in zip(QUARTILE_NAMES, self.quartiles, strict=True):
            entry[name] = dict(zip(("estimate", "at_least", "at_most"), map(plain, figures), strict=True))
        return entry


def column(tally: Tally) -> Column:
    """All the rows together."""
    return columns(tally)[-1]


def columns(tally: Tally) -> list[Column]:
    """One for each row, and a last for all together."""
    variable = tally.variable
    sizes = _counts(tally, tally.size, np.where(tally.size > 0, tally.size, tally.k - 1), tally.of_size)
    codes = range(variable.missing_code + 1) if isinstance(variable, Category) else [variable.missing_code]
    counts = [_counts(tally, *tally.bounds([code]), tally.variances[:, code]) for code in codes]
    numbers = _numbers(tally, variable) if isinstance(variable, Number) else [{}] * len(sizes)
    return [
        Column(variable, size, tuple(levels), missing, **its)
        for size, (*levels, missing), its in zip(sizes, zip(*counts, strict=True), numbers, strict=True)
    ]


def _counts(tally: Tally, *arrays: Array) -> list[Count]:
    low, high, variance = ([*array.tolist(), array.sum().item()] for array in arrays)
    return [Count(*figures, tally.max_rows > 1) for figures in zip(low, high, variance, strict=True)]


def _numbers(tally: Tally, variable: Number) -> list[dict[str, Any]]:
    pooled, found = tally.spread.pooled(), quantiles(tally)
    n, mean, sd = map(np.append, (tally.n, tally.mean, tally.sd), (pooled.n, pooled.mean, pooled.sd))
    noise = np.sqrt(np.append(tally.of_mean, pooled.of_mean))
    has_sd, spread = np.append(tally.has_sd, pooled.has_sd), tally.scale
    has_mean = (n > 0) & tally.is_clear(noise**2, mean - pooled.mean)
    step = min(float(np.diff(variable.edges).min()), spread or np.inf)
    decimals = max(decimals_for(spread), int(spread < 100)), 0 if found.whole else decimals_for(step, 1)
    return [
        {
            "n": int(n[row]) or None,
            "mean": plain(mean[row]) if has_mean[row] else None,
            "sd": plain(sd[row]) if has_sd[row] and has_mean[row] else None,
            "mean_noise": float(noise[row]),
            "quartiles": tuple(zip(found.estimate[row], found.low[row], found.high[row], strict=True)),
            "decimals": decimals,
        }
        for row in range(len(n))
    ]
