"""A named set of patients, and the counts within it that decide what may show or open."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.protection.blocks import Block, Condition, ConditionalNoise, Test
from wardgate_gate.variables import Category, Number

RECORDED = -1  # the code of a number that is not missing
Cell = tuple[tuple[str, int], ...]  # variables, each at one code
# Variable → another that shares a column with it → the pairs of their codes that the study makes possible. With no
# pairs, the two differ only in who has them.
Overlaps = Mapping[str, Mapping[str, Sequence[tuple[int, int]]]]
_MAX_OVERLAP_CELLS = 400  # each needs a lock of 240 bytes
_VALUES_FOR_MODES = 1024
_SITE_OF_ONE_LEVEL = 4  # so that a level of whole sites, such as a region, needs three
_GAP_NOISE = 1 / 8  # of the range. It hides the last digits of a score with five steps or more
_MAX_KEPT_FLAGS = 2**22  # bytes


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


@dataclass(frozen=True)
class _Cells:
    """The cells' names and corners, as they are asked for. They follow from the study, and from no patient."""

    spelled: dict[Cell, str] = field(default_factory=dict)
    corners: dict[Cell, list[Cell]] = field(default_factory=dict)


@lru_cache(maxsize=16)
def _shared_cells(*_definition: Hashable) -> _Cells:
    """Samples that are defined alike share them, in every round and at every site of a rehearsal."""
    return _Cells()


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Rows
    name: str  # such as "patients" or "complete cases"
    shared: str  # all that defines it, for `Block.shared`
    having: frozenset[str]  # the variables that none of its rows lacks, by its definition
    exact_if: tuple[Condition, ...] | None  # what any exact sum over it needs. None is never exact
    largest: Mapping[str, int] | None  # in a total: the level of each category that takes up its thin levels' noise
    overlaps: Overlaps
    complete: frozenset[str]  # where it holds incomplete cases too: the variables of the models' patients
    later_rows: bool  # whether it holds more than each patient's first row
    turn: int = 1  # among the release's subgroups
    within: "Sample | None" = None  # by site: all of the training part's patients, where these are some of them
    count_blocks: dict[tuple[Cell, int | None], Block] = field(default_factory=dict, init=False, repr=False)
    _counts: dict[tuple[Cell, str, Test], Condition] = field(default_factory=dict, init=False, repr=False)
    _flags: dict[Cell, Array] = field(default_factory=dict, init=False, repr=False)
    _arrays: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _conditions: dict[object, list[Condition] | None] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def _cells(self) -> _Cells:
        largest = None if self.largest is None else tuple(self.largest.items())
        return _shared_cells(self.name, tuple(self.rows.variables.items()), self.having, largest)

    def flags(self, cell: Cell) -> Array:
        """For each row. Callers share the array, and must not change it."""
        if (flags := self._flags.get(cell)) is None:
            if len(cell) > 1:
                flags = self.flags(cell[:1]) & self.flags(cell[1:])
            else:
                flags = self._has_code(*cell[0]) if cell else np.ones(len(self.rows), bool)
            if len(self._flags) * len(flags) > _MAX_KEPT_FLAGS:
                self._flags.clear()
            self._flags[cell] = flags
        return flags

    def _has_code(self, name: str, code: int) -> Array:
        if code == RECORDED:
            return ~self.rows.lacks(name)
        return self.rows.lacks(name) if self._is_missing(name, code) else self.rows.codes(name) == code

    def spell(self, cell: Cell) -> str:
        spelled = self._cells.spelled
        if cell not in spelled:
            codes = (spell_code(name, self.rows.variables[name], code) for name, code in sorted(cell))
            spelled[cell] = f"{self.name} with {' and '.join(codes)}" if cell else self.name
        return spelled[cell]

    def count(self, cell: Cell = (), among: tuple[str, Array] | None = None, test: Test = "k or more") -> Condition:
        """The distinct patients in a cell. `among` narrows it to some rows, and its name must fix which."""
        asked = cell, among[0] if among else "", test
        if (condition := self._counts.get(asked)) is None:
            name, inside = self.spell(cell), self.flags(cell)
            if among:
                name, inside = f"{name}, {among[0]}", inside & among[1]
            condition = self._counts[asked] = Condition(name, self.rows.count(inside), test, None, self.turn)
        return condition

    def with_its_noise(self, blocks: Sequence[Block]) -> list[Block]:
        """The m-th subgroup of a release gets √m times the noise, since many wordings can select the same patients."""
        return [block.noisier(math.sqrt(self.turn)) if self.turn > 1 else block for block in blocks]

    def balance(self, name: str) -> int:
        """The code that is never sent in a total. It is everyone less the others, so it takes up their noise."""
        variable, code = self.rows.variables[name], (self.largest or {}).get(name, 0)
        if isinstance(variable, Number):
            return RECORDED
        if not 0 <= code < len(variable.levels):
            raise ValueError(f"the task names a largest level that {name} does not have")
        return code

    def codes(self, name: str) -> list[int]:
        codes = coarse_codes(self.rows.variables[name])
        return codes[:-1] if name in self.having else codes

    def conditions(
        self, cell: Cell, numbers: Iterable[str] = (), parts: Mapping[str, Array] | None = None
    ) -> list[Condition] | None:
        """What must hold for a sum over this cell to be exact, or None if it never is.

        `numbers` are the variables that it sums. `parts` divides the patients, as by their outcome, and each
        one's name must fix its rows.
        """
        numbers, parts = tuple(numbers), parts or {}
        asked = (cell, numbers, tuple(parts))
        if asked not in self._conditions:
            self._conditions[asked] = self._work_out_conditions(cell, numbers, parts)
        conditions = self._conditions[asked]
        return None if conditions is None else list(conditions)

    def _work_out_conditions(
        self, cell: Cell, numbers: tuple[str, ...], parts: Mapping[str, Array]
    ) -> list[Condition] | None:
        if self.exact_if is None:
            return None
        corners = self._corners(cell)
        if parts:  # a cell has at least as many as any of its parts
            conditions = [self.count(corner, part) for corner in corners for part in parts.items()]
        else:
            conditions = [self.count(corner, test=self._test(corner)) for corner in corners]
        if self.largest is not None:
            conditions += [self._apart_from_whole_sites(*code) for code in cell]
        names = tuple(dict.fromkeys([*dict(cell), *numbers]))
        for corner in corners:
            for number in numbers:
                conditions += self.varies(number, corner)
            if self.complete or self.later_rows:
                conditions += self._beside_other_samples(corner, names, parts)
            for name in names:
                for other, possible in self.overlaps.get(name, {}).items():
                    if len(possible) > _MAX_OVERLAP_CELLS:
                        return None
                    conditions += self._overlap(corner, name, other, possible)
        return [*conditions, *self.exact_if]

    def _apart_from_whole_sites(self, name: str, code: int) -> Condition:
        """A group that is made of whole sites, less another such, could leave one site's exact count.

        So a site counts only for the smaller of its parts inside and outside the group, or for little if it is whole.
        """
        group, is_missing = self.count(((name, code),)), self._is_missing(name, code)
        whole = min(group.patients, 1 if is_missing else _SITE_OF_ONE_LEVEL)
        patients = max(min(group.patients, self.count().patients - group.patients), whole)
        test: Test = "none or k" if is_missing else "k or more"
        return Condition(f"{group.name}, apart from whole sites", patients, test, group.patients)

    def of_gaps(self, cell: Cell, number: str, parts: Mapping[str, Array] | None = None) -> list[Condition]:
        """What a sum also needs if it could give how many in the cell, or in one of its parts, lack the number."""
        missing = self.rows.variables[number].missing_code
        name, lacks = f"who lack {quoted(number)}", self.flags(((number, missing),))
        groups = [(f"{name}, {part}", lacks & inside) for part, inside in (parts or {}).items()] or [(name, lacks)]
        everyone = self.count((), (name, lacks)).patients
        in_cells = (self._k_here_or_none_at_all(at, among, everyone) for at in self._corners(cell) for among in groups)
        return [self._apart_from_whole_sites(number, missing), *in_cells]

    def noise_for_gaps(
        self, cell: Cell, numbers: Iterable[str], parts: Mapping[str, Array] | None = None
    ) -> tuple[ConditionalNoise, ...]:
        """For an exact sum of recorded values less a centre. Its last digits give how many values there are."""
        may_lack = (number for number in numbers if number not in self.having and self.exact_if is not None)
        return tuple(ConditionalNoise(_GAP_NOISE, tuple(self.of_gaps(cell, number, parts))) for number in may_lack)

    def _corners(self, cell: Cell) -> list[Cell]:
        """A cell, taken from its margins, gives the cells that swap any of its codes for the balancing one.

        By site nothing is balanced, so every other code counts.
        """
        corners = self._cells.corners
        if cell not in corners:
            swaps = [[self.balance(name)] if self.largest is not None else self.codes(name) for name, _ in cell]
            axes = [
                [(name, each) for each in dict.fromkeys((code, *others))]
                for (name, code), others in zip(cell, swaps, strict=True)
            ]
            corners[cell] = list(product(*axes))
        return corners[cell]

    def crossing(self, cell: Cell, parts: Mapping[str, Array]) -> list[Condition]:
        """That a cell of several variables, and each that it gives by subtraction, has k in each part.

        An empty one does not open, since that would show in which other cell a thin level's patients are.
        """
        return [self.count(corner, part) for corner in self._corners(cell) for part in parts.items() or [None]]

    def _k_here_or_none_at_all(self, cell: Cell, among: tuple[str, Array], wider: int | None = None) -> Condition:
        """For the patients by whom two exact sums differ. Their part of the cell follows by subtraction."""
        name, patients, test, _, turn = self.count(cell, among, "none or k")
        return Condition(name, patients, test, self.count((), among).patients if wider is None else wider, turn)

    def once(self, name: str, work_out: Callable[[], Array]) -> Array:
        """An array for its rows, which `name` must fix."""
        if name not in self._arrays:
            self._arrays[name] = work_out()
        return self._arrays[name]

    @cached_property
    def _incomplete(self) -> Array:
        return self.rows.lacks_any(self.complete)

    def _beside_other_samples(self, cell: Cell, names: tuple[str, ...], parts: Mapping[str, Array]) -> list[Condition]:
        """The same sum may leave for the complete cases, or for first rows.

        One variable's counts are tested only as a whole, so that a cohort table's levels can be exact beside a model.
        """
        differing: dict[str, Callable[[], Array]] = {}
        is_shared = self.complete.issuperset(names) and not any(self._is_missing(*code) for code in cell)
        if self.complete and is_shared and (names or parts):
            name = f"who have {', '.join(map(quoted, sorted(names)))} but are incomplete" if names else "incomplete"
            differing[name] = lambda: self._incomplete & ~self.rows.lacks_any(names)
        if self.later_rows:
            differing["after their first"] = lambda: np.diff(self.rows.patient, prepend=-1) == 0
        conditions, within = [], cell if len(names) > 1 else ()
        for name, find in differing.items():
            flags = self.once(name, find)
            conditions.append(whole := self._k_here_or_none_at_all(within, (name, flags)))
            for part, inside in parts.items():
                conditions.append(self._k_here_or_none_at_all(within, (f"{name}, {part}", flags & inside), whole.wider))
        return conditions

    def _overlap(self, cell: Cell, name: str, other: str, possible: Sequence[tuple[int, int]]) -> list[Condition]:
        """Two variables from one column, within the cell's other variables."""
        rest = tuple(code for code in cell if code[0] not in (name, other))
        pairs = [((name, own), (other, its)) for own, its in possible]
        pairs = [pair for pair in pairs if not any(self._is_missing(*code) and code[0] in self.having for code in pair)]

        def unforeseen() -> Array:
            if not possible:
                return self.rows.lacks(name) != self.rows.lacks(other)
            return ~np.any([self.rows.lacks(name) & self.rows.lacks(other), *map(self.flags, pairs)], axis=0)

        unmatched = f"whose {quoted(name)} does not match {quoted(other)}"
        differing = self._k_here_or_none_at_all(rest, (unmatched, self.once(unmatched, unforeseen)))
        return [differing, *(self.count((*rest, *pair)) for pair in pairs)]

    def _is_missing(self, name: str, code: int) -> bool:
        return code == self.rows.variables[name].missing_code

    def _test(self, cell: Cell) -> Test:
        """Only "missing" may be empty, and only by itself: its empty cells would show where its few patients are."""
        return "none or k" if len(cell) == 1 and self._is_missing(*cell[0]) else "k or more"

    def varies(self, number: str, cell: Cell) -> list[Condition]:
        """A sum and a sum of squares can be solved for the few patients who differ from one or two common values."""
        lower, higher, neither = (
            f"whose {quoted(number)} is {words} of their site's two commonest"
            for words in ("not the lower", "not the higher", "neither")
        )
        if neither not in self._arrays:
            values, recorded = self.rows.values[number], self.flags(((number, RECORDED),))
            distinct, counts = np.unique(values[recorded][:_VALUES_FOR_MODES], return_counts=True)
            commonest = sorted(distinct[np.argsort(-counts, kind="stable")[:2]]) or [np.nan]
            not_lower, not_higher = (recorded & (values != commonest[end]) for end in (0, -1))
            self._arrays.update({lower: not_lower, higher: not_higher, neither: not_lower & not_higher})
        # With just two values, the sums also give how many are recorded.
        odd_or_missing = self.count((), (neither, self._arrays[neither])).patients
        odd_or_missing += self.count(((number, self.rows.variables[number].missing_code),)).patients
        return [
            self.count(cell, (lower, self._arrays[lower])),
            self.count(cell, (higher, self._arrays[higher])),
            self._k_here_or_none_at_all(cell, (neither, self._arrays[neither]), odd_or_missing),
        ]

    def row_weights(self, max_rows: int) -> Array:
        """For each row. A patient with more rows counts for just so many, which bounds their part of a sum."""
        return np.minimum(1, max_rows / np.maximum(np.bincount(self.rows.patient), 1))[self.rows.patient]
