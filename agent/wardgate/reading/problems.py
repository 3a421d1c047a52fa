"""What the data check finds. Problems quote the file, so they stay at the site."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from wardgate.reading.cells import Cells
from wardgate.reading.matching import ACTIONS, CHOICES, Action, Matching
from wardgate.study.spelling import shown
from wardgate_gate.arrays import Array

__all__ = ["ACTIONS", "CORRECT", "Example", "Problem", "ProblemLog"]

MAX_EXAMPLES = 50
EXAMPLE_ROWS = 3
CORRECT = "Correct the export."


@dataclass(frozen=True)
class Example:
    value: str
    count: int
    rows: tuple[int, ...]  # the first few
    label: str = ""  # the file's own word for the value

    def __str__(self) -> str:
        more = f" and {self.count - len(self.rows):,} more" if self.count > len(self.rows) else ""
        where = f"row{'s' * (self.count > 1)} {', '.join(map(str, self.rows))}{more}"
        label = f", labelled {shown(self.label)}," if self.label else ""
        return f"{shown(self.value)}{label} in {where}" if self.value else where


@dataclass
class Problem:
    """One kind of problem in one variable. A kind that is not among the matching's CHOICES is only a note."""

    kind: str
    variable: str
    column: str
    cause: str
    advice: str  # what to do besides the actions
    action: Action | None = None
    settings: dict[str, str | None] = field(default_factory=dict)  # of the matching, each with any value to suggest
    tolerated: bool = False  # it has actions, but needs none
    rows: int = 0
    examples: list[Example] = field(default_factory=list)  # the commonest first

    @property
    def actions(self) -> tuple[Action, ...]:
        return CHOICES.get(self.kind, ())

    @property
    def blocks(self) -> bool:
        return self.kind in CHOICES and self.action is None and not self.tolerated

    @property
    def message(self) -> str:
        if not self.examples:
            return self.cause
        listed = "; ".join(map(str, self.examples[:5])) + "; …" * (len(self.examples) > 5)
        return f"{self.cause}, in {self.rows:,} row{'s' * (self.rows > 1)}: {listed}."

    @property
    def remedy(self) -> str:
        if self.action:
            return f"Chosen: {ACTIONS[self.action].lower()}."
        choices = "; ".join(ACTIONS[action].lower() for action in self.actions)
        return f"{self.advice} Or: {choices}." if choices else self.advice

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".strip()

    def include(self, cells: Cells, flagged: Array, rows: Array, label: Callable[[str], str] = lambda _: "") -> None:
        """Count the flagged rows, by their text."""
        cells, rows = cells.take(flagged), rows[flagged]
        index = cells.index
        self.rows += len(index)
        counts = np.bincount(index)
        known = {example.value: example for example in self.examples}
        for at in np.argsort(-counts, kind="stable")[: min(MAX_EXAMPLES, np.count_nonzero(counts))]:
            value, first = cells.texts[at].as_py(), rows[index == at][:EXAMPLE_ROWS].tolist()
            old = known.get(value, Example(value, 0, ()))
            known[value] = Example(value, old.count + int(counts[at]), (*old.rows, *first)[:EXAMPLE_ROWS], label(value))
        self.examples = sorted(known.values(), key=lambda example: (-example.count, example.rows))[:MAX_EXAMPLES]

    def include_rows(self, rows: Array, values: Array | list[str] | None = None) -> None:
        cells = Cells.of(pa.array(np.full(len(rows), np.nan) if values is None else values))
        self.include(cells, np.ones(len(rows), bool), rows)


class ProblemLog:
    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        self._found: dict[tuple[str, str, str], Problem] = {}

    def add(
        self, kind: str, variable: str, column: str, cause: str, advice: str = CORRECT, /, **settings: str | None
    ) -> Problem:
        """The problem of this kind, new or as found in earlier rows. The settings are those that the advice means."""
        action = self._matching.action(kind, variable)
        chosen = action if action in CHOICES.get(kind, ()) else None
        problem = Problem(kind, variable, column, cause, advice, chosen, settings)
        return self._found.setdefault((kind, variable, column), problem)

    @property
    def problems(self) -> list[Problem]:
        """Those that block first, with causes before their effects."""
        order = {kind: at for at, kind in enumerate(CHOICES)}
        return sorted(
            self._found.values(), key=lambda problem: (not problem.blocks, order.get(problem.kind, len(order)))
        )
