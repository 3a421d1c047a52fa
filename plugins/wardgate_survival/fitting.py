"""Fitting one proportional hazards model from the network's totals, a round at a time."""

import math
from collections.abc import Mapping

import numpy as np

from wardgate import api

Variables = Mapping[str, api.Number | api.Category]
TOLERANCE = 0.02  # in standard errors
_NOISY_ROUNDS = 3
_EVENTS_FOR_NOISY_BASELINE = 1000  # with fewer, a shared baseline under noise keeps the life table's shape
_RARE_EVENTS = 11  # with fewer expected, a level's moments are mostly noise
_COLLINEAR = 1e-7  # the share of a column that the earlier ones leave unexplained
_PLAUSIBLE_SD = 1.5  # of a scaled coefficient
_MAX_NOISE_SD = 0.5


def cap_for(events: float, patients: float) -> float:
    """A lower cap needs less noise. A higher one leaves less bias, which matters more as the errors shrink."""
    log_events = math.log(max(events, 1))
    return round(min(max(2, 1 + 0.8 * log_events * min(events / max(patients, 1), 1), log_events - 3), 12), 1)


class Sums:
    """One model's totals, with the way from the gate's columns to its own."""

    def __init__(self, output: api.CoxOutput, position: int, *, shared: bool = False) -> None:
        self._figures, self._basis, self._title = output.figures, output.bases[position], f"model {position + 1}"
        self.columns, self.change = output.columns[position], self._basis.change.copy()
        self.events, self.score, self.information = (
            self.vector("events"),
            self.vector("score"),
            self.matrix("information"),
        )
        self.means = self.change.T @ self.events.values / (total := max(float(self.events.values[0]), 1))
        self.total = total
        self.whole_change = self._basis.change
        if not shared:  # a constant has no part in a partial likelihood, so its sums are only noise
            self.change[0] = 0

    def has(self, name: str) -> bool:
        return bool(self._figures.select(f"{self._title}, {name}: ").values.size)

    def vector(self, name: str) -> api.Estimate:
        return self._basis.vector(self._figures, f"{self._title}, {name}")

    def matrix(self, name: str) -> api.Estimate:
        return self._basis.matrix(self._figures, f"{self._title}, {name}")

    def own(self, matrix: api.Array) -> api.Array:
        return np.asarray(self.change.T @ matrix @ self.change)

    def lacks(self, flags: api.Array) -> api.Array:
        """Which of the model's columns are made of any flagged column of the gate's."""
        return np.asarray(np.abs(self.change).T @ flags > 0)


class Fit(api.Record):
    """Position 0 is the constant, which stays at 0 unless the baseline is shared."""

    model: api.Hazards
    rounds: int = 0
    covariance: api.Floats = np.zeros((0, 0))  # with the noise. Zero for what is held
    means: api.Floats = np.zeros(0)  # of each column, among the events
    spread: float = 0  # the SD of the log hazard ratio among those at risk
    distance: float = 1e6  # how far an estimate may still be from the maximum, in standard errors
    collinear: tuple[int, ...] = ()  # columns held at 0: they follow from others, or from the site
    unlearned: tuple[int, ...] = ()  # columns held at their start: their sums were hidden, or mostly noise
    thin: tuple[int, ...] = ()
    exact: bool = False
    noisy: bool = False  # whether every score had noise
    partial: bool = False  # whether some site's part of a sum was hidden

    @property
    def held(self) -> list[int]:
        return sorted({*self.collinear, *self.unlearned, *([] if self.model.shared else [0])})

    @property
    def is_done(self) -> bool:
        return self.rounds >= _NOISY_ROUNDS + self.model.shared if self.noisy else self.distance < TOLERANCE

    def advance(self, variables: Variables, sums: Sums) -> "Fit":
        model, at = self.model, self.model.coefficients
        score, noise = self._score(sums), sums.own(np.diag(sums.score.variances))
        design, weights = self._stand_in(variables, sums, score)
        centred = design - (0 if model.shared else weights @ design)
        expected = centred.T * weights @ centred * sums.total
        expected += np.diag(1e-6 * expected.diagonal() + 1e-9)
        information = sums.own(api.modelling.shrunk(sums.information, expected))
        design, expected = centred @ sums.change, sums.own(expected)
        is_noisy = sums.lacks(~sums.score.exact)
        fit = self._holding(sums, information, is_noisy)
        if not (free := [column for column in range(len(at)) if column not in fit.held]):
            return fit.replace(rounds=self.rounds + 1, distance=0, covariance=0 * noise, means=sums.means)
        kept, noisy = np.ix_(free, free), bool(is_noisy[free].all())
        is_known = sums.information.exact[1:, 1:].all()
        used = api.modelling.floored(information[kept], expected[kept], 1e-6 if is_known else 0.3)
        of_noise = api.modelling.covariance(used, noise[kept], 0 * used)
        # A coefficient that is mostly noise would sway the others. So it is drawn towards 0, and then left where it is.
        doubted = np.array([column > 0 for column in free]) / _PLAUSIBLE_SD**2
        target = at[free] + np.linalg.solve(used, (sums.change.T @ score)[free])
        score = used @ (np.linalg.solve(np.eye(len(free)) + of_noise * doubted, target) - at[free])
        moving = ~(is_noisy[free] & (of_noise.diagonal() > _MAX_NOISE_SD**2)) | noisy | (not self.rounds)
        design, moves = design[:, free], np.zeros(len(free))
        objective = _objective(design[:, moving], weights, sums.total, shared=model.shared)
        moves[moving], at_end = api.modelling.maximise(
            objective, moves[moving], score[moving], used[np.ix_(moving, moving)]
        )
        newton = np.linalg.solve(used[np.ix_(moving, moving)], score[moving])
        if (np.abs(moves[moving]) > np.abs(newton) + 0.5)[is_noisy[free][moving]].any():
            moves[moving] = newton  # noise has left the stand-in without a maximum
        at_end = at_end if is_known else used  # the noisy copy is already the information at the maximum
        sampling = api.modelling.covariance(at_end, 0 * used, self._squares(sums, kept, used, at_end))
        found = at[free] + moves
        if noisy and self.noisy and (times := self.rounds - model.shared) > 1:  # each round's noise is fresh
            found, of_noise = (found + (times - 1) * at[free]) / times, of_noise / times
        estimates, covariance = at.copy(), np.zeros_like(noise)
        estimates[free], covariance[kept] = found, sampling + of_noise

        # What is left is the last step times the relative change that it made in the patients' risks.
        settled = noisy | ~is_noisy[free]
        in_errors = np.abs((found - at[free]) / np.sqrt(covariance.diagonal()[free]))[settled].max()
        relative = float(weights @ (design[:, settled] @ (found - at[free])[settled]) ** 4) ** 0.25
        return fit.replace(
            model=model.replace(coefficients=api.rounded(estimates, 8)),
            rounds=self.rounds + 1,
            covariance=covariance,
            means=sums.means,
            spread=self.spread if model.shared else math.sqrt(found @ at_end @ found / sums.total),
            distance=min((in_errors + 1) * min(relative / 4, 1), 1e6) if self.rounds else 1e6,
            thin=()
            if noisy
            else tuple(
                c
                for c, own in zip(free, of_noise.diagonal(), strict=True)
                if is_noisy[c] and own > 0.05 * covariance[c, c]
            ),
            exact=not is_noisy[free].any(),
            noisy=noisy,
            partial=bool(sums.score.hidden.any()),
        )

    def _score(self, sums: Sums) -> api.Array:
        """Noise must not leave a level with no events, or none expected: the likelihood would have no maximum."""
        score = sums.score.values.copy()
        score[0] *= self.model.shared
        events = np.clip(sums.events.values, 0.5, max(sums.total - 0.5, 0.5))
        limits = -0.9 * (sums.total - events), 0.9 * events
        return np.where(_is_level(sums) & ~sums.score.exact, np.clip(score, *limits), score)

    def _stand_in(self, variables: Variables, sums: Sums, score: api.Array) -> tuple[api.Array, api.Array]:
        """Rows like those at risk, in the gate's columns, and their weights. Under noise they are like the events."""
        means, matrix = (
            (sums.events.values - score * sums.score.exact) / sums.total,
            sums.information.values / sums.total,
        )
        if not self.model.shared:  # a noisy correlation is believed only as far as it is plausible
            sizes = np.maximum(sums.information.values.diagonal(), 1)
            matrix = api.modelling.shrunk(sums.information, np.diag(sizes), 2 * sizes) / sums.total
        least = min(1 / sums.total, 0.1)
        means = np.where(_is_level(sums), np.clip(means, least, 1 - least), means)
        means[0] = 1
        if self.model.shared:
            moments = matrix / max(matrix[0, 0], 0.1)
        else:
            matrix[0] = matrix[:, 0] = 0
            moments = matrix + np.outer(means, means)
        doubts = np.sqrt(sums.information.variances.diagonal()) / sums.total
        np.fill_diagonal(moments, np.where(_is_level(sums), means, np.maximum(moments.diagonal(), means**2 + doubts)))
        moments[0] = moments[:, 0] = means
        table = api.modelling.draw_table(
            variables,
            self.model.columns,
            sums.whole_change.T @ moments @ sums.whole_change,
            min(_RARE_EVENTS * least, 0.1),
        )
        return api.build(sums.columns, table.rows), table.weights

    def _holding(self, sums: Sums, information: api.Array, is_noisy: api.Array) -> "Fit":
        """Column by column: does it add anything to the earlier ones?"""
        score = sums.score
        unlearned = {*self.unlearned, *np.flatnonzero(sums.lacks(score.hidden & (score.variances == 0))).tolist()}
        if self.model.shared and sums.total < _EVENTS_FOR_NOISY_BASELINE:
            time = self.model.columns[-1].uses
            unlearned |= {at for at, column in enumerate(self.model.columns) if column.uses == time and is_noisy[at]}
        collinear, kept = set(self.collinear), list[int]()
        for at in range(not self.model.shared, len(information)):
            if at in unlearned or at in collinear or is_noisy[at]:
                continue
            row = information[at][kept]
            taken = row @ np.linalg.lstsq(information[np.ix_(kept, kept)], row)[0]
            if information[at, at] - taken < _COLLINEAR * max(information[at, at], 1e3):
                collinear.add(at)
            else:
                kept.append(at)
        return self.replace(collinear=tuple(sorted(collinear)), unlearned=tuple(sorted(unlearned)))

    def _squares(self, sums: Sums, kept: tuple[api.Array, ...], at_start: api.Array, at_end: api.Array) -> api.Array:
        """The variance of the score: with weights the robust one, carried to the new coefficients."""
        if not self.model.weights:
            return at_end
        given = sums.matrix("squared scores")
        squares = api.modelling.floored(
            sums.own(given.values)[kept], at_start, 1e-6 if given.exact[1:, 1:].all() else 1
        )
        stretch = api.modelling.matching(at_start, at_end)
        return np.asarray(stretch.T @ squares @ stretch)


def _objective(design: api.Array, weights: api.Array, events: float, *, shared: bool) -> api.modelling.Objective:
    """The stand-in rows as one risk set."""

    def objective(moves: api.Array) -> tuple[float, api.Array, api.Array]:
        risks = weights * np.exp(np.clip(design @ moves, -100, 100))
        if shared:
            return -events * risks.sum(), -events * risks @ design, events * design.T * risks @ design
        shares = risks / risks.sum()
        about = design - shares @ design
        return -events * math.log(risks.sum()), -events * shares @ design, events * about.T * shares @ about

    return objective


def _is_level(sums: Sums) -> api.Array:
    factors = (column.factors if isinstance(column, api.Product) else (column,) for column in sums.columns)
    return np.array([all(isinstance(factor, api.Level) for factor in its) for its in factors])
