"""One round's totals for a `Glm`, beside a stand-in table at the same coefficients."""

import math
from collections.abc import Collection

import numpy as np

from wardgate.modelling.stand_in import StandIn, Variables, draw_table, raked, with_tails
from wardgate.modelling.sums import Sums
from wardgate_gate.arrays import Array, Floats, sigmoid, weighted_products
from wardgate_gate.models.columns import Level, build
from wardgate_gate.models.families import NO_CAP, derivatives
from wardgate_gate.record import Record
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.variables import Category


class FirstRound(Record):
    moments: Floats  # the mean of x·x′, for the model's own columns
    size: float  # the patients, their weights or their time at risk
    information: Floats  # as it was sent, for the gate's columns
    thin: tuple[int, ...] = ()  # the gate's columns whose score had noise


class Round:
    """The sums are for the gate's `sent` columns, and `change` maps those to the model's own `columns`.

    `first` is what the first round showed, and None in that round. The
    stand-in has nobody in the `absent` columns, whose moments would be noise alone. `references` are the
    columns of levels that serve as the reference, because nobody has their category's first level.
    """

    def __init__(
        self,
        model: Glm,
        variables: Variables,
        sums: Sums,
        sites: int,
        first: FirstRound | None,
        absent: Collection[int],
        references: Collection[int],
    ) -> None:
        self.model, self.variables, self.sums, self.sites = model, variables, sums, sites
        self.columns, self.sent = len(model.columns), len(sums.columns)
        self.change = sums.change[: self.sent, : self.columns]
        self.is_first = first is None
        self.has_noise = ~sums.score.exact[: self.sent]
        self.column_has_noise = np.abs(self.change).T @ self.has_noise > 0  # of the model's own columns
        self.is_noisy = bool(self.has_noise.all())
        # An open sum still has noise where a thin level has a coefficient.
        self.has_exact_information = bool(sums.information.exact[0, 0] and not sums.information.variances[0, 0])
        self.first = first or self._as_first(absent)
        self.moments, self.size = self.first.moments, self.first.size
        # Columns with enough patients and events, of whom too few carry weight at these coefficients.
        with_noise = np.flatnonzero(self.has_noise).tolist() if sums.lacks_weight(model) else []
        self.light = [column for column in with_noise if column not in self.first.thin]

        table = self._draw(references)
        self.rows_before_tails = len(table.rows)
        # A count's mean grows without bound, so a few patients with extreme values can decide the fit.
        has_tails = model.family == "poisson" and model.site == "none" and not self.is_first
        if has_tails:
            table = with_tails(table)
        self.rows = table.rows
        self.gate_design = build(sums.columns, table.rows)
        self.is_level = ((self.gate_design == 0) | (self.gate_design == 1)).all(axis=0)
        self.design = self.gate_design @ self.change
        self.weights, self.eta = table.weights * self.size, self.design @ model.coefficients
        if model.offset and model.family == "negative-binomial":  # give each row the mean time at risk
            self.weights, self.eta = table.weights * sums.rows, self.eta + math.log(self.size / sums.rows)
        self.y = self._outcomes()
        self.forecast_error = self._forecast_error()
        if has_tails:
            self.weights = self._raked_weights()
        expected = self.likelihood(self.gate_design, self.eta)[2]
        # The stand-in's information for the gate's columns, without site intercepts. It is positive definite.
        self.expected = expected + np.diag(1e-9 * expected.diagonal() + 1e-12 * expected[0, 0])

    def in_own_columns(self, matrix: Array) -> Array:
        return self.change.T @ matrix @ self.change

    def likelihood(self, design: Array, eta: Array) -> tuple[float, Array, Array]:
        """The stand-in's log-likelihood, and its score and information for the columns of `design`."""
        model = self.model
        if model.family == "negative-binomial":  # α stays fixed, which spares its costly derivatives
            mean, alpha = np.exp(np.minimum(eta, 50)), model.further[0]
            likelihood = self.y * eta - (self.y + 1 / alpha) * np.log1p(alpha * mean)
            score = (self.y - mean) / (1 + alpha * mean)
            weight = mean * (1 + alpha * self.y) / (1 + alpha * mean) ** 2
        else:
            rows = derivatives(model.family, self.y, eta, model.further, NO_CAP)
            likelihood, score, weight = rows.likelihood, rows.score, rows.weight
        information = weighted_products(design, self.weights * weight)
        return float(self.weights @ likelihood), (self.weights * score) @ design, information

    def _as_first(self, absent: Collection[int]) -> FirstRound:
        """At the starting coefficients every patient weighs alike, so the information is a multiple of X′X."""
        model, information = self.model, self.sums.information.values[: self.sent, : self.sent]
        weight = derivatives(model.family, np.zeros(1), model.coefficients[:1], model.further, model.cap).weight[0]
        total = max(information[0, 0], weight)
        moments = _emptied(self.in_own_columns(information) / total, absent)
        size = self.sums.rows if model.family == "ordinal" else total / weight
        thin = tuple(np.flatnonzero(self.has_noise).tolist())
        return FirstRound(moments=moments, size=size, information=information, thin=thin)

    def _draw(self, references: Collection[int]) -> StandIn:
        """An empty first level makes the moments singular, so a reference is drawn in its place and then renamed."""
        columns, sums = self.model.columns, self.sums
        min_share = sums.k / max(sums.patients, 4 * sums.k)
        table = draw_table(self.variables, columns, _emptied(self.moments, references), min_share)
        rows = table.rows
        for column in (columns[at] for at in references):
            assert isinstance(column, Level)
            category, codes = self.variables[column.variable], rows.values[column.variable]
            assert isinstance(category, Category)
            code = category.levels.index(column.level)
            rows = rows.with_values({column.variable: np.select([codes == 0, codes == code], [code, 0], codes)})
        return StandIn(rows, table.weights)

    def _outcomes(self) -> Array:
        """For the stand-in rows, as the current model would have them."""
        model = self.model
        if model.family == "ordinal":
            latent = self.eta + np.random.default_rng(0).logistic(size=len(self.eta))
            return np.searchsorted([0, *model.further], latent)
        if model.family == "linear":
            return self.eta
        return sigmoid(self.eta) if model.family == "logistic" else np.exp(np.minimum(self.eta, 50))

    def _forecast_error(self) -> float:
        """How far the stand-in's information is from this round's exact one: the largest log ratio in any direction."""
        given = self.sums.information
        known = np.flatnonzero(given.exact.diagonal()[: self.sent])
        if (
            self.is_first
            or not self.has_exact_information
            or self.model.site != "none"
            or self.model.family == "linear"
        ):
            return 0
        block = np.ix_(known, known)
        forecast = self.likelihood(self.gate_design, self.eta)[2][block]
        found = np.where(given.exact[block], given.values[block], forecast)
        ridge = np.diag(1e-4 * forecast.diagonal() + 1e-12)
        ratios = np.linalg.eigvals(np.linalg.solve(forecast + ridge, found + ridge)).real
        return float(np.abs(np.log(np.maximum(ratios, 1e-3))).max())

    def _raked_weights(self) -> Array:
        """To agree with the first round's information and with this one's, which shows the numbers' tails."""
        given, design = self.sums.information, self.gate_design
        is_known = (given.exact.diagonal() & given.exact[0])[: self.sent]
        known, numbers = np.flatnonzero(is_known), np.flatnonzero(is_known & ~self.is_level)
        if not (len(numbers) and self.has_exact_information):
            return self.weights
        now = np.c_[design[:, known], design[:, numbers] ** 2] * self.y[:, None]
        totals = [self.size * self.moments[0], self.size * self.moments.diagonal()]
        totals += [given.values[0, known], given.values.diagonal()[numbers]]
        return raked(self.weights, np.c_[self.design, self.design**2, now], np.concatenate(totals))


def _emptied(moments: Array, columns: Collection[int]) -> Array:
    """As if these columns were zero for everyone."""
    is_kept = ~np.isin(np.arange(len(moments)), list(columns))
    return moments * np.outer(is_kept, is_kept)
