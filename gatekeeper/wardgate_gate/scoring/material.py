"""The outcomes and predictions that an evaluation rests on. They never leave the site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.variables import Category, Number, Variable

_LARGEST = 1e30  # an infinite prediction must still give a finite, dreadful loss


def is_graded(outcome: Category) -> bool:
    """Whether a level is scored as "this one or a later one", and not against all the rest."""
    return outcome.ordered or len(outcome.levels) == 2


def levels_of(outcome: Variable) -> range:
    return range(0) if isinstance(outcome, Number) else range(is_graded(outcome), len(outcome.levels))


@dataclass(frozen=True, eq=False)
class Event:
    """A yes-or-no view of a category. `among` and `happened` have an entry for each patient of the material."""

    classes: Array  # which of the outcome's levels count as the event
    among: Array  # who is at risk
    happened: Array

    @cached_property
    def flags(self) -> Array:
        """Whether it happened, for those at risk."""
        return self.happened[self.among]

    @property
    def sides(self) -> list[Array]:
        return [self.among & self.happened, self.among & ~self.happened]

    @property
    def fewest(self) -> int:
        return min(int(side.sum()) for side in self.sides)


@dataclass(frozen=True, eq=False)
class Material:
    """Every array has an entry, or a row, for each patient."""

    variable: Variable
    outcomes: Array
    baseline: Array | None
    predictions: Mapping[int, Array]  # by the model's position, as `Predictor.predict` gives them
    poisson: frozenset[int] = frozenset()  # the models whose loss is a Poisson deviance

    @classmethod
    def of(cls, rows: Rows, outcome: str, baseline: str | None, predictors: Sequence[Predictor | None]) -> Self:
        """Each patient's first row, where its outcome is known."""
        rows, variable = rows.first.having(outcome), rows.variables[outcome]
        present = {model: predictor for model, predictor in enumerate(predictors) if predictor}
        with np.errstate(over="ignore"):
            predictions = {model: one.predict(rows).clip(-_LARGEST, _LARGEST) for model, one in present.items()}
        width = len(variable.levels) if isinstance(variable, Category) else 1
        if any(one.shape != (len(rows), width) or np.isnan(one).any() for one in predictions.values()):
            raise ValueError(f"a model does not predict {outcome}")
        poisson = frozenset(model for model, predictor in present.items() if predictor.link == "log")
        return cls(variable, rows.values[outcome], rows.values[baseline] if baseline else None, predictions, poisson)

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def events(self) -> dict[int, Event]:
        """By level. A patient is at risk of a grade when their baseline is known, and below it."""
        if isinstance(self.variable, Number):
            return {}
        codes = np.arange(len(self.variable.levels))
        return {
            level: self.event(
                codes >= level if is_graded(self.variable) else codes == level,
                None if self.baseline is None else self.baseline < level,
            )
            for level in levels_of(self.variable)
        }

    def event(self, classes: Array, among: Array | None = None) -> Event:
        return Event(classes, np.ones(len(self), bool) if among is None else among, classes[self.outcomes])

    def risks(self, model: int, event: Event) -> Array:
        """For those at risk. Rounding keeps patients who are alike tied, whatever the order of the arithmetic."""
        return (self.predictions[model] @ event.classes)[event.among].round(14).clip(0, 1)

    def by_indicator(self, by_class: Array) -> Array:
        """Turn an amount for each class (the last axis) into what each of the outcome's indicators adds (the first).

        The indicators are "this level or later" for grades, and otherwise "this level", from the second level on.
        """
        by_class = by_class.astype(float)
        assert isinstance(self.variable, Category)
        return (np.diff(by_class) if is_graded(self.variable) else by_class[..., 1:] - by_class[..., :1]).T

    def weights(self, event: Event, amounts: Array | float) -> Array:
        """Indicators × patients, for a sum of these amounts over those at risk who had the event."""
        everyone = np.zeros(len(self))
        everyone[event.among] = amounts
        return np.outer(self.by_indicator(event.classes), everyone)
