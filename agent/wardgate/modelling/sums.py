"""Reading one model's blocks out of a `RegressionOutput`."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.protection.blocks import Estimate, Figures
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.glm_sums import BEYOND_CAP
from wardgate_gate.statistics.real_weight import CARRYING
from wardgate_gate.statistics.regression import RegressionOutput

_FIELDS = ("values", "variances", "exact", "hidden")


class Sums:
    """Arrays are for the gate's `columns`, whose noise is independent, and then for any further parameters.

    For the model's own parameters take `change.T @ score.values` and `change.T @ information.values @ change`. The
    score's noise then has the covariance `noise`.
    """

    def __init__(self, output: RegressionOutput, position: int = 0) -> None:
        sent, figures = output.models[position], output.figures
        blocks, ends = slice(sent.start, sent.stop), np.append(0, np.cumsum(figures.sizes))
        sums = slice(ends[sent.start], ends[sent.stop])
        self._figures = Figures(
            k=figures.k,
            names=figures.names[blocks],
            states=figures.states[blocks],
            sizes=figures.sizes[blocks],
            values=figures.values[sums],
            variances=figures.variances[sums],
            of_sizes=figures.of_sizes[sums],
        )
        self._basis, self._title = sent.basis, f"model {position + 1}"
        self.columns, self.k = sent.columns, figures.k
        self.patients, self.rows, self.everyone = np.maximum(output.counts.values, 1).tolist()
        alike = self._figures.at_noisy_sizes  # that noise scales both parts of the score
        self.observed = alike.select("sum of ")  # X′y, where it is sent
        self.expected = alike.select(f"{self._title}, expected: ")  # empty where the score is sent whole
        self.sites = self._select("sites: ")
        self._closed = figures.closed
        self.is_robust = bool(self._select("squared scores: ").values.size)
        self._further = self._select("further score: ")
        (gate, model), further = self._basis.change.shape, len(self._further.values)
        self.change = np.zeros((gate + further, model + further))
        self.change[:gate, :model], self.change[gate:, model:] = self._basis.change, np.eye(further)

    def narrowed(self, columns: Sequence[int]) -> "Sums":
        """Those of a model with just these of the columns. They are its own sums only where no slope is yet set."""
        gate, model = self._basis.change.shape
        sent = np.flatnonzero(self.change[:gate, columns].any(axis=1))
        kept, own = np.r_[sent, gate : len(self.change)], np.r_[columns, model : self.change.shape[1]]

        def part(estimate: Estimate, index: Any) -> Estimate:
            return Estimate(*(getattr(estimate, name)[index] for name in _FIELDS)) if estimate.values.size else estimate

        narrow = copy(self)
        narrow.columns, narrow.change = tuple(self.columns[at] for at in sent), self.change[np.ix_(kept, own)]
        narrow.observed, narrow.expected = part(self.observed, sent), part(self.expected, sent)
        narrow.score, narrow.information = part(self.score, kept), part(self.information, np.ix_(kept, kept))
        return narrow

    def is_beyond_cap(self, model: Glm) -> bool:
        """Whether the exact sums stayed locked because some patient's mean is over the model's cap."""
        return any(name.endswith(f"{model.reference}, {BEYOND_CAP}") for name in self._closed)

    def lacks_weight(self, model: Glm) -> bool:
        """Whether a lock stayed shut because too few patients in some group carry weight in this model."""
        return any(f"{CARRYING} {model.reference}" in name for name in self._closed)

    def _select(self, prefix: str) -> Estimate:
        return self._figures.select(f"{self._title}, {prefix}")

    @cached_property
    def score(self) -> Estimate:
        observed, expected, score = self.observed, self.expected, self._select("score: ")
        if expected.values.size:
            score = Estimate(
                observed.values - expected.values,
                observed.variances + expected.variances,
                observed.exact & expected.exact,
                observed.hidden | expected.hidden,
            )
        return Estimate(*(np.append(getattr(score, name), getattr(self._further, name)) for name in _FIELDS))

    @property
    def noise(self) -> Array:
        return self.change.T @ (self.score.variances[:, None] * self.change)

    @cached_property
    def information(self) -> Estimate:
        return self._matrix("information")

    @cached_property
    def squared_scores(self) -> Estimate:
        """Only for a model with `clusters`."""
        return self._matrix("squared scores")

    def _matrix(self, name: str) -> Estimate:
        of_columns, further = self._basis.matrix(self._figures, f"{self._title}, {name}"), len(self._further.values)
        cross, among = self._select(f"{name} with parameter "), self._select(f"{name} of the further parameters: ")
        upper = np.triu_indices(further)

        def joined(field: str) -> Array:
            sides = getattr(cross, field).reshape(further, len(self.columns))
            corner = np.zeros((further, further), sides.dtype)
            corner[upper] = corner[upper[::-1]] = getattr(among, field)
            return np.block([[getattr(of_columns, field), sides.T], [sides, corner]])

        return Estimate(*map(joined, _FIELDS))
