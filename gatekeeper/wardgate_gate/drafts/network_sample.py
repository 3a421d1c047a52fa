"""The patients that a network is trained on, and what it makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import is_thin
from wardgate_gate.drafts.isolation import SAME_OUTCOME
from wardgate_gate.models.columns import Column, Value, build, variables_of
from wardgate_gate.models.network import Network
from wardgate_gate.models.predictor import Link
from wardgate_gate.variables import Category, Number


def _indicators(design: Array) -> Array:
    return ((design == 0) | (design == 1)).all(axis=0)


def near_twins(one: Array, other: Array, k: int) -> Array:
    """For two sets of columns of flags: which pairs disagree on 1 to k−1 patients."""
    both = one.T.astype(float) @ other.astype(float)
    return is_thin(one.sum(axis=0)[:, None] + other.sum(axis=0) - 2 * both, k)


@dataclass(frozen=True, eq=False)
class Sample:
    """One row for each patient.

    With `twins_tied`, an indicator that disagrees with an earlier one on only a few patients is replaced by it,
    as a thin level is merged. Otherwise the difference between their weights would tell about those few.
    """

    rows: Rows
    k: int
    inputs: Sequence[Column]
    outcome: str
    link: Link
    twins_tied: bool = False

    @classmethod
    def of(
        cls, cohort: Cohort, outcome: str, link: Link, inputs: Sequence[Column], *, twins_tied: bool = False
    ) -> Self:
        """Each training patient's first row with a known outcome."""
        return cls(cohort.for_model(outcome).first, cohort.k, inputs, outcome, link, twins_tied)

    def filled(self, fills: Mapping[str, Array]) -> Self:
        """With imputed values, or codes, in a predictor's gaps. A known value cannot be replaced."""
        values = {}
        for name, fill in fills.items():
            variable = self.rows.variables[name]
            low, high = variable.range if isinstance(variable, Number) else (0, len(variable.levels) - 1)
            if name not in variables_of(self.inputs) or ((fill < low) | (fill > high)).any():
                raise ValueError("an imputed value must be one that its predictor allows")
            values[name] = self.rows.values[name].copy()
            values[name][self.rows.lacks(name)] = fill
        return replace(self, rows=self.rows.with_values(values)) if fills else self

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def design(self) -> Array:
        design = build(self.inputs, self.rows)
        if self.twins_tied:
            thick = np.flatnonzero(_indicators(design) & (design.sum(axis=0) >= self.k))
            twins = np.triu(near_twins(flags := design[:, thick] > 0, flags, self.k))
            for later in range(len(thick)):
                if twins[:, later].any():
                    design[:, thick[later]] = flags[:, twins[:, later].argmax()]
                    twins[later] = False
        return design

    @cached_property
    def is_indicator(self) -> Array:
        return _indicators(self.design)

    @cached_property
    def target(self) -> Array:
        """A column for each output."""
        variable, values = self.rows.variables[self.outcome], self.rows.values[self.outcome]
        if isinstance(variable, Category) != (self.link in ("logit", "softmax")):
            raise ValueError("the link does not suit the outcome")
        if isinstance(variable, Category):
            return np.eye(len(variable.levels))[values][:, int(self.link == "logit") :]
        return values[:, None] if self.link == "log" else build([Value(variable=self.outcome)], self.rows)

    @property
    def classes(self) -> Array | None:
        """Each patient's class, where the outcome is a category."""
        return self.rows.codes(self.outcome) if self.link in ("logit", "softmax") else None

    def has_same_outcomes(self, other: "Sample") -> bool:
        """The same patients, with much the same outcomes, so that their gradients can be subtracted."""
        if other is self:
            return True
        if not np.array_equal(self.rows.key, other.rows.key) or self.target.shape != other.target.shape:
            return False
        mine, theirs = (one.target - one.target.mean(axis=0) for one in (self, other))
        return bool((mine * theirs).sum() ** 2 > SAME_OUTCOME * (mine**2).sum() * (theirs**2).sum())

    def without_reference(self, inputs: Array) -> tuple[str, ...]:
        """Among the flagged inputs: categories whose first level nobody has, and numbers that everybody lacks."""
        rows, names, categories = self.rows, self._variables(inputs), self.categories(inputs)
        return tuple(name for name in names if (rows.codes(name) > 0 if name in categories else rows.lacks(name)).all())

    def categories(self, inputs: Array) -> list[str]:
        """The categories among the flagged inputs."""
        return [name for name in self._variables(inputs) if isinstance(self.rows.variables[name], Category)]

    def _variables(self, inputs: Array) -> list[str]:
        return sorted(variables_of([self.inputs[position] for position in np.flatnonzero(inputs).tolist()]))


@dataclass(frozen=True, eq=False)
class Response:
    """A network applied to a sample."""

    sample: Sample
    network: Network

    @cached_property
    def signals(self) -> list[Array]:
        return self.network.signals(self.sample.design)

    @cached_property
    def active(self) -> list[Array]:
        """For each hidden layer, patients × units: whether the unit responds."""
        return [signal > 0 for signal in self.signals[1:-1]]

    @cached_property
    def mean(self) -> Array:
        raw, link = self.signals[-1], self.sample.link
        if raw.shape != self.sample.target.shape:
            raise ValueError("the network's outputs do not suit the outcome")
        if link == "softmax":
            return np.exp(raw - np.logaddexp.reduce(raw, axis=1, keepdims=True))
        return sigmoid(raw) if link == "logit" else np.exp(raw) if link == "log" else raw

    @property
    def residual(self) -> Array:
        return self.mean - self.sample.target

    @property
    def variance(self) -> Array:
        """How far each mean moves with its raw output: the patient's weight in the loss's curvature."""
        link = self.sample.link
        return np.ones_like(self.mean) if link == "identity" else self.mean * (1 - self.mean * (link != "log"))

    @property
    def losses(self) -> Array:
        """Squared error for a number, and otherwise minus the log of the chance of the patient's class."""
        if (classes := self.sample.classes) is None:
            return self.residual[:, 0] ** 2
        chances = np.column_stack([1 - self.mean, self.mean]) if self.sample.link == "logit" else self.mean
        return -np.log(np.maximum(chances[np.arange(len(classes)), classes], 1e-15))

    @cached_property
    def gradient(self) -> Array:
        """Of minus the log-likelihood, summed over patients, in the order of `Network.flat`."""
        blocks, back = [], self.residual
        for depth in reversed(range(len(self.network.layers))):
            blocks.append(np.column_stack([back.T @ self.signals[depth], back.sum(axis=0)]).ravel())
            if depth:
                back = back @ self.network.layers[depth].weights * self.active[depth - 1]
        return np.concatenate(blocks[::-1])
