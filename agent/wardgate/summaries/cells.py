"""One variable's figures for each site and for everyone, as numbers and as the cells of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wardgate.summaries.count import ABOUT, Count
from wardgate.summaries.formatting import NONE, decimals_for, fixed, plain
from wardgate.summaries.quantiles import quantiles
from wardgate.summaries.tally import Tally
from wardgate_gate.variables import Category, Number

MEAN, MEDIAN, MISSING = "Mean (SD)", "Median [Q1, Q3]*", "Missing"
QUARTILE_NAMES = ("q1", "median", "q3")


@dataclass(frozen=True)
class Column:
    """One variable in one set of patients. None is a figure that was not released, or is mostly noise."""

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

    def cells(self, decimals: tuple[int, int], about: str = ABOUT) -> list[tuple[str, str]]:
        """Each row's label and text, with missing last. `about` goes before a figure that has noise."""
        size = self.size.at_least
        missing = (MISSING, self.missing.text(size, about=about))
        if isinstance(self.variable, Category):
            levels = zip(self.variable.levels, self.levels, strict=True)
            return [*((level, count.text(size, about=about)) for level, count in levels), missing]

        def text(value: float | None, places: int) -> str:
            return NONE if value is None or np.isnan(value) else fixed(value, places)

        mean_places, median_places = decimals
        mark = about if self.mean_noise else ""
        mean = NONE if self.mean is None else f"{mark}{text(self.mean, mean_places)} ({text(self.sd, mean_places)})"
        first, median, third = (text(estimate, median_places) for estimate, _, _ in self.quartiles)
        return [(MEAN, mean), (MEDIAN, NONE if median == NONE else f"{median} [{first}, {third}]"), missing]

    @property
    def entry(self) -> dict[str, Any]:
        """For results.json."""
        entry: dict[str, Any] = {"counted": self.size.at_least or None, "missing": self.missing.entry}
        if isinstance(self.variable, Category):
            levels = zip(self.variable.levels, self.levels, strict=True)
            return {"levels": {level: count.entry for level, count in levels}, **entry}
        entry |= {"n": self.n, "mean": self.mean, "sd": self.sd, "mean_noise_sd": plain(self.mean_noise)}
        for name, figures in zip(QUARTILE_NAMES, self.quartiles, strict=True):
            entry[name] = dict(zip(("estimate", "at_least", "at_most"), map(plain, figures), strict=True))
        return entry


def columns_of(tally: Tally) -> list[Column]:
    """One for each of the tally's rows, and a last for all together."""
    variable, sizes = tally.variable, tally.size_counts()
    missing = tally.code_counts(variable.missing_code)
    if isinstance(variable, Number):
        return _number_columns(tally, variable, sizes, missing)
    levels = zip(*map(tally.code_counts, range(variable.missing_code)), strict=True)
    return [Column(variable, *counts) for counts in zip(sizes, levels, missing, strict=True)]


def _number_columns(tally: Tally, variable: Number, sizes: list[Count], missing: list[Count]) -> list[Column]:
    pooled, quartiles = tally.spread.pooled(), quantiles(tally)
    n, mean, sd = np.append(tally.n, pooled.n), np.append(tally.mean, pooled.mean), np.append(tally.sd, pooled.sd)
    noise = np.append(tally.mean_noise, pooled.mean_noise)
    has_mean = (n > 0) & tally.is_clear(noise, mean - pooled.mean)
    has_sd = has_mean & np.append(tally.has_sd, pooled.has_sd)
    # A mean shows two figures of the SD, and at least one decimal unless that is large. A median shows one of its bin.
    mean_places = max(decimals_for(tally.scale), 1 if tally.scale < 100 else 0)
    resolution = min(float(np.diff(variable.edges).min()), tally.scale or np.inf)
    median_places = 0 if quartiles.whole else decimals_for(resolution, 1)
    return [
        Column(
            variable,
            size=sizes[row],
            levels=(),
            missing=missing[row],
            n=int(n[row]) or None,
            mean=plain(mean[row]) if has_mean[row] else None,
            sd=plain(sd[row]) if has_sd[row] else None,
            mean_noise=float(np.sqrt(noise[row])),
            quartiles=tuple(zip(quartiles.estimate[row], quartiles.low[row], quartiles.high[row], strict=True)),
            decimals=(mean_places, median_places),
        )
        for row in range(len(n))
    ]
