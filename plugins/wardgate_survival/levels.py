"""Thin levels: those whose sums have noise, because they or their category's largest level have few events.

Few events may mean few patients, or many at low risk, who must then be weighted down in the risk sets. A noisy score
cannot tell the two apart. So each level's expected events start from its patients, and are followed between rounds.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wardgate import api
from wardgate.api import modelling
from wardgate_survival.sums import NOISE_SDS, Sums

Patients = dict[str, dict[str, float]]  # category → level → its patients
# How far expected events may be from a forecast, as a share: from a level's patients, from the product of several
# levels' shares, and after each step.
_LEVEL_ERROR, CELL_ERROR, _STEP_ERROR = 0.4, 1.0, 0.1
_IMBALANCE = 0.7  # the standardised mean difference in another predictor that a thin level may have
_MIN_PATIENTS = 3  # in a forecast, since a count this small is mostly noise
# The gate puts noise on every sum unless k patients carry weight in each level that has a coefficient. About four do
# for each expected event, so a level is asked with at least this many for each of the k.
_MIN_EXPECTED = 0.6


def patients_in(counts: api.CountsOutput, category: api.Category) -> dict[str, float]:
    """A count within its noise of zero is zero."""
    table = counts.table
    limits = np.minimum(NOISE_SDS * np.sqrt(table.variances), counts.figures.k)
    patients = np.where(table.values > limits, table.values, 0)
    return dict(zip(category.levels, patients.tolist(), strict=False))


def new_references(columns: Sequence[api.Column], sums: Sums, patients: Patients) -> tuple[int, ...]:
    """Where nobody has a category's first level, its largest serves as the reference."""
    empty = {name for name, counts in patients.items() if not next(iter(counts.values()))}
    is_largest = sums.change_with_constant[0] != 0  # the gate sends it as everyone less the others
    return tuple(
        at
        for at, column in enumerate(columns)
        if isinstance(column, api.Level) and column.variable in empty and is_largest[at]
    )


class Forecast(api.Record):
    """Each level's expected events at the coefficients that were asked, and their error as a share."""

    events: api.Floats
    errors: api.Floats


class Levels:
    """Each level and cell among the gate's columns, and then each category's largest level.

    `sums` are the round's, with the thin levels' noise lessened by the forecast. `noise` is their score's covariance.
    """

    def __init__(self, sums: Sums, patients: Patients, forecast: Forecast | None) -> None:
        each, names, self._at = np.eye(len(sums.columns)), sums.categories, np.flatnonzero(sums.is_level)
        largest = [each[0] - (names == name) for name in dict.fromkeys(names) if name]
        self._indicators = np.vstack([each[self._at], *largest])
        has_noise = np.abs(self._indicators) @ ~sums.score.exact > 0
        self.thin = np.flatnonzero(has_noise & sums.score.exact.any() & bool(patients)).tolist()
        self._everyone = max((sum(counts.values()) for counts in patients.values()), default=0)
        self._shares = self._indicators @ [_share(column, patients) for column in sums.columns]
        is_cell = np.abs(self._indicators) @ (sums.is_level & (names == "")) > 0
        forecast = forecast or Forecast(
            events=self._shares * sums.total_events, errors=np.where(is_cell, CELL_ERROR, _LEVEL_ERROR)
        )
        self.sums = sums
        events, score, self.noise, self._errors = self._denoised(forecast)
        self._expected = np.maximum(self._indicators @ (events - score), 0.01)
        self._sparse = [level for level in self.thin if self._indicators[level] @ events < 1.5 * sums.k]
        # Their noisy information comes from their few events, and would pass for a link with the other predictors.
        information = self.completed(sums.information.values, np.zeros_like(each))
        self.sums = sums.with_estimates(
            replace(sums.events, values=events),
            replace(sums.score, values=score),
            replace(sums.information, values=information),
        )

    def _denoised(self, forecast: Forecast) -> tuple[api.Array, ...]:
        """Kalman's update of the events and the score, whose difference is the expected events."""
        sums, size = self.sums, len(self.sums.columns)
        errors = np.full(len(self._indicators), 0 if sums.score.exact.any() else CELL_ERROR, float)
        values = np.append(sums.events.values, sums.score.values)
        noise = np.diag(np.append(sums.events.variances, sums.score.variances))
        for level in self.thin:
            indicator, expected = self._indicators[level], max(forecast.events[level], 0.01)
            reads, doubt = np.append(indicator, -indicator), (forecast.errors[level] * expected) ** 2
            gain = noise @ reads / (reads @ noise @ reads + doubt)
            values, noise = values + gain * (expected - reads @ values), noise - np.outer(gain, reads @ noise)
            errors[level] = math.sqrt(max(reads @ noise @ reads, 0)) / max(reads @ values, expected)
        for level in self.thin:  # with no events, the likelihood would have no maximum
            indicator = self._indicators[level]
            events, expected = indicator @ values[:size], indicator @ (values[:size] - values[size:])
            values += np.tile(self._spread(level), 2) * max(min(expected / 2, 1) - events, 0)
        return values[:size], values[size:], noise[size:, size:], errors

    def _spread(self, level: int) -> api.Array:
        """How to add 1 to a level's sum, and leave the exact ones alone."""
        noisy = self._indicators[level] * ~self.sums.score.exact
        return np.asarray(noisy / (noisy @ noisy))

    def reweighted(self, design: api.Array, weights: api.Array) -> api.Array:
        """A stand-in's weights, with each thin level's share that of its expected events."""
        for level in self.thin:
            inside, wanted = design @ self._indicators[level], min(self._expected[level] / self.sums.total_events, 0.99)
            share = np.clip(weights @ inside, 1e-9, 1 - 1e-9)
            weights = weights * np.where(inside > 0, wanted / share, (1 - wanted) / (1 - share))
        return weights / weights.sum()

    def completed(self, information: api.Array, of_stand_in: api.Array) -> api.Array:
        """With the stand-in's entries for each level that has few events."""
        for level in self._sparse:
            indicator, spread = self._indicators[level], self._spread(level)
            gap = (of_stand_in - information) @ indicator
            half = np.outer(spread, gap - spread * (indicator @ gap) / 2)
            information = information + half + half.T
        return information

    @property
    def surplus(self) -> float:
        """The expected events that the stand-in must take from the levels that have few."""
        return float(-(self._indicators[self._sparse] @ self.sums.score.values).sum())

    @property
    def unmeasured(self) -> float:
        """The variance of an exact score that comes from the events that the stand-in moves, over its information.

        No sum says how a thin level's patients differ from the rest, in the other predictors.
        """
        moved = self._indicators[self._sparse] @ self.sums.score.values
        return float(np.square(_IMBALANCE * moved).sum() / self.sums.total_events)

    def to_ask(
        self, asked: api.Array, found: api.Array, is_tiny: api.Array, design: api.Array, weights: api.Array
    ) -> tuple[api.Array, Forecast]:
        """The coefficients nearest to those `found` that keep the other sums exact. The stand-in supplies the rest.

        `is_tiny` flags the gate's columns that would have no effect there, unless they have many patients at risk.
        """
        sums, change, members = self.sums, self.sums.change_with_constant, self._indicators @ design.T
        least, is_tiny, wanted = _MIN_EXPECTED * sums.k, is_tiny.copy(), change @ found

        def expected_at(coefficients: api.Array) -> api.Array:
            risks = weights * np.exp(np.clip(design @ (coefficients - change @ asked), -30, 30))
            ratios = members @ risks / np.maximum(members @ weights, 1e-12) / (1 if sums.shared else risks.sum())
            return np.asarray(np.maximum(self._expected * ratios, 0.01))

        for level in self.thin:
            indicator, expected = self._indicators[level], expected_at(wanted)[level]
            if level < len(self._at):
                at = self._at[level]
                most = max(expected, expected_at(wanted * (1 - indicator))[level])
                is_tiny[at] &= self._shares[level] * self._everyone < 3 * sums.k or most < 1.5 * least
            wanted = wanted + indicator * max(math.log(least / expected), 0)
        ask_at = modelling.without_effect(np.linalg.lstsq(change, wanted)[0], change, is_tiny)
        return ask_at, Forecast(events=expected_at(change @ ask_at), errors=np.hypot(self._errors, _STEP_ERROR))


def _share(column: api.Column, patients: Patients) -> float:
    """Of all patients, in the column's levels, if those are independent."""
    levels = [factor for factor in modelling.factors_in(column) if isinstance(factor, api.Level)]
    counts = [(patients[level.variable], level.level or "") for level in levels if level.variable in patients]
    return math.prod(max(of[level], _MIN_PATIENTS) / max(sum(of.values()), _MIN_PATIENTS) for of, level in counts)
