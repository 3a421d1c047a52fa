"""One round of fitting a `Glm`: make its totals usable despite their noise, step, and say how far is left."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from wardgate.modelling.optimiser import covariance, floored, matching, maximise, shrunk
from wardgate.modelling.stand_in import draw_table, raked, with_tails
from wardgate.modelling.sums import Sums
from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.models.columns import Level, build
from wardgate_gate.models.families import derivatives
from wardgate_gate.protection.blocks import Estimate
from wardgate_gate.protection.minimum_cell import MAX_MARGIN
from wardgate_gate.statistics import site_intercepts
from wardgate_gate.statistics.regression import Glm
from wardgate_gate.variables import Category, Number

MIN_VARIANCE = 1e-5  # of the sites' intercepts, and ten times that for α: the gate's sums need them above zero
_COLLINEAR = 1e-7  # the share of a column that the earlier ones leave unexplained
_NOISE_SDS = 3
_MAX_NOISE = 3  # in a thin level's coefficient: on the log scale, or in residual SDs
_SEPARATED_LOG_ODDS = 7  # for half of the patients


class Step:
    def __init__(
        self,
        model: Glm,
        variables: Mapping[str, Number | Category],
        sums: Sums,
        sites: int,
        moments: Array | None,
        size: float,
        absent: Collection[int] = (),
    ) -> None:
        """The stand-in has nobody in the `absent` columns, whose moments would be noise alone."""
        self.model, self.variables, self.sums, self.sites = model, variables, sums, sites
        self.is_first, self.columns, self.sent = moments is None, len(model.columns), len(sums.columns)
        self.change = sums.change[: self.sent, : self.columns]
        if moments is None:
            weights = sums.information.values[: self.sent, : self.sent]
            each = derivatives(model.family, np.zeros(1), model.coefficients[:1], model.further, model.cap).weight[0]
            total = max(weights[0, 0], each)
            moments = self.change.T @ weights @ self.change / total
            size = sums.rows if model.family == "ordinal" else total / each
            is_present = ~np.isin(np.arange(self.columns), list(absent))
            moments = moments * np.outer(is_present, is_present)
        self.moments, self.size = moments, size
        table = draw_table(variables, model.columns, moments, sums.k / max(sums.patients, 4 * sums.k))
        # A count's mean grows without bound, so a few patients with extreme values can decide the fit.
        has_tails = model.family == "poisson" and model.site == "none" and not self.is_first
        self.drawn = len(table.rows)
        table = with_tails(table) if has_tails else table
        self.weights, self.gate_design = table.weights * size, build(sums.columns, table.rows)
        self.design = self.gate_design @ self.change
        self.noisy = not sums.score.exact[: self.sent].any()
        self.eta = self.design @ model.coefficients
        if model.offset and model.family == "negative-binomial":  # give each row the mean time at risk
            self.eta, self.weights = self.eta + math.log(size / sums.rows), table.weights * sums.rows
        self.y = self._outcomes()
        self.surprise = self._surprise()
        if has_tails:
            self._rake()

    def _surprise(self) -> float:
        """How far the table was from foreseeing this round's information, as a log ratio."""
        given = self.sums.information
        known = given.exact.diagonal()[: self.sent] & (self.model.site == "none" and self.model.family != "linear")
        if not known.any() or self.is_first:
            return 0
        at = np.ix_(*[np.flatnonzero(known)] * 2)
        foreseen = self._stand_in(self.gate_design, self.eta)[2][at]
        found = np.where(given.exact[at], given.values[at], foreseen)
        ridge = np.diag(1e-4 * foreseen.diagonal() + 1e-12)
        ratios = np.linalg.eigvals(np.linalg.solve(foreseen + ridge, found + ridge)).real
        return float(np.abs(np.log(np.maximum(ratios, 1e-3))).max())

    def _rake(self) -> None:
        """Reweight the table to agree with the first round's information and this one's, which shows its tails."""
        given, design = self.sums.information, self.gate_design
        known = np.flatnonzero((given.exact.diagonal() & given.exact[0])[: self.sent])
        numbers = [at for at in known if not np.isin(design[:, at], (0, 1)).all()]
        if numbers:
            now = np.c_[design[:, known], design[:, numbers] ** 2]
            features = np.c_[self.design, self.design**2, now * self.y[:, None]]
            totals = [self.size * self.moments[0], self.size * self.moments.diagonal()]
            totals += [given.values[0, known], given.values.diagonal()[numbers]]
            self.weights = raked(self.weights, features, np.concatenate(totals))

    def _outcomes(self) -> Array:
        """For the stand-in rows, as the current model would have them."""
        model = self.model
        if model.family == "ordinal":
            latent = self.eta + np.random.default_rng(0).logistic(size=len(self.eta))
            return np.searchsorted([0, *model.further], latent)
        if model.family == "linear":
            return self.eta
        return sigmoid(self.eta) if model.family == "logistic" else np.exp(np.minimum(self.eta, 50))

    def _stand_in(self, design: Array, eta: Array) -> tuple[float, Array, Array]:
        """For the columns of `design` alone."""
        model = self.model
        if model.family == "negative-binomial":
            mean, alpha = np.exp(np.minimum(eta, 50)), model.further[0]
            likelihood = self.y * eta - (self.y + 1 / alpha) * np.log1p(alpha * mean)
            score, weight = (self.y - mean) / (1 + alpha * mean), mean * (1 + alpha * self.y) / (1 + alpha * mean) ** 2
        else:
            rows = derivatives(model.family, self.y, eta, model.further, 1e20)
            likelihood, score, weight = rows.likelihood, rows.score, rows.weight
        weighted = design * np.sqrt(self.weights * weight)[:, None]
        return float(self.weights @ likelihood), (self.weights * score) @ design, weighted.T @ weighted

    def take(self, collinear: Collection[int], unlearned: Collection[int], ridge: float = 0) -> None:
        model, columns = self.model, self.columns
        plain = self._stand_in(self.gate_design, self.eta)[2]
        plain += np.diag(1e-9 * plain.diagonal() + 1e-12 * plain[0, 0])
        information, expected = self._information(plain), self.change.T @ plain @ self.change
        self.swamped = self._swamped()
        is_own = (self.change != 0).sum(axis=0) == 1
        unlearned = {*unlearned, *np.flatnonzero(is_own & (self.swamped @ np.abs(self.change) > 0)).tolist()}
        self._find_held(information, expected, collinear, unlearned)
        if model.family == "linear" and self.is_first and not self.noisy:  # the residuals' size is not yet known
            self.swamped |= np.isin(self.gate_design, (0, 1)).all(axis=0) & ~self.sums.score.exact[: self.sent]
        free = [at for at in range(columns) if at not in {*self.collinear, *self.unlearned}]
        score, noise = self._score(plain)
        at, further = model.parameters, list(range(columns, len(information)))
        self.penalty, own = self._penalty(ridge, noise.diagonal()[:columns]), np.arange(columns)
        information[own, own] += self.penalty
        score[own] -= self.penalty * model.coefficients
        scales = self._treat_variances(information, score, noise, expected)
        moves = np.zeros(len(at))
        held = [*self.collinear, *self.unlearned]
        moves[held] = -at[held]
        while True:
            moved, at_end, used = self._solve(information, score - information @ moves, expected, free, further)
            low = [i for i, (lowest, _) in scales.items() if i in further and at[i] + moved[i] < lowest]
            if not low:
                break
            moves[low[0]] = scales[low[0]][0] - at[low[0]]  # at its boundary
            further.remove(low[0])
        moves += moved
        kept = np.ix_(free + further, free + further)
        squares = self._squared_scores(information, score, kept, used, at_end) if model.clusters else None
        self.covariance = np.zeros_like(information)
        self.covariance[kept] = covariance(at_end, noise[kept], squares)
        self.of_noise = np.zeros(len(at))
        self.of_noise[free + further] = covariance(at_end, noise[kept], 0 * at_end).diagonal()
        self.estimates = at + moves
        if model.family == "linear":
            self._finish_linear(moves, score, free, at_end, noise[kept], kept)
        if model.family == "ordinal":
            self._finish_ordinal(moves)
        self._judge(moves, scales, free)

    def _penalty(self, ridge: float, noise: Array) -> Array:
        """Flags for "missing" often agree on all but a few patients, so noise would drive their weights far apart."""
        is_flag = np.array([isinstance(column, Level) and column.level is None for column in self.model.columns])
        is_level = ((self.design == 0) | (self.design == 1)).all(axis=0)
        penalty = ridge * np.where(
            is_level, 1 + is_flag * noise, np.maximum(self.moments.diagonal() - self.moments[0] ** 2, 0)
        )
        penalty[0] = 0
        return penalty * (math.exp(-self.model.further[0]) if self.model.family == "linear" else 1)

    def _swamped(self) -> Array:
        """Flags the gate's columns of thin levels whose score is nearly all noise. It would move the other terms."""
        sums, family, is_level = self.sums, self.model.family, np.isin(self.gate_design, (0, 1)).all(axis=0)
        weight = sums.information.values[0, 0] / sums.rows
        if self.model.site != "none" or not self.is_first:
            weight = self._stand_in(self.gate_design[:, :1], self.eta)[2][0, 0] / sums.rows
        elif sums.observed.values.size:
            mean = max(sums.observed.values[0], 1) / sums.rows
            weight = mean * (1 - mean) if family == "logistic" else mean
        self.max_noise = _MAX_NOISE * (math.exp(self.model.further[0] / 2) if family == "linear" else 1)
        information = weight * sums.rows * (self.weights @ self.gate_design) / self.weights.sum()
        is_swamped = np.sqrt(sums.score.variances[: self.sent]) > self.max_noise * information
        return np.asarray(is_swamped & is_level & (not self.noisy))

    def _information(self, plain: Array) -> Array:
        """For the model's parameters. With fixed site intercepts, the stand-in's own intercept is put back."""
        sent, given, site = self.sent, self.sums.information, self.model.site
        of_intercept = np.outer(plain[0], plain[0]) / plain[0, 0]
        kept = {"none": 1, "fixed": 0, "random": np.clip(given.values[0, 0] / plain[0, 0], 0, 1)}[site]
        expected = np.where(given.exact, given.values, np.diag(given.values.diagonal()))
        expected[:sent, :sent] = plain - (1 - kept) * of_intercept
        if self.model.family == "ordinal":
            rows = derivatives("ordinal", self.y, self.eta, self.model.further, 1)
            whole, size = site_intercepts.information(self.gate_design, self.weights, rows), sent + len(rows.cross.T)
            expected[:size, :size] = whole - (1 - kept) * np.outer(whole[0], whole[0]) / whole[0, 0]
        self.sizes = np.append(plain.diagonal(), expected.diagonal()[sent:])
        if given.exact[0, 0]:  # a few patients' sum of a number is in doubt by about their count times its SD
            self.sizes[1:sent] -= of_intercept.diagonal()[1:]
            is_few = np.isin(self.gate_design, (0, 1)).all(axis=0) & ~given.exact.diagonal()[:sent]
            self.sizes[:sent] *= np.where(is_few, np.minimum(20 * plain.diagonal() / plain[0, 0], 1), 1)
        information = shrunk(given, expected, self.sizes)
        is_known = given.exact.diagonal()[:sent]
        if is_known.any() and not is_known.all():  # keep the thin columns' own information positive
            known, thin = np.flatnonzero(is_known), np.flatnonzero(~is_known)
            own, least = (_given(matrix, thin, known) for matrix in (information, plain))
            information[np.ix_(thin, thin)] += floored(own, least) - own
        self.repaired = information.copy()
        if site == "fixed":
            information[0] = information[:, 0] = 0
            information[:sent, :sent] += of_intercept
        return np.asarray(self.sums.change.T @ information @ self.sums.change)

    def _find_held(
        self, information: Array, expected: Array, collinear: Collection[int], unlearned: Collection[int]
    ) -> None:
        """Column by column: what does it add to the earlier ones, and is that more than its noise?"""
        given, sent = self.sums.information, slice(self.sent)
        score, kept = self.sums.score, [0]
        is_absent = (score.hidden & (score.variances == 0) & ~score.exact)[sent]
        self.collinear, self.unlearned = sorted(collinear), sorted(unlearned)
        for at in range(1, self.columns):
            if at in collinear or at in unlearned:
                continue
            combination = np.zeros(self.columns)
            combination[kept] = -np.linalg.lstsq(information[np.ix_(kept, kept)], information[kept, at])[0]
            combination[at] = 1
            squares = (self.change @ combination) ** 2
            doubt = 2 * squares @ given.variances[sent, sent] @ squares - squares**2 @ given.variances.diagonal()[sent]
            added = combination @ information[: self.columns, : self.columns] @ combination
            own = self.change[:, at] ** 2
            own_doubt = math.sqrt(own @ given.variances[sent, sent] @ own)
            is_noise = self.is_first and added < _NOISE_SDS * math.sqrt(doubt)
            if own @ is_absent or (is_noise and information[at, at] < 2 * _NOISE_SDS * own_doubt):
                self.unlearned.append(at)
            elif is_noise or abs(added) < _COLLINEAR * max(expected[at, at], information[at, at]):
                self.collinear.append(at)
            else:
                kept.append(at)

    def _score(self, plain: Array) -> tuple[Array, Array]:
        """A level's noisy events are kept between ½ and its size less ½. Beyond, the likelihood has no maximum."""
        sums, model, sent = self.sums, self.model, self.sent
        score, variances = sums.score.values.copy(), sums.score.variances.copy()
        is_level = ((self.gate_design == 0) | (self.gate_design == 1)).all(axis=0) & ~sums.score.exact[:sent]
        if model.family in ("logistic", "poisson") and is_level.any():
            events = (self.weights * self.y) @ self.gate_design
            if sums.expected.values.size:
                events = np.where(sums.expected.exact, sums.expected.values, events)
            is_binary = isinstance(self.variables[model.outcome], Category) and not model.offset
            most = np.maximum(self.weights @ self.gate_design - 0.5, 0.5) if is_binary else np.inf
            score[:sent] = np.where(is_level, np.clip(events + score[:sent], 0.5, most) - events, score[:sent])
        # By site, a part that is hidden had about k events at most, or k patients.
        sizes = np.abs(self.gate_design).max(axis=0) ** 2 * max(1, plain[0, 0] / self.weights.sum())
        variances[:sent] += sums.score.hidden[:sent] * np.minimum(plain.diagonal(), (sums.k + MAX_MARGIN) * sizes)
        swamped, own = np.flatnonzero(self.swamped), plain.diagonal()[self.swamped]
        score[swamped] = own * (score[0] / plain[0, 0] - (self.change @ model.coefficients)[swamped])
        variances[swamped] = np.minimum((self.max_noise * own) ** 2, variances[swamped])
        if model.site == "fixed":
            score[0] = variances[0] = 0
        return sums.change.T @ score, sums.change.T @ (variances[:, None] * sums.change)

    def _treat_variances(
        self, information: Array, score: Array, noise: Array, expected: Array
    ) -> dict[int, tuple[float, float]]:
        """Newton's step is poor for a variance t. Use the curvature for which it is exact where every unit's own
        estimate has the same error v. Gives each such parameter's lowest value, and its t + v.
        """
        model, at, columns, rows = self.model, self.model.parameters, self.columns, self.sums.rows
        scales: dict[int, tuple[float, float]] = {}
        units = {}
        if model.family == "linear":  # its step is taken as a share of the residual variance
            information[columns, :columns] = information[:columns, columns] = 0
            own = information[columns, columns] - score[columns]
            information[columns, columns] = own if model.site == "random" and own > rows / 8 else rows / 2
        if model.family == "negative-binomial":
            precisions = 1 / (at[columns] + 1 / self.y)
            scale = (self.weights @ precisions) / (self.weights @ precisions**2)
            scales[columns], units[columns] = (10 * MIN_VARIANCE, scale), self.weights @ precisions**2 / 2
        if model.site == "random":
            precision = 1 / (at[-1] + self.sites / expected[0, 0])
            first, second = self.sums.sites.values if self.sums.sites.exact.all() else (0, 0)
            if not second > 0:
                first, second = self.sites * precision, self.sites * precision**2
            scales[len(at) - 1], units[len(at) - 1] = (MIN_VARIANCE, first / second), second / 2
        for i, (_, scale) in scales.items():
            information[i, i] -= 2 * score[i] / scale
            alone = information[i, i] - information[i, :i] @ np.linalg.lstsq(information[:i, :i], information[i, :i])[0]
            if noise[i, i] or not units[i] / 4 < alone < units[i] * 4:
                information[i] = information[:, i] = 0
                information[i, i] = units[i]
                score[i] /= 1 + 4 * noise[i, i] / (units[i] * scale) ** 2
        return scales

    def _solve(
        self, information: Array, score: Array, expected: Array, free: list[int], further: list[int]
    ) -> tuple[Array, Array, Array]:
        """The moves, and the kept parameters' information at their end and at their start."""
        kept, size = free + further, len(free)
        used, score = information[np.ix_(kept, kept)], score[kept]
        reference = np.diag(np.abs(used.diagonal()) + 1e-9)
        reference[:size, :size] = expected[np.ix_(free, free)]
        if self.model.site == "random":
            of_intercept = np.outer(reference[0], reference[0]) / reference[0, 0]
            reference -= (1 - 1 / (1 + self.model.site_variance * reference[0, 0] / self.sites)) * of_intercept
        reference[size:, size:] /= 100
        used = floored(used, reference, 1e-6 if self.sums.information.exact[0, 0] else 0.2)
        through = np.linalg.solve(used[size:, size:], used[size:, :size]) if further else np.zeros((0, size))
        taken = used[:size, size:] @ through
        design, penalty = self.design[:, free], self.penalty[free]

        def objective(moves: Array) -> tuple[float, Array, Array]:
            value, slope, curvature = self._stand_in(design, self.eta + design @ moves)
            return value - penalty @ moves**2 / 2, slope - penalty * moves, curvature + np.diag(penalty)

        step, curvature = maximise(
            objective,
            np.zeros(size),
            score[:size] - through.T @ score[size:],
            used[:size, :size] - taken,
        )
        moves, at_end = np.zeros(len(information)), used.copy()
        moves[free], at_end[:size, :size] = step, curvature + taken
        moves[further] = np.linalg.solve(used[size:, size:], score[size:]) - through @ step
        return moves, at_end, used

    def _squared_scores(
        self, information: Array, score: Array, kept: tuple[Array, ...], at_start: Array, at_end: Array
    ) -> Array:
        """Carried to the new coefficients as the information is, and scaled by G ÷ (G − 1) for G clusters."""
        sums, given = self.sums, self.sums.squared_scores
        like = self.repaired
        is_known = given.exact.diagonal() if given.exact.diagonal().any() else np.ones(len(like), bool)
        is_known = is_known & (np.arange(len(like)) < self.sent)
        ratio = max(given.values.diagonal()[is_known].sum() / max(like.diagonal()[is_known].sum(), 1e-9), 0.2)
        squares = sums.change.T @ shrunk(given, ratio * like, 3 * ratio * self.sizes) @ sums.change
        clusters = max(2, self.sites if self.model.clusters == "sites" else sums.patients)
        squares = (squares - np.outer(score, score) / clusters)[kept] * clusters / (clusters - 1)
        squares = floored(squares, ratio * at_start, 0 if given.exact.diagonal().all() else 0.3)
        stretch = matching(at_start, at_end)
        return np.asarray(stretch.T @ squares @ stretch)

    def _finish_linear(
        self, moves: Array, score: Array, free: list[int], information: Array, noise: Array, kept: tuple[Array, ...]
    ) -> None:
        """The residual variance at the new coefficients, and the covariance that goes with it."""
        model, at, rows = self.model, self.columns, self.sums.rows
        ratio = max(1 + moves[at] - moves[:at] @ score[:at] / rows, 0.1 if self.noisy else 1e-3)
        used = {"none": len(free), "fixed": len(free) + self.sites - 1, "random": 0}[model.site]
        ratio *= rows / max(rows - used, 1)
        self.estimates[at] = max(model.further[0] + math.log(ratio), -25)
        moves[at] = math.log(ratio) * (model.site == "random")
        if not model.clusters:
            self.covariance[kept] = covariance(information, noise, ratio * information)

    def _finish_ordinal(self, moves: Array) -> None:
        model, columns = self.model, self.columns
        cuts = slice(columns, columns + len(model.further))
        if self.is_first:  # at equal log odds for all, the scores of the cuts give each level's patients
            levels = np.arange(len(model.further) + 2)
            each = derivatives("ordinal", levels, np.full(len(levels), model.coefficients[0]), model.further, 1)
            scores = self.sums.score.values
            sums = [self.sums.rows, scores[0], *scores[self.sent :]]
            counts = np.maximum(np.linalg.solve(np.c_[levels * 0 + 1, each.score, each.further_score].T, sums), 1)
            below, eta = np.cumsum(counts)[:-1] / counts.sum(), self.design[:, 1:] @ self.estimates[1:columns]
            weights, wanted = self.weights / self.weights.sum(), np.log(below / (1 - below))
            found = wanted + weights @ eta
            for _ in range(30):
                share = np.clip(weights @ sigmoid(found - eta[:, None]), 1e-12, 1 - 1e-12)
                found += wanted - np.log(share / (1 - share))
            self.estimates[0], self.estimates[cuts] = -found[0], found[1:] - found[0]
        gaps = np.maximum(
            np.diff([0, *self.estimates[cuts]]), np.diff([0, *model.further]) / (1e3 if self.is_first else 4)
        )
        self.estimates[cuts] = np.cumsum(np.maximum(gaps, 1e-3))

    def _judge(self, moves: Array, scales: Mapping[int, tuple[float, float]], free: list[int]) -> None:
        """What is left is the last step times the relative change that it made in the patients' weights."""
        model, columns, score = self.model, self.columns, self.sums.score
        has_noise = np.abs(self.change).T @ ~score.exact[: self.sent] > 0
        # A largest level takes up the others' noise, which is small beside its own error.
        is_thin = (has_noise & (self.change[0] == 0)) | (self.of_noise > 0.2 * self.covariance.diagonal())[:columns]
        self.thin = [] if self.noisy else [at for at in free if at and is_thin[at]]
        errors = np.sqrt(self.covariance.diagonal().clip(0))
        counts = (errors > 0) & (self.noisy | ~np.pad(has_noise, (0, len(moves) - columns)))
        in_errors = np.abs(moves[counts] / errors[counts]).max(initial=0)
        shares = self.weights / self.weights.sum()
        settled = self.noisy | ~self.gate_design[:, ~score.exact[: self.sent]].any(axis=1)
        change = (shares * settled) @ (self.design @ moves[:columns]) ** 4
        spread = (shares @ (self.eta - shares @ self.eta) ** 4) ** 0.25  # how far the table had to foresee
        relative = 0.01 if model.family == "linear" else change**0.25 / (4 if model.site == "none" else 2)
        relative += self.surprise * min(change**0.25 / max(spread, 1e-9), 1)
        relative += sum(abs(moves[at]) / scale for at, (_, scale) in scales.items() if score.exact[at - len(moves)]) / 2
        relative += np.abs(moves[columns : columns + len(model.further)]).max(initial=0) * (columns not in scales) / 2
        self.distance = float(min(in_errors * min(relative, 1), 1e6))
        if self._is_capped():
            self.distance = max(self.distance, 1.0)
        eta = self.design @ self.estimates[:columns]
        extreme = [shares @ (sign * eta > _SEPARATED_LOG_ODDS) for sign in (1, -1)]
        self.separated = model.family == "logistic" and sum(extreme) > 0.5 and min(extreme) > 0.01

    def _is_capped(self) -> bool:
        beyond: Estimate = self.sums.beyond_cap
        return not self.noisy and bool((beyond.values > 3.5 * np.sqrt(beyond.variances)).any())

    def next_cap(self) -> float:
        """High enough to hold back nobody, and low enough for each level to carry real weight, and for little noise."""
        model, outcome = self.model, self.variables[self.model.outcome]
        eta = self.design @ self.estimates[: self.columns]
        if model.family == "linear" and isinstance(outcome, Number):
            width = (outcome.range[1] - outcome.range[0]) / outcome.spread
            return min(width, 4 * math.exp(self.estimates[self.columns] / 2)) if self.noisy else 2 * width
        if model.family not in ("poisson", "negative-binomial"):
            return 1
        exposure, offset = self.size / self.sums.rows, self.variables.get(model.offset or "")
        means = np.exp(np.minimum(eta, 50)) * (exposure if offset else 1)
        longest = min(offset.range[1] / exposure, 4) if isinstance(offset, Number) else 1
        highest = means[: self.drawn].max() * longest * (1.5 if self.noisy else 3) * (1 if model.site == "none" else 2)
        events = self.sums.rows * (self.weights * means / self.weights.sum()) @ (self.gate_design != 0)
        allowed = 0 if self.noisy else events[events >= self.sums.k].min(initial=events[0]) * 1.5 / self.sums.k
        allowed /= model.weights.max_weight if model.weights else 1
        before = 0 if self.is_first else model.cap * (4 if self._is_capped() else not self.noisy)
        top = outcome.range[1] if isinstance(outcome, Number) else 1
        return max(min(max(highest, allowed, before), top * (1 if self.noisy else 2)), 1e-6)

    def next_site_score(self) -> float:
        return 3 * math.sqrt(self.sums.rows / max(self.sites, 1))


def _given(matrix: Array, wanted: Array, known: Array) -> Array:
    """The information about some columns that is left once others are estimated: a Schur complement."""
    cross = matrix[np.ix_(known, wanted)]
    return np.asarray(
        matrix[np.ix_(wanted, wanted)] - cross.T @ np.linalg.lstsq(matrix[np.ix_(known, known)], cross)[0]
    )
