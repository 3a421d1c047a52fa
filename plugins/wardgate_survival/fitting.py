"""Fitting one proportional hazards model from the network's totals, a round at a time."""

import math
from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_survival import stand_in, step
from wardgate_survival.levels import CELL_ERROR, Forecast, Levels, Patients, new_references
from wardgate_survival.sums import NOISE_SDS, Sums

MIN_CAP, MAX_CAP = 2, 12
TOLERANCE = 0.02  # in standard errors
_NOISY_ROUNDS = 3
_EVENTS_FOR_NOISY_BASELINE = 1000  # with fewer, a shared baseline under noise keeps the life table's shape
_RETREAT = 0.6  # the share of a step that is kept, where its end gave no usable sums
_EVENTS_PER_CAP = 40  # the cap's own lock needs about 10 events for each unit of it
_MAX_STEP = 3  # as the root mean square change in the log hazard
_NEAR = 1  # standard errors: estimates this near to the maximum are better than those from noisy sums


def cap_for(events: float, patients: float) -> float:
    """On a patient's expected events, in noisy sums.

    A lower cap needs less noise. A higher one leaves less bias, which matters more as the errors shrink.
    """
    log_events = math.log(max(events, 1))
    share_with_event = min(events / max(patients, 1), 1)
    return round(min(max(MIN_CAP, 1 + 0.8 * log_events * share_with_event, log_events - 3), MAX_CAP), 1)


class Fit(api.Record):
    """Position 0 is the constant, which stays at 0 unless the baseline is shared."""

    model: specialised.Hazards
    rounds: int = 0
    ask_at: api.Floats = np.zeros(0)  # the coefficients for the next round's sums, where they are not the estimates
    covariance: api.Floats = np.zeros((0, 0))  # with the noise. Zero for what is held
    means: api.Floats = np.zeros(0)  # of each column, among the events
    moments: api.Floats = np.zeros((0, 0))  # of the predictors among the events, from the last stratified round
    event_times: api.Floats = np.zeros(0)  # evenly spaced quantiles, for a shared baseline
    spread: float = 0  # the SD of the log hazard ratio among those at risk
    distance: float = modelling.UNKNOWN_DISTANCE  # of an estimate from the maximum, in standard errors
    collinear: tuple[int, ...] = ()  # columns held at 0: they follow from others or, within strata, from the site
    unlearned: tuple[int, ...] = ()  # columns held at their start: their sums were hidden, or mostly noise
    forecast: Forecast | None = None  # for the next round
    surplus: float = 0  # of expected events in the levels that have few, in the last round
    drift: api.Floats = np.zeros(0)  # what to add to each estimate, for each of those events
    references: tuple[int, ...] = ()  # levels held at 0, because nobody has their category's first level
    thin: tuple[int, ...] = ()
    exact: bool = False
    noisy: bool = False  # whether every score had noise
    partial: bool = False  # whether some site's part of a sum was hidden
    used_at: api.Floats = np.zeros(0)  # the coefficients of the last round that was used, or safe ones
    min_cap: float = 0  # once some patient's expected events have passed the usual one
    is_set_aside: bool = False  # whether the last round was not used

    @property
    def asked(self) -> specialised.Hazards:
        return self.model.replace(coefficients=self.ask_at) if self.ask_at.size else self.model

    @property
    def held(self) -> list[int]:
        return sorted({*self.collinear, *self.unlearned, *self.references, *([] if self.model.shared else [0])})

    @property
    def is_within_noise(self) -> bool:
        """Whether its last step was no more than each round's fresh noise explains."""
        return self.noisy and not NOISE_SDS < self.distance < modelling.UNKNOWN_DISTANCE

    @property
    def is_done(self) -> bool:
        if self.noisy:  # a shared baseline starts from the life table, and so needs a round more
            return self.rounds >= _NOISY_ROUNDS + int(self.model.shared)
        return self.distance < TOLERANCE

    def advance(self, variables: modelling.Variables, sums: Sums, patients: Patients) -> "Fit":
        """After the total of `asked`."""
        if self._is_setback(sums):
            return self._with_shorter_step(sums)
        model, levels = self.asked, Levels(sums, patients, self.forecast)
        sums, score = levels.sums, step.usable_score(levels.sums)
        if model.shared:
            design, weights = stand_in.shared(variables, model.columns, sums, self.moments, self.event_times)
        else:
            design, weights = stand_in.stratified(variables, model.columns, sums, score)
        weights = levels.reweighted(design, weights)
        centred = design if model.shared else design - weights @ design
        expected = centred.T * weights @ centred * sums.total_events
        expected += np.diag(1e-6 * expected.diagonal() + 1e-9)
        information = sums.in_own_columns(levels.completed(modelling.shrunk(sums.information, expected), expected))
        fit = self._with_held_columns(sums, patients)
        fit = fit.replace(rounds=self.rounds + 1, means=sums.means, used_at=model.coefficients, is_set_aside=False)
        if not model.shared:
            fit = fit.replace(moments=stand_in.moments_of(sums, np.zeros(len(sums.columns))))
        free = [column for column in range(len(model.columns)) if column not in fit.held]
        if not free:
            return fit.replace(distance=0, covariance=np.zeros_like(information))

        # From here on, arrays are for the free columns.
        block, change, at = np.ix_(free, free), sums.change[:, free], model.coefficients[free]
        rows, has_noise = centred @ change, sums.made_of(~sums.score.exact)[free]
        is_noisy = bool(has_noise.all()) and not levels.thin
        has_exact_information = not sums.information.variances.diagonal()[1:].any()
        has_exact_information &= bool(sums.information.exact[1:, 1:].all())
        floor = 0.3 if not has_exact_information else step.MIN_SHARE if sums.information.variances.any() else 1e-6
        at_start = step.floored(information[block], change.T @ expected @ change, floor, has_noise)
        of_score = change.T @ levels.noise @ change
        prior = change.T @ step.prior_precision(sums) @ change
        score = step.with_prior(change.T @ score, at_start, modelling.sandwich(at_start, of_score) @ prior, at)
        objective = step.likelihood_of(rows, weights, sums.total_events, shared=model.shared)
        # A level with almost no events lies far beyond Newton's step, and `Levels` has given it a maximum.
        is_bounded = ~sums.made_of(~sums.score.exact & ~sums.is_level)[free] & (not is_noisy)
        slack = np.where(has_noise, np.where(is_bounded, 5, 0.5), np.inf)
        moves, at_end = step.take(objective, rows, score, at_start, slack)
        # Noise can leave a direction with no curvature, and a step in it without end.
        found = at + moves / max(math.sqrt(weights @ (rows @ moves) ** 2) / _MAX_STEP, 1)
        if is_noisy:  # the noisy copy is already the information at the maximum
            at_end = at_start
        of_noise = modelling.sandwich(at_end, of_score)
        unconfined, of_noise = of_noise.diagonal(), step.confined(of_noise, prior, has_noise)
        of_sampling = modelling.sandwich(at_end, step.score_covariance(model, sums, free, at_start, at_end))
        unmeasured = levels.unmeasured * of_sampling
        averaged = self.rounds - int(model.shared)
        if is_noisy and self.noisy and averaged > 1:  # each round's noise is fresh
            found, of_noise = at + (found - at) / averaged, of_noise / averaged

        estimates, covariance = self.model.coefficients.copy(), np.zeros_like(information)
        estimates[free], covariance[block] = found, of_sampling + of_noise + unmeasured
        drift = self._drift(estimates, levels, np.array(free)[unconfined < 0.2 * of_sampling.diagonal()])
        estimates += levels.surplus * drift
        if not is_noisy:
            modelling.check_steepness(variables, sums.columns, sums.change @ estimates)
        found, variances = estimates[free], covariance.diagonal()[free]
        # Each round's noise is fresh, and what that explains is no lack of convergence.
        shift = at_start @ (found - (at if self.is_set_aside else self.model.coefficients[free]))
        by_noise = NOISE_SDS * np.sqrt(2 * of_score.diagonal()) + np.sqrt(levels.unmeasured * at_start.diagonal())
        counted_moves = found - at if is_noisy else np.linalg.solve(at_start, shift - shift.clip(-by_noise, by_noise))
        # An estimate takes up noise from other columns too, such as those of a thin first level.
        is_thin = unconfined + unmeasured.diagonal() > np.where(has_noise, 0.05, 0.2) * variances
        is_thin = (is_thin | step.has_noisy_error(sums.information, change, at_end)) & (not is_noisy)
        # A thin level's coefficient makes the gate put noise on every sum, so the stand-in supplies its effect instead.
        is_tiny = ~sums.score.exact & (expected.diagonal() < 3 * sums.k) & (not is_noisy)
        is_tiny &= ~self._is_baseline(sums.columns)
        ask_at, forecast = levels.to_ask(model.coefficients, estimates, is_tiny, design, weights)
        distance = step.distance_left(counted_moves, variances, rows, weights) if self.rounds else self.distance
        are_both_exact = self.exact and has_exact_information and not has_noise.any()
        if are_both_exact and self.used_at.size and fit.held == self.held:
            now = modelling.sandwich(at_start, step.score_covariance(model, sums, free, at_start, at_start))
            last_moves = at - self.used_at[free]
            distance = max(distance, step.forecast_lag(self.covariance[block], now, last_moves, moves))
        return fit.replace(
            model=model.replace(coefficients=api.rounded(estimates, 8)),
            ask_at=ask_at if has_noise.any() and not is_noisy else np.zeros(0),
            covariance=covariance,
            spread=self.spread if model.shared else math.sqrt(found @ at_end @ found / sums.total_events),
            distance=distance,
            forecast=forecast,
            surplus=levels.surplus,
            drift=drift,
            thin=tuple(np.array(free)[is_thin].tolist()),
            exact=not has_noise.any(),
            noisy=is_noisy,
            partial=bool(sums.score.hidden.any()),
        )

    def _drift(self, estimates: api.Array, levels: Levels, precise: api.Array) -> api.Array:
        """What to add to the `precise` predictors' estimates, for each event of the surplus.

        The stand-in takes a level with few events to be like the other patients. Where it is not, those estimates move
        as the surplus falls between rounds, and the secant carries them on to no surplus.
        """
        drift, at = np.zeros(len(estimates)), precise[(precise > 0) & (precise < len(self.moments))]
        drift[: len(self.drift)] = self.drift
        fall, moves = self.surplus - levels.surplus, estimates + levels.surplus * drift - self.model.coefficients
        if fall > levels.sums.k:  # a smaller one may be noise
            drift[at] += moves[at] / fall
        return drift

    def _is_setback(self, sums: Sums) -> bool:
        """Whether this round's noise would undo the earlier ones. A step often overshoots along a skewed predictor."""
        if not self.used_at.size or self.noisy:
            return False
        if sums.is_beyond_cap:
            return True
        has_noise = np.delete(sums.made_of(~sums.score.exact), self.held)
        return bool(self.exact and has_noise.any() and (self.distance < _NEAR or self.is_set_aside))

    def _with_shorter_step(self, sums: Sums) -> "Fit":
        """Keeps the estimates, and asks nearer to the last round that was used."""
        ask_at = self.used_at + _RETREAT * (self.asked.coefficients - self.used_at)
        may_raise = self.exact and sums.score.exact.all()  # a higher cap adds to any noise, and may shut its lock
        return self.replace(
            rounds=self.rounds + 1 if self.rounds else 0,  # a shared baseline may have no estimates yet
            ask_at=api.rounded(ask_at, 8),
            min_cap=round(min(sums.total_events / _EVENTS_PER_CAP, MAX_CAP), 1) if may_raise else 0,
            forecast=self.forecast and self.forecast.replace(errors=self.forecast.errors + CELL_ERROR),
            is_set_aside=True,
        )

    def _with_held_columns(self, sums: Sums, patients: Patients) -> "Fit":
        """Holds each column whose sums are of no use or, at first, that adds nothing to the ones before it."""
        columns, has_noise = self.model.columns, sums.made_of(~sums.score.exact)
        is_baseline = self._is_baseline(columns)
        unlearned = {at for at in self.unlearned if not is_baseline[at]}  # a later round may be exact
        unlearned |= set(np.flatnonzero(sums.made_of(sums.is_absent)).tolist())
        if sums.total_events < _EVENTS_FOR_NOISY_BASELINE:
            unlearned |= set(np.flatnonzero(is_baseline & has_noise).tolist())
        fit = self.replace(unlearned=tuple(sorted(unlearned)))
        if self.rounds:  # later sums have more noise
            return fit
        references = self.references if self.model.shared else new_references(columns, sums, patients)
        collinear, kept, sent = list[int](), list[int](), sums.in_own_columns(sums.information.values)
        for at in range(0 if self.model.shared else 1, len(columns)):
            if at in unlearned or at in references or has_noise[at]:
                continue
            # Two levels that never meet have noise in their entry, which must not pass for information.
            residual = modelling.unexplained(sent, at, kept)
            least = NOISE_SDS * modelling.noise_in_form(sums.information.variances, sums.change @ residual)
            adds = residual @ sent @ residual >= least + modelling.COLLINEAR * max(sent[at, at], 1e3)
            (kept if adds or (self.model.shared and at not in self.collinear) else collinear).append(at)
        return fit.replace(collinear=tuple(collinear), references=references)

    def _is_baseline(self, columns: Sequence[api.Column]) -> api.Array:
        """Flags a shared baseline's splines of time."""
        return np.array([self.model.shared and column.uses == self.model.columns[-1].uses for column in columns])
