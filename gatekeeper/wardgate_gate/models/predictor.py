"""A model together with its outcome and link: what is evaluated, saved and used to predict."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.blend import Model
from wardgate_gate.record import Record
from wardgate_gate.variables import Number

Link = Literal["logit", "softmax", "identity", "log"]


class Predictor(Record):
    """With the logit link there is a model for each "this level or later", so one for a binary outcome.

    The other links have one model. With the identity link it gives the outcome centred and scaled, as `Value` does.
    """

    outcome: str
    link: Link
    models: Annotated[tuple[Model, ...], Field(min_length=1)]

    @property
    def uses(self) -> frozenset[str]:
        return frozenset[str]().union(*(model.uses for model in self.models))

    def predict(self, rows: Rows) -> Array:
        """A column of probabilities for each level of a category, or one column of means for a number."""
        variable = rows.variables[self.outcome]
        if self.link == "logit":
            at_least = np.column_stack([sigmoid(model.raw(rows)) for model in self.models])
            in_order = np.sort(at_least, axis=1)[:, ::-1]
            return -np.diff(in_order, axis=1, prepend=1.0, append=0.0)
        raw = self.models[0].raw(rows)
        if isinstance(variable, Number):
            return (np.exp(raw) if self.link == "log" else variable.origin + variable.spread * raw)[:, None]
        return np.exp(raw - np.logaddexp.reduce(raw, axis=1, keepdims=True))

    def risks(self, rows: Rows) -> Array:
        """For a category: column j is the probability of level j + 1 or a later one."""
        return np.cumsum(self.predict(rows)[:, :0:-1], axis=1)[:, ::-1]
