"""Inverse probability weights, from a logistic model of who was treated."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats, sigmoid
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.columns import Column, build, variables_of
from wardgate_gate.record import Record


class Propensity(Record):
    """The treatment has two levels, and the model gives the log odds of the second."""

    treatment: str
    columns: Annotated[tuple[Column, ...], Field(min_length=1)]
    coefficients: Floats
    max_weight: Annotated[float, Field(ge=2, le=100)]

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.coefficients.shape != (len(self.columns),) or self.treatment in variables_of(self.columns):
            raise ValueError("a treatment model needs a coefficient for each column, and may not read the treatment")
        return self

    @property
    def uses(self) -> frozenset[str]:
        return variables_of(self.columns) | {self.treatment}

    def received(self, rows: Rows) -> Array:
        """Each row's probability of the treatment that it had."""
        log_odds = build(self.columns, rows) @ self.coefficients
        return sigmoid(np.where(rows.values[self.treatment] == 1, log_odds, -log_odds))

    def weights(self, rows: Rows) -> Array:
        return 1 / np.maximum(self.received(rows), 1 / self.max_weight)
