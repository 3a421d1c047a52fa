"""An evaluation arranged for showing: by level, by validation set and by model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from wardgate_gate.scoring.figures import MAIN
from wardgate_gate.scoring.material import levels_of
from wardgate_gate.scoring.sheets import FigureName, Name, ScoresOutput

from wardgate.evaluation.collected import Evaluation
from wardgate.evaluation.wording import level_label, set_title, show, validation_sets
from wardgate.methods.design import Design
from wardgate_gate.variables import Variable


@dataclass(frozen=True)
class View:
    evaluation: Evaluation
    outcome: Variable
    sets: dict[str, list[str]]  # title → sites
    exact: bool = False  # whether it comes from rows, and not from releases

    @classmethod
    def of(cls, evaluation: Evaluation, design: Design) -> Self:
        """At least one site must have sent figures."""
        first = next(iter(evaluation.sites.values()))
        sets = validation_sets(design, first.part, sorted({*evaluation.sites, *evaluation.withheld}))
        titled = {set_title(name, design, first.part): sites for name, sites in sets.items()}
        return cls(evaluation, design.variables[first.outcome], titled)

    @property
    def first(self) -> ScoresOutput:
        return next(iter(self.evaluation.sites.values()))

    @property
    def levels(self) -> list[int | None]:
        return [*levels_of(self.outcome)] or [None]

    @property
    def headline(self) -> FigureName:
        return "auc" if levels_of(self.outcome) else "mse"

    def label(self, level: int | None) -> str:
        at_risk = ", among those at risk" * bool(self.first.baseline and level is not None)
        return self.first.outcome + (f": {level_label(self.outcome, level)}{at_risk}" if level is not None else "")

    @cached_property
    def _asked(self) -> set[tuple[Name, int, bool]]:
        sheets = (sheet for output in self.evaluation.sites.values() for sheet in output.sheets)
        asked: set[tuple[Name, int, bool]] = set()
        for sheet in sheets:
            names: list[Name] = [*sheet.figures, *sheet.tables, *sheet.withheld]
            asked.update((name, sheet.model, sheet.level is None) for name in names)
        return asked

    def models(self, name: Name, level: int | None) -> dict[int, str]:
        """Those for which some site sent this figure, or withheld it."""
        return {m: label for m, label in enumerate(self.evaluation.names) if (name, m, level is None) in self._asked}

    def sections(self) -> Iterator[tuple[str, int | None, list[str]]]:
        """A heading, a level and the sites, for each level of each set."""
        for title, sites in self.sets.items():
            for level in self.levels:
                yield title + f" – {self.label(level)}" * (len(self.levels) > 1), level, sites

    def shown(self, name: FigureName, model: int, level: int | None, sites: list[str]) -> str:
        """Where not all the sites reported it, with their number, and the main model's figure at those same sites."""
        evaluation = self.evaluation
        theirs, mains = (set(evaluation.reporting(name, one, level, sites)) for one in (model, MAIN))
        text = evaluation.shown(name, model, level, sites) + of_sites(len(theirs), sites)
        if theirs and theirs < mains:
            main = evaluation.figure(name, MAIN, level, sorted(theirs))
            text += f", where {evaluation.names[MAIN]} has {show(main and main.replace(se=0))}"
        return text


def of_sites(count: int, sites: list[str], before: str = "\n") -> str:
    return f"{before}{count} of {len(sites)} sites" * (0 < count < len(sites))
