"""Models' predictions beside the outcomes, for each patient. They never leave the site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.variables import Category, Number, Variable

MAX_LEVELS = 20
MIN_RISK = 1e-12  # a risk is kept this far from 0 and 1 wherever its logarithm is taken
_MAX_PREDICTION = 1e30  # an infinite prediction must still give a finite loss


def logit(risks: Array | float) -> Array:
    bounded = np.clip(risks, MIN_RISK, 1 - MIN_RISK)
    return np.log(bounded / (1 - bounded))


def is_graded(outcome: Category) -> bool:
    """Whether a level is scored as "this one or a later one", and not against all the rest."""
    return outcome.ordered or len(outcome.levels) == 2


def levels_of(outcome: Variable) -> range:
    return range(0) if isinstance(outcome, Number) else range(is_graded(outcome), len(outcome.levels))


@dataclass(frozen=True, eq=False)
class Event:
    """A yes-or-no view of a category."""

    classes: Array  # which of the outcome's levels count as the event
    sides: dict[str, Array]  # flags for the events and then the non-events, among those at risk, under their names


@dataclass(frozen=True, eq=False)
class Predictions:
    variable: Variable
    names: tuple[str, str | None]  # of the outcome and the baseline
    outcomes: Array
    baseline: Array | None
    by_model: Mapping[int, Array]  # by position, as `Predictor.predict` gives them
    is_poisson: bool  # whether the loss is a Poisson deviance. The first model decides

    @classmethod
    def of(cls, rows: Rows, outcome: str, baseline: str | None, predictors: Sequence[Predictor | None]) -> Self:
        """Each patient's first row, where its outcome is known. No patient's values can make it fail."""
        rows, variable = rows.having(outcome).first, rows.variables[outcome]
        if len(levels_of(variable)) > MAX_LEVELS:
            raise ValueError(f"an outcome can be scored at {MAX_LEVELS} levels at most")
        if baseline and not (
            isinstance(variable, Category)
            and is_graded(variable)
            and getattr(rows.variables[baseline], "levels", None) == variable.levels
        ):
            raise ValueError("a baseline needs a graded outcome, and the same levels")
        present = {model: predictor for model, predictor in enumerate(predictors) if predictor}
        width = len(variable.levels) if isinstance(variable, Category) else 1
        with np.errstate(all="ignore"):
            found = {
                model: predictor.predict(rows) if len(rows) else np.zeros((0, width))
                for model, predictor in present.items()
            }
        if any(values.shape != (len(rows), width) for values in found.values()):
            raise ValueError(f"a model does not predict {outcome}")
        found = {
            model: np.nan_to_num(values).clip(-_MAX_PREDICTION, _MAX_PREDICTION) for model, values in found.items()
        }
        is_poisson = bool(present) and present[min(present)].link == "log"
        before = rows.values[baseline] if baseline else None
        return cls(variable, (outcome, baseline), rows.values[outcome], before, found, is_poisson)

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def events(self) -> dict[int, Event]:
        """By level. A patient is at risk of a grade when their baseline is known, and below it."""
        variable, (outcome, baseline) = self.variable, self.names
        if isinstance(variable, Number):
            return {}
        codes, events = np.arange(len(variable.levels)), {}
        for level in levels_of(variable):
            classes = codes >= level if is_graded(variable) else codes == level
            at_risk = np.ones(len(self), bool) if self.baseline is None else self.baseline < level
            name = f"{outcome!r} at {variable.levels[level]!r}" + (f", from a lower {baseline!r}" if baseline else "")
            happened = classes[self.outcomes]
            sides = {f"events of {name}": at_risk & happened, f"non-events of {name}": at_risk & ~happened}
            events[level] = Event(classes, sides)
        return events

    def logits(self, model: int, level: int) -> Array:
        """Rounding keeps patients who are alike tied, whatever the order of the arithmetic."""
        return logit((self.by_model[model] @ self.events[level].classes).round(14))

    def losses(self, model: int) -> Array:
        """The negative log-likelihood, half the Poisson deviance, or the squared error in the study's scale."""
        predicted = self.by_model[model]
        if isinstance(self.variable, Category):
            return -np.log(np.maximum(predicted[np.arange(len(self)), self.outcomes], MIN_RISK))
        if not self.is_poisson:
            return self.terms("mse", model)
        logs = np.log(np.maximum([self.outcomes, predicted[:, 0]], MIN_RISK))
        return predicted[:, 0] - self.outcomes + self.outcomes * (logs[0] - logs[1])

    def terms(self, figure: str, model: int) -> Array:
        """Each patient's part of a mean: "loss", "accuracy", or in scaled units "mse" or "mean_prediction"."""
        predicted, variable = self.by_model[model], self.variable
        if figure == "loss":
            return self.losses(model)
        if isinstance(variable, Category):
            # The last of equally likely levels is predicted, so that a risk of exactly 0.5 is positive.
            likeliest = predicted.shape[1] - 1 - predicted[:, ::-1].round(14).argmax(axis=1)
            return (likeliest == self.outcomes).astype(float)
        if figure == "mse":
            return ((self.outcomes - predicted[:, 0]) / variable.spread) ** 2
        return (predicted[:, 0] - variable.origin) / variable.spread
