"""A study's variables. Every label that leaves a site comes from here, never from the data."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array
from wardgate_gate.record import Record, added

GRID_STEPS = 32
MAX_CODES = 250
MAX_STEPS = 200  # no two of a study's cuts on a number are closer than its range ÷ this
MISSING = "missing"
_BLOCK = 1 << 13
Label = Annotated[str, Field(max_length=200)]  # what tables and figures call a variable, in place of its name


@lru_cache(maxsize=4096)
def _edges(bounds: tuple[float, float], grid: int | tuple[float, ...]) -> tuple[float, ...]:
    cuts = grid if isinstance(grid, tuple) else np.linspace(*bounds, grid + 1)[1:-1]
    return tuple(sorted({*bounds, *(float(f"{cut:.12g}") for cut in cuts)}))


class Number(Record):
    """Values are floats, with NaN for missing. Its codes are the bins of its grid, then missing."""

    type: Literal["number"] = "number"
    range: tuple[float, float]
    unit: str = ""
    center: float | None = None
    scale: Annotated[float, Field(gt=0)] | None = None
    grid: Annotated[int, Field(ge=1, le=MAX_CODES)] | tuple[float, ...] = GRID_STEPS
    label: Label = added("")

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.range
        if not low < high:
            raise ValueError("range must be [lowest, highest], with the lowest first")
        if isinstance(self.grid, tuple):
            rising = all(left < right for left, right in pairwise(self.grid))
            if not (rising and 0 < len(self.grid) < MAX_CODES and low <= self.grid[0] and self.grid[-1] <= high):
                raise ValueError(f"grid must be a number of steps, or under {MAX_CODES} rising cuts within the range")
        return self

    @property
    def origin(self) -> float:
        """The centre that models use."""
        return sum(self.range) / 2 if self.center is None else self.center

    @property
    def spread(self) -> float:
        """The scale that models use."""
        return (self.range[1] - self.range[0]) / 4 if self.scale is None else self.scale

    @property
    def round_step(self) -> float:
        """Cuts, criteria and knots are multiples of this: the largest 1 or 5 × 10ⁿ within 1/200 of the range.

        Whole numbers are round on any range of under 2,000, so that a usual clinical threshold can be used.
        """
        width = self.range[1] - self.range[0]
        decade = 10.0 ** math.floor(math.log10(width / MAX_STEPS) + 1e-9)
        step = 5 * decade if 5 * decade <= width / MAX_STEPS * (1 + 1e-9) else decade
        return min(step, 1.0) if width < 2000 else step

    def nearest_round(self, value: float) -> float:
        return float(f"{round(value / self.round_step) * self.round_step:.12g}")

    def is_round(self, value: float) -> bool:
        return value in self.range or value == self.nearest_round(value)

    @property
    def edges(self) -> tuple[float, ...]:
        """A bin includes its lower edge, and the last one its upper edge too."""
        return _edges(self.range, self.grid)

    @property
    def missing_code(self) -> int:
        return len(self.edges) - 1

    def encode(self, values: Array) -> Array:
        codes, cuts = np.empty(len(values), np.uint8), np.array(self.edges[1:-1])[:, None]
        # Counting the cuts passed, in blocks that fit the cache, is several times faster than a search.
        for start in range(0, len(values), _BLOCK):
            passed = values[start : start + _BLOCK] >= cuts
            passed.view(np.uint8).sum(axis=0, dtype=np.uint8, out=codes[start : start + _BLOCK])
        codes[np.isnan(values)] = self.missing_code
        return codes

    def spell(self, codes: tuple[int, ...]) -> str:
        bins = [code for code in codes if code != self.missing_code]
        parts = [f"{self.edges[min(bins)]:.12g} to {self.edges[max(bins) + 1]:.12g}"] if bins else []
        return " or ".join(parts + [MISSING] * (self.missing_code in codes))


class Category(Record):
    """Values are codes: the position among the levels, then missing. The first level is the reference."""

    type: Literal["category"] = "category"
    levels: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Field(min_length=2, max_length=MAX_CODES)]
    ordered: bool = False
    label: Label = added("")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({level.strip().casefold() for level in self.levels}) < len(self.levels):
            raise ValueError("levels must differ from one another by more than letter case or spaces")
        return self

    @property
    def missing_code(self) -> int:
        return len(self.levels)

    def encode(self, values: Array) -> Array:
        return values

    def spell(self, codes: tuple[int, ...]) -> str:
        return " or ".join((*self.levels, MISSING)[code] for code in codes)


Variable = Annotated[Number | Category, Field(discriminator="type")]
