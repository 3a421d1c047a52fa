"""Rows of patient values in the study's variables. They never leave the site."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.variables import Category, Number

FOLDS = 5


@dataclass(frozen=True, eq=False)
class Rows:
    """A patient's rows are adjacent. Every array has one entry a row."""

    variables: Mapping[str, Number | Category]
    values: Mapping[str, Array]  # float64 with NaN, or uint8 codes
    key: Array  # uint64: the patient, under the site's secret
    row_key: Array  # uint64: the row's content, under the site's secret
    position: Array  # among the extract's data rows, from 0
    _codes: dict[str, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, variables: Mapping[str, Number | Category], values: Mapping[str, Array]) -> Self:
        """Rows to score, each taken as its own patient."""
        position = np.arange(len(next(iter(values.values()))))
        key = position.astype(np.uint64)
        return cls(variables, values, key, key, position)

    def __len__(self) -> int:
        return len(self.key)

    @cached_property
    def _is_first(self) -> Array:
        return np.concatenate([[True], self.key[1:] != self.key[:-1]])[: len(self)]

    @cached_property
    def starts(self) -> Array:
        """Each patient's first row."""
        return np.flatnonzero(self._is_first)

    @cached_property
    def patient(self) -> Array:
        """Each row's patient, numbered from 0."""
        return np.cumsum(self._is_first.astype(np.intp)) - 1  # over booleans it holds the GIL, and stalls the window

    @cached_property
    def patients(self) -> int:
        return len(self.starts)

    @property
    def fold(self) -> Array:
        """A cross-validation fold that no study can re-roll."""
        return (self.key % np.uint64(FOLDS)).astype(np.intp)

    @property
    def first(self) -> "Rows":
        """Each patient's first row only."""
        # Rows that referred to themselves would stay in memory until the next search for cycles.
        return self if self.patients == len(self) else self._first

    @cached_property
    def _first(self) -> "Rows":
        return self.take(self.starts)

    def codes(self, name: str) -> Array:
        """Levels, or bins of the grid, with missing last."""
        if name not in self._codes:
            self._codes[name] = self.variables[name].encode(self.values[name])
        return self._codes[name]

    def lacks(self, name: str) -> Array:
        variable = self.variables[name]
        values = self.values[name]
        return np.isnan(values) if isinstance(variable, Number) else values == variable.missing_code

    def lacks_any(self, names: Iterable[str]) -> Array:
        return reduce(np.logical_or, map(self.lacks, names), np.zeros(len(self), bool))

    def per_patient(self, values: Array) -> Array:
        """Sum over each patient's rows. Flags become whether any row has one."""
        if self.patients == len(self.key):
            return values
        return (np.logical_or if values.dtype == bool else np.add).reduceat(values, self.starts, axis=0)

    def count(self, flags: Array) -> int:
        """Distinct patients with a flagged row."""
        return int(np.count_nonzero(self.per_patient(flags)))

    def tally(self, cells: Array, size: int) -> Array:
        """Distinct patients in each of `size` cells, given each row's cell."""
        if self.patients < len(self):
            pairs = np.sort(self.patient * size + cells)  # np.unique hashes, which is many times slower here
            cells = pairs[np.diff(pairs, prepend=-1) > 0] % size
        return np.bincount(cells, minlength=size)

    def take(self, index: Array) -> "Rows":
        if index.dtype == bool:
            if index.all():
                return self
            index = np.flatnonzero(index)
        values = {name: column.take(index, 0) for name, column in self.values.items()}
        return Rows(self.variables, values, self.key.take(index), self.row_key.take(index), self.position.take(index))

    def only(self, *names: str) -> "Rows":
        """Just these variables, so that taking rows copies less."""
        return replace(self, values={name: self.values[name] for name in names})

    def having(self, *names: str) -> "Rows":
        """The rows that lack none of these variables."""
        return self.take(~self.lacks_any(names)) if names else self

    def with_values(self, values: Mapping[str, Array]) -> "Rows":
        return replace(self, values={**self.values, **values}) if values else self
