"""A generalised linear model, as the coordinator asks for its sums."""

from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models import families
from wardgate_gate.models.columns import Column, One, Value, variables_of
from wardgate_gate.models.propensity import Propensity
from wardgate_gate.record import Record
from wardgate_gate.statistics.real_weight import reference
from wardgate_gate.variables import Category


class Glm(Record):
    """One model, at the coefficients where its sums are wanted. `models/families.py` describes `further`."""

    family: families.Family
    outcome: str
    columns: Annotated[tuple[Column, ...], Field(min_length=1)]  # the first is `One`
    coefficients: Floats
    further: Annotated[tuple[float, ...], Field(max_length=18)] = ()
    offset: str | None = None  # a number, such as time at risk, whose log is added to the linear predictor
    cap: Annotated[float, Field(gt=0)] = 1  # on a count's mean or, in noisy sums, a linear model's residual
    weights: Propensity | None = None
    site: Literal["none", "fixed", "random"] = "none"
    site_variance: Annotated[float, Field(ge=1e-6, le=100)] = 0.1
    clusters: Literal["patients", "sites"] | None = None  # whose squared scores to send, for robust errors
    max_site_score: Annotated[float, Field(gt=0)] = 1  # in noisy sums, in patients' worth
    compares_sites: bool = False

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.columns[0] != One() or self.coefficients.shape != (len(self.columns),):
            raise ValueError("a model needs an intercept first, and a coefficient for each column")
        if self.family != "ordinal" and len(self.further) != (self.family in ("linear", "negative-binomial")):
            raise ValueError("the further parameters do not fit the family")
        if self.family != "linear" and (np.diff([0, *self.further]) < 1e-5).any():
            raise ValueError("the further parameters must be positive, and rise")
        if (self.site == "random" and self.clusters) or (self.site != "none" and self.compares_sites):
            raise ValueError("these sums are not defined with site intercepts")
        return self

    @cached_property
    def inputs(self) -> frozenset[str]:
        return variables_of(self.columns) | ({self.offset} if self.offset else set())

    @property
    def uses(self) -> frozenset[str]:
        return self.inputs | {self.outcome} | (self.weights.uses if self.weights else set())

    @property
    def parameters(self) -> Array:
        return np.array([*self.coefficients, *self.further, *[self.site_variance] * (self.site == "random")])

    @cached_property
    def reference(self) -> str:
        """It names the locks. Models that differ only in columns without a coefficient weigh every patient alike."""
        kept = np.union1d(0, np.flatnonzero(self.coefficients))
        columns = tuple(self.columns[at] for at in kept)
        return reference(self.replace(columns=columns, coefficients=self.coefficients[kept], compares_sites=False))

    def outcomes(self, rows: Rows) -> tuple[Array, float]:
        """As the family takes them, and the highest that they can be."""
        variable, y = rows.variables[self.outcome], rows.values[self.outcome].astype(float)
        if isinstance(variable, Category):
            last = len(variable.levels) - 1.0
            if self.family in ("logistic", "poisson"):  # the last level is the event
                return (y == last).astype(float), 1.0
            if self.family != "ordinal" or len(self.further) != last - 1:
                raise ValueError("the family does not fit the outcome's levels")
            return y, last
        low, high = variable.range
        if self.family == "linear":
            return Value(variable=self.outcome).evaluate(rows, {}), high
        if self.family in ("logistic", "ordinal") or low < 0:
            raise ValueError("the family does not fit the outcome's range")
        return np.clip(y, low, high), high

    def offsets(self, rows: Rows) -> Array | float:
        return np.log(np.maximum(rows.values[self.offset], 1e-30)) if self.offset else 0.0
