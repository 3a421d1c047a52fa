"""A variable as the study file declares it: the gate's definition, and how it is read or derived."""

from collections.abc import Iterable
from datetime import date
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from wardgate.study.design import suggestion
from wardgate.study.spelling import plain, value_key
from wardgate_gate.cohort.criteria import start_of
from wardgate_gate.record import Record, added
from wardgate_gate.variables import GRID_STEPS, MAX_CODES, Category, Label, Number

TIME_UNITS = ("minutes", "hours", "days", "weeks", "months", "years")
MAX_SPELLINGS = 5000
LONGEST_NAME = 200


def _one_line(text: str) -> str:
    if not text.strip() or len(text) > LONGEST_NAME or any(ord(character) < 32 for character in text):
        raise ValueError(f"must be one line of 1 to {LONGEST_NAME} characters")
    return text


Name = Annotated[str, AfterValidator(_one_line)]


def first_repeat(names: Iterable[str]) -> str | None:
    """A name that is spelled like an earlier one, but for case and padding."""
    seen: set[str] = set()
    for name in names:
        if plain(name) in seen:
            return name
        seen.add(plain(name))
    return None


class _Read(Record):
    column: Name | None = None
    missing: Annotated[tuple[str | float, ...], Field(max_length=MAX_SPELLINGS)] = ()
    description: Annotated[str, Field(max_length=1000)] = ""
    fixed: bool = False  # the same in all of a patient's rows
    input_only: bool = False  # read to derive others, and kept out of the cohort

    @property
    def inputs(self) -> tuple[str, ...]:
        """The variables that this one is derived from."""
        return ()

    @model_validator(mode="after")
    def _read_or_derived(self) -> Self:
        if self.inputs and (self.column or self.missing):
            raise ValueError("a derived variable is not read from the file, so remove its column and missing")
        return self


class NumberSpec(_Read, Number):
    difference: tuple[str, str] | None = None  # the first less the second
    ratio: tuple[str, str] | None = None  # factor × the first ÷ the second to the power
    power: Annotated[float, Field(gt=0, le=4)] = 1
    factor: Annotated[float, Field(gt=0)] = 1

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.difference or self.ratio or ()

    @model_validator(mode="after")
    def _one_derivation(self) -> Self:
        if self.difference and self.ratio:
            raise ValueError("give either difference or ratio")
        if not self.ratio and (self.power, self.factor) != (1, 1):
            raise ValueError("power and factor belong to a ratio. Each site converts its own units")
        if max(map(abs, self.range)) > 1e15 or len(self.unit) > LONGEST_NAME:
            raise ValueError(f"range must lie within ±1e15, and unit be at most {LONGEST_NAME} characters")
        return self

    def for_gate(self) -> Number:
        return Number(**{field: getattr(self, field) for field in Number.model_fields})


class CategorySpec(_Read, Category):
    codes: Annotated[dict[str, str], Field(max_length=MAX_SPELLINGS)] = {}
    bands: str | None = None  # of this number
    cuts: tuple[float, ...] = ()  # each band but the first starts at its cut

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.bands,) if self.bands else ()

    @model_validator(mode="after")
    def _codes_are_clear(self) -> Self:
        twice = first_repeat(map(_one_line, self.levels))
        if twice:
            raise ValueError(f"levels has {twice!r} twice")
        for code, level in self.codes.items():
            if level not in self.levels:
                raise ValueError(f"codes maps {code} to {level!r}, which is no level. {suggestion(level, self.levels)}")
        twice = first_repeat(self.codes)
        if twice:
            raise ValueError(f"codes has {twice!r} twice")
        missing = set(map(value_key, self.missing))
        for spelling in self.spellings():
            if value_key(spelling) in missing:
                raise ValueError(f"{spelling!r} stands both for a level and for a missing value. Remove one")
        return self

    @model_validator(mode="after")
    def _cuts_fit(self) -> Self:
        if self.bands and self.codes:
            raise ValueError("bands are not read from the file, so remove codes")
        if self.cuts and not self.bands:
            raise ValueError('cuts need bands = "the number to cut"')
        if self.bands and (len(self.cuts) != len(self.levels) - 1 or any(a >= b for a, b in pairwise(self.cuts))):
            raise ValueError(f"{len(self.levels)} levels need {len(self.levels) - 1} rising cuts")
        return self

    def spellings(self) -> dict[str, str]:
        """What a file may hold, and its level. A level's own name counts, unless codes reuse the levels' names."""
        named = {value_key(level): level for level in self.levels}
        reused = any(named.get(value_key(code), level) != level for code, level in self.codes.items())
        return dict(self.codes) if reused else {level: level for level in self.levels} | self.codes

    def for_gate(self) -> Category:
        return Category(levels=self.levels, ordered=self.ordered or self.bands is not None, label=self.label)


class DateSpec(_Read):
    """In the cohort a date is a number: its year, with the part of that year that has passed."""

    type: Literal["date"] = "date"
    range: tuple[date, date]
    grid: Annotated[int, Field(ge=1, le=MAX_CODES)] = GRID_STEPS
    label: Label = added("")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.range[0] < self.range[1]:
            raise ValueError("range must be [earliest, latest], with the earliest first")
        return self

    def for_gate(self) -> Number:
        return Number(
            range=(start_of(self.range[0]), start_of(self.range[1], 1)), unit="year", grid=self.grid, label=self.label
        )


Spec = NumberSpec | CategorySpec | DateSpec
VariableSpec = Annotated[Spec, Field(discriminator="type")]


def check_inputs(variables: dict[str, Spec]) -> None:
    """Each derived variable uses suitable ones declared above it, so that there can be no cycle."""
    above: dict[str, Spec] = {}
    for name, spec in variables.items():
        key = f"variables.{name}"
        for used in spec.inputs:
            if used not in variables:
                raise ValueError(f"{key}: the study has no variable {used!r}. {suggestion(used, variables)}")
            if used not in above:
                raise ValueError(f"{key}: {used!r} must be declared above the variable that is derived from it")
        kinds = {above[used].type for used in spec.inputs}
        if isinstance(spec, NumberSpec) and spec.difference and kinds == {"date"}:
            if spec.unit not in TIME_UNITS:
                raise ValueError(f"{key}.unit: dates differ by a unit of time. {suggestion(spec.unit, TIME_UNITS)}")
        elif kinds - {"number"}:
            raise ValueError(f"{key}: bands and ratios need numbers, and a difference two numbers or two dates")
        number = above[spec.inputs[0]] if spec.inputs else None
        if isinstance(spec, CategorySpec) and isinstance(number, NumberSpec):
            low, high = number.range
            if not low < spec.cuts[0] <= spec.cuts[-1] <= high:
                raise ValueError(f"{key}.cuts: must lie within the range of {spec.bands}, {low:g} to {high:g}")
        above[name] = spec


def with_inputs(variables: dict[str, Spec], names: Iterable[str]) -> dict[str, Spec]:
    """These variables and all that they are derived from, in the study's order."""
    needed = set(names)
    for name in reversed(variables):
        if name in needed:
            needed.update(variables[name].inputs)
    return {name: spec for name, spec in variables.items() if name in needed}


def for_gate(variables: dict[str, Spec]) -> dict[str, Number | Category]:
    return {name: spec.for_gate() for name, spec in variables.items() if not spec.input_only}
