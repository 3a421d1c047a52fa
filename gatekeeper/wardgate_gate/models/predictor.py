"""A model together with its outcome and link: what is evaluated, saved and used to predict."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats, sigmoid
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.blend import Model
from wardgate_gate.record import Record, added
from wardgate_gate.variables import Number

Link = Literal["logit", "softmax", "identity", "log"]


class Baseline(Record):
    """A survival model's cumulative hazards, for each cause at each of `times`. They are linear in between."""

    time: str
    times: Floats
    hazards: Floats
    by: float  # the time by which it gives the risk

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.times.ndim != 1 or self.hazards.shape[1:] != self.times.shape or not 2 <= len(self.times) <= 1000:
            raise ValueError("a baseline needs a cumulative hazard at each of its times")
        if (np.diff(self.times) <= 0).any() or (np.diff(self.hazards) < 0).any() or not 0 < self.by <= self.times[-1]:
            raise ValueError("a baseline must rise, and reach the time of its risk")
        return self

    def probabilities(self, relative: Array) -> Array:
        """Of no event and of each cause, from each row's relative hazard of each cause."""
        times = np.append(self.times[self.times < self.by], self.by)
        spared, risks = np.ones((len(relative), 1)), np.zeros_like(relative)
        for step in np.diff([np.interp(times, self.times, own) for own in self.hazards]).T:
            total = np.maximum((relative * step).sum(axis=1, keepdims=True), 1e-300)
            risks -= spared * np.expm1(-total) * relative * step / total
            spared = spared * np.exp(-total)
        return np.hstack([spared, risks])


class Predictor(Record):
    """With the logit link there is a model for each "this level or later", so one for a binary outcome.

    The other links have one model. With the identity link it gives the outcome centred and scaled, as `Value` does.
    """

    outcome: str
    link: Link
    models: Annotated[tuple[Model, ...], Field(min_length=1)]
    # Category → the levels that too few patients had for the model to learn. It scores them as some other level.
    unlearned: dict[str, tuple[str, ...]] = added({})
    complete: tuple[str, ...] = added(())  # the variables that none of its patients lacked
    offset: str | None = added(None)  # with the log link: a number, such as time at risk, that multiplies the mean
    baseline: Baseline | None = added(None)  # with it, `models` give each cause's log relative hazard

    @property
    def uses(self) -> frozenset[str]:
        return frozenset[str]().union(*(model.uses for model in self.models), [self.offset] if self.offset else [])

    def predict(self, rows: Rows) -> Array:
        """A column of probabilities for each level of a category, or one column of means for a number."""
        variable = rows.variables[self.outcome]
        if self.baseline:
            raw = np.column_stack([model.raw(rows) for model in self.models])
            return self.baseline.probabilities(np.exp(np.minimum(raw, 100)))
        if self.link == "logit":
            at_least = np.column_stack([sigmoid(model.raw(rows)) for model in self.models])
            in_order = np.sort(at_least, axis=1)[:, ::-1]
            return -np.diff(in_order, axis=1, prepend=1.0, append=0.0)
        raw = self.models[0].raw(rows)
        if isinstance(variable, Number):
            exposure = np.nan_to_num(rows.values[self.offset]) if self.offset else 1
            return (np.exp(raw) * exposure if self.link == "log" else variable.origin + variable.spread * raw)[:, None]
        if self.link == "log":  # a model of relative risks can give more than 1
            risk = np.exp(np.minimum(raw, 0))
            return np.column_stack([1 - risk, risk])
        return np.exp(raw - np.logaddexp.reduce(raw, axis=1, keepdims=True))

    def risks(self, rows: Rows) -> Array:
        """For a category: column j is the probability of level j + 1 or a later one."""
        return np.cumsum(self.predict(rows)[:, :0:-1], axis=1)[:, ::-1]
