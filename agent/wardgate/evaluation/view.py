"""An evaluation arranged for showing: by validation set, by level and by model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from wardgate.evaluation.results import Evaluation, FigureName, Performance
from wardgate.evaluation.wording import level_label, set_title, validation_sets
from wardgate.study.design import Design
from wardgate_gate.models.predictions import levels_of
from wardgate_gate.variables import Variable


@dataclass(frozen=True)
class View:
    names: tuple[str, ...]  # of the models
    outcome: Variable
    sets: dict[str, Performance]  # by title
    sites: dict[str, dict[str, Performance]] = field(default_factory=dict)  # by a set's title: those with figures
    exact: bool = False  # whether it comes from rows, and not from releases

    @classmethod
    def of(cls, evaluation: Evaluation, design: Design) -> Self:
        """The evaluation must have some figure."""
        first = next(iter([*evaluation.sets.values(), *evaluation.sites.values()]))
        sets = {set_title(name, design, first.part): scored for name, scored in evaluation.sets.items()}
        sites = {
            set_title(name, design, first.part): {site: evaluation.sites[site] for site in members}
            for name, members in validation_sets(design, first.part, evaluation.sites).items()
        }
        return cls(evaluation.names, design.variables[first.outcome], sets, sites)

    @property
    def first(self) -> Performance:
        of_sites = [scored for sites in self.sites.values() for scored in sites.values()]
        return [*self.sets.values(), *of_sites][0]

    @property
    def levels(self) -> list[int | None]:
        return [*levels_of(self.outcome)] or [None]

    @property
    def headline(self) -> FigureName:
        return "auc" if levels_of(self.outcome) else "mse"

    def label(self, level: int | None = None) -> str:
        name = self.outcome.label or self.first.outcome
        if level is None:
            return name
        return f"{name}: {level_label(self.outcome, level)}{', among those at risk' if self.first.baseline else ''}"

    def heading(self, title: str, level: int | None) -> str:
        return f"{title} – {self.label(level)}" if len(self.levels) > 1 else title

    def sections(self) -> Iterator[tuple[str, int | None, Performance]]:
        """A heading, a level and the figures, for each level of each set."""
        for title, scored in self.sets.items():
            for level in self.levels:
                yield self.heading(title, level), level, scored
