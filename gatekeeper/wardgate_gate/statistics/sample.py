"""A named set of patients, and the counts within it that decide what may show or open."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.protection.blocks import Condition, Test
from wardgate_gate.variables import Category, Number

RECORDED = -1  # the code of a number that is not missing
Cell = tuple[tuple[str, int], ...]  # variables, each at one code
_MAX_OVERLAP_CELLS = 400  # each needs a lock of 240 bytes
_VALUES_FOR_MODES = 1024


def quoted(text: str) -> str:
    """Noise is keyed on names, so no choice of variables and levels may give two sums the same one."""
    return text if text.replace("_", "").isalnum() else repr(text)


def spell_code(name: str, variable: Number | Category, code: int) -> str:
    if code in (RECORDED, variable.missing_code):
        return f"{quoted(name)} {'recorded' if code == RECORDED else 'missing'}"
    return f"{quoted(name)} = {quoted(variable.spell((code,)))}"


def coarse_codes(variable: Number | Category) -> list[int]:
    """A category's levels, or a number's being recorded; and then missing."""
    known = [RECORDED] if isinstance(variable, Number) else list(range(variable.missing_code))
    return [*known, variable.missing_code]


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Rows
    name: str  # such as "patients" or "complete cases"
    shared: str  # all that defines it, for `Block.shared`
    having: frozenset[str]  # the variables that none of its rows lacks, by its definition
    exact_if: tuple[Condition, ...] | None  # what any exact sum over it needs. None is never exact
    largest: Mapping[str, int] | None  # in a total: the level of each category that takes up its thin levels' noise
    related: Mapping[str, Sequence[str]]  # variable → the others from the same column
    _counts: dict[tuple[Cell, str, Test], Condition] = field(default_factory=dict, init=False, repr=False)
    _unusual: dict[str, tuple[Array, Array]] = field(default_factory=dict, init=False, repr=False)

    def flags(self, cell: Cell) -> Array:
        flags = np.ones(len(self.rows), bool)
        for name, code in cell:
            if code == RECORDED:
                flags &= ~self.rows.lacks(name)
            elif code == self.rows.variables[name].missing_code:
                flags &= self.rows.lacks(name)
            else:
                flags &= self.rows.codes(name) == code
        return flags

    def spell(self, cell: Cell) -> str:
        codes = (spell_code(name, self.rows.variables[name], code) for name, code in sorted(cell))
        return f"{self.name} with {' and '.join(codes)}" if cell else self.name

    def count(self, cell: Cell = (), among: tuple[str, Array] | None = None, test: Test = "k or more") -> Condition:
        """The distinct patients in a cell. `among` narrows it to some rows, and its name must fix which."""
        name, flags = among or ("", None)
        if (cell, name, test) not in self._counts:
            inside = self.flags(cell)
            patients = self.rows.count(inside if flags is None else inside & flags)
            spelled = f"{self.spell(cell)}, {name}" if name else self.spell(cell)
            self._counts[cell, name, test] = Condition(spelled, patients, test)
        return self._counts[cell, name, test]

    def balance(self, name: str) -> int:
        """The code that is never sent in a total. It is everyone less the others, so it takes up their noise."""
        return RECORDED if isinstance(self.rows.variables[name], Number) else (self.largest or {}).get(name, 0)

    def codes(self, name: str) -> list[int]:
        codes = coarse_codes(self.rows.variables[name])
        return codes[:-1] if name in self.having else codes

    def conditions(
        self, cell: Cell, numbers: Iterable[str] = (), parts: Mapping[str, Array] | None = None
    ) -> list[Condition] | None:
        """What must hold for a sum over this cell to be exact, or None if it never is.

        `numbers` are the variables that it sums. `parts` divides the patients, as by their outcome.
        """
        if self.exact_if is None:
            return None
        # A cell, taken from its margins, gives the cells that swap any of its codes for the balancing one. By site
        # nothing is balanced, so every other code counts.
        swaps = [[self.balance(name)] if self.largest is not None else self.codes(name) for name, _ in cell]
        axes = [dict.fromkeys((code, *others)) for (_, code), others in zip(cell, swaps, strict=True)]
        corners = [tuple(zip((name for name, _ in cell), codes, strict=True)) for codes in product(*axes)]
        conditions = [self.count(corner, test=self._test(corner)) for corner in corners]
        conditions += [self.count(corner, part) for corner in corners for part in (parts or {}).items()]
        for number in numbers:
            conditions += [varied for corner in corners for varied in self._varies(number, corner)]
        for name in dict.fromkeys((*(name for name, _ in cell), *numbers)):
            for other in self.related.get(name, ()):
                overlap = list(product(*([(one, code) for code in self.codes(one)] for one in sorted((name, other)))))
                if len(overlap) > _MAX_OVERLAP_CELLS:
                    return None
                conditions += [self.count(pair, test="none or k") for pair in overlap]
        return [*conditions, *self.exact_if]

    def _test(self, cell: Cell) -> Test:
        """Only "missing" may be empty, and only by itself: its empty cells would show where its few patients are."""
        is_missing = len(cell) == 1 and cell[0][1] == self.rows.variables[cell[0][0]].missing_code
        return "none or k" if is_missing else "k or more"

    def _varies(self, number: str, cell: Cell) -> list[Condition]:
        """A sum and a sum of squares can be solved for the few patients who differ from one or two common values."""
        if number not in self._unusual:
            values, recorded = self.rows.values[number], ~self.rows.lacks(number)
            distinct, counts = np.unique(values[recorded][:_VALUES_FOR_MODES], return_counts=True)
            modes = distinct[np.argsort(-counts, kind="stable")]
            self._unusual[number] = (recorded & ~np.isin(values, modes[:1]), recorded & ~np.isin(values, modes[:2]))
        beyond_one, beyond_two = self._unusual[number]
        return [
            self.count(cell, (f"whose {quoted(number)} is not their site's commonest", beyond_one)),
            self.count(
                (), (f"whose {quoted(number)} is neither of their site's two commonest", beyond_two), "none or k"
            ),
        ]

    def row_weights(self, max_rows: int) -> Array:
        """For each row. A patient with more rows counts for just so many, which bounds their part of a sum."""
        return np.minimum(1, max_rows / np.maximum(np.bincount(self.rows.patient), 1))[self.rows.patient]
