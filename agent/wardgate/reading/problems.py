"""What the data check finds. Problems quote the file, so they stay at the site."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from wardgate.reading.cells import Cells
from wardgate.reading.matching import ACTIONS, CHOICES, Action, Matching
from wardgate.study.spelling import abridged, shown
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal
from wardgate_gate.words import counted

MAX_EXAMPLES = 50
MAX_TOLD = 20  # problems in one refusal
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
        where = f"{'rows' if self.count > 1 else 'row'} {', '.join(map(str, self.rows))}{more}"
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
        listed = abridged([str(example) for example in self.examples], 5, "; ")
        return f"{self.cause}, in {counted(self.rows, 'row')}: {listed}."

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
        self.rows += len(rows)
        counts = np.bincount(cells.index)
        known = {example.value: example for example in self.examples}
        for at in np.argsort(-counts, kind="stable")[:MAX_EXAMPLES]:
            value, first = cells.texts[at].as_py(), rows[cells.index == at][:EXAMPLE_ROWS].tolist()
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
        self.left_out: list[Array] = []  # the numbers of the rows that were left out while the file was read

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
        return sorted(self._found.values(), key=lambda found: (not found.blocks, order.get(found.kind, len(order))))


class OpenProblems(Refusal):
    def __init__(self, problems: list[Problem], tell: Callable[[Problem], str] = str) -> None:
        told = [tell(problem) for problem in problems[:MAX_TOLD]]
        if len(problems) > MAX_TOLD:
            told.append("… The data check lists the rest.")
        if len(problems) > 1:
            told.insert(0, f"The data has {len(problems)} problems to resolve.")
        super().__init__("\n- ".join(told))
        self.problems = problems


def refuse_open(problems: list[Problem]) -> None:
    unresolved = [problem for problem in problems if problem.blocks]
    if unresolved:
        raise OpenProblems(unresolved)
