"""What a study says about who is in its cohort, and in which part."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.record import Record
from wardgate_gate.variables import Category, Number

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")
_BOUNDS: dict[str, np.ufunc] = {
    "at_least": np.greater_equal,
    "above": np.greater,
    "at_most": np.less_equal,
    "below": np.less,
}
# For a date: the comparison, with the start of the day or of the next one, and its wording.
_DAY_BOUNDS: dict[str, tuple[np.ufunc, int, str]] = {
    "at_least": (np.greater_equal, 0, "on or after"),
    "above": (np.greater_equal, 1, "after"),
    "at_most": (np.less, 1, "on or before"),
    "below": (np.less, 0, "before"),
}


def in_years(moments: Array) -> Array:
    """Dates as the cohort holds them: the year, plus the part of it that has passed. NaT becomes NaN."""
    year = moments.astype("M8[Y]")
    start, end = year.astype("M8[s]"), (year + 1).astype("M8[s]")
    return 1970 + year.astype(np.int64) + (moments - start) / (end - start)


def start_of(day: date, days_later: int = 0) -> float:
    return float(in_years(np.array([day], "M8[D]") + days_later)[0])


class Criterion(Record):
    """A condition on one variable. A missing value never meets it. A date stands for that whole day."""

    variable: str
    at_least: float | date | None = None
    above: float | date | None = None
    at_most: float | date | None = None
    below: float | date | None = None
    one_of: Annotated[tuple[str, ...], Field(min_length=1)] | None = None

    def bounds(self) -> dict[str, float | date]:
        return {name: getattr(self, name) for name in _BOUNDS if getattr(self, name) is not None}

    def _comparisons(self) -> list[tuple[np.ufunc, float]]:
        return [
            (_DAY_BOUNDS[name][0], start_of(bound, _DAY_BOUNDS[name][1]))
            if isinstance(bound, date)
            else (_BOUNDS[name], bound)
            for name, bound in self.bounds().items()
        ]

    def _within(self, values: Array) -> Array:
        return np.all([compare(values, bound) for compare, bound in self._comparisons()], axis=0)

    def can_be_met(self, number: Number) -> bool:
        ends = np.unique(np.clip([*number.range, *(bound for _, bound in self._comparisons())], *number.range))
        return bool(self._within(np.concatenate([ends, (ends[1:] + ends[:-1]) / 2])).any())

    def met_by(self, rows: Rows) -> Array:
        variable, values = rows.variables[self.variable], rows.values[self.variable]
        met = ~rows.lacks(self.variable) & self._within(values)
        if self.one_of is not None and isinstance(variable, Category):
            met &= np.isin(values, [variable.levels.index(level) for level in self.one_of])
        return met

    def describe(self, variables: Mapping[str, Number | Category]) -> str:
        unit = getattr(variables[self.variable], "unit", "")
        bounds = self.bounds()
        if any(isinstance(bound, date) for bound in bounds.values()):
            terms, unit = [f"{_DAY_BOUNDS[name][2]} {bound}" for name, bound in bounds.items()], ""
        else:
            terms = [f"{name.replace('_', ' ')} {bound:.10g}" for name, bound in bounds.items()]
        if self.one_of is not None:
            terms.append(" or ".join(self.one_of))
        name = variables[self.variable].label or self.variable
        return f"{name} is {' and '.join(terms) or 'recorded'} {unit if terms else ''}".strip()


def _in_tenths(share: float) -> float:
    if abs(share * 10 - round(share * 10)) > 1e-9:
        raise ValueError("must be a multiple of 0.1, so that two studies' parts cannot differ by a few patients")
    return share


Share = Annotated[float, Field(ge=0, le=0.9), AfterValidator(_in_tenths)]


class Split(Record):
    """Each held-out part is a share of the patients, or those whose first row meets a criterion."""

    validation: Share | Criterion = 0.0
    test: Share | Criterion = 0.0

    @model_validator(mode="after")
    def _leaves_training(self) -> Self:
        if sum(round(share * 10) for share in (self.validation, self.test) if isinstance(share, float)) >= 10:
            raise ValueError("validation and test must leave some patients for training")
        return self

    def has(self, part: Part) -> bool:
        return part == "train" or getattr(self, part) != 0

    def assign(self, key: Array, meets: Mapping[Part, Array]) -> Array:
        """Each patient's position in PARTS. Shares are whole tenths of the key, taken from the top down."""
        tenth = ((key >> np.uint64(32)) * np.uint64(10)) >> np.uint64(32)
        parts = np.zeros(len(key), np.uint8)
        lowest = 10
        for part in reversed(PARTS[1:]):
            share = getattr(self, part)
            if isinstance(share, Criterion):
                chosen = meets[part]
            else:
                lowest -= round(share * 10)
                chosen = (tenth >= lowest) & (share > 0)
            parts[chosen & (parts == 0)] = PARTS.index(part)
        return parts


class Needs(Record):
    """What an analysis asks of the cohort."""

    outcomes: tuple[str, ...] = ()
    inferential: tuple[str, ...] = ()  # a study's models share one set of patients: those who lack none of these
    order_by: str | None = None  # puts each patient's rows in order


class Criteria(Record):
    eligibility: tuple[Criterion, ...] = ()
    split: Split = Split()
    evaluate_only: bool = False
    order_by: str | None = None
    keep: Literal["all", "first", "last"] = "all"  # which of a patient's eligible rows
    needs: tuple[Needs, ...] = ()
