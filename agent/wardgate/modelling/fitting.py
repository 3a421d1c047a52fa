"""Fitting one regression from the network's totals, a round at a time."""

import math
from collections.abc import Collection
from typing import Any, Literal, Self

import numpy as np

from wardgate.modelling import glm_asking, glm_diagnostics
from wardgate.modelling.glm_round import FirstRound, Round
from wardgate.modelling.glm_step import MIN_SITE_VARIANCE, Step, take_step
from wardgate.modelling.optimiser import PRIOR_SD, without_effect
from wardgate.modelling.stand_in import Variables
from wardgate.modelling.sums import Sums
from wardgate_gate.arrays import Array, Floats, rounded
from wardgate_gate.models.columns import Column
from wardgate_gate.models.families import COUNT_FAMILIES, Family
from wardgate_gate.record import Record
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.variables import Category, Number

_ASK_AGAIN = 2  # a distance, in standard errors, at which another round is asked for
_NEAR = 0.5  # a distance at which the estimates are better than a round at other coefficients would make them
_FIRST_DISTANCE = 2  # about that of the first round's estimates, which is not measured
_LOWER_CAP = 0.6  # as a share of one that shut a lock. A group's patients who carry weight rise in inverse proportion

ShutLock = Literal["cap", "weight"]  # some patient's mean is over the cap, or too few in a group carry weight


class Fitting(Record):
    """Keep it in the method's state, and put `asked` in the task:

        fitting = Fitting.start(design.variables, "logistic", "death", terms.columns)
        draft = specialised.Regression(models=(fitting.asked,))         # at each site
        fitting = fitting.advance(design.variables, Sums(total), sites)  # then ask again, while `distance` is too large

    The estimates are `model.parameters`, for the model's own columns and then any further parameters.
    """

    model: Glm
    ridge: float = 0  # an L2 penalty on the log-likelihood: on each level, and on each SD of a number
    for_inference: bool = False  # whether to guard the intervals against noise, at some cost to predictions
    rounds: int = 0
    ask_at: Floats = np.zeros(0)  # the coefficients for the next round's sums, where they are not the estimates
    first: FirstRound | None = None
    covariance: Floats = np.zeros((0, 0))  # with the noise. Zero for what is held
    distance: float = glm_diagnostics.UNKNOWN_DISTANCE  # of an estimate from the maximum, in standard errors
    collinear: tuple[int, ...] = ()  # columns held at 0, because they follow from earlier ones
    unlearned: tuple[int, ...] = ()  # columns held at 0, because too few patients have them
    references: tuple[int, ...] = ()  # levels held at 0, because nobody has their category's first level
    thin: tuple[int, ...] = ()  # columns whose own sums had noise, in a fit that is otherwise exact
    exact: bool = False  # whether no score had noise
    noisy: bool = False  # whether every score had
    smaller_slopes: Literal["never", "next", "earlier"] = "never"  # when it asks at those, to keep under the cap
    light: tuple[int, ...] = ()  # the gate's columns that had noise only because too few patients carry weight
    set_aside: ShutLock | None = None  # why the last round was not used
    lost: tuple[int, ...] = ()  # the gate's columns whose shut locks have cost a round
    max_cap: float | None = None  # to open those
    is_stuck: bool = False  # whether a lock stays shut at the estimates, so that no further round can help
    separated: bool = False  # whether the predictors seem to decide the outcome

    @classmethod
    def start(
        cls, variables: Variables, family: Family, outcome: str, columns: tuple[Column, ...], **fields: Any
    ) -> Self:
        """With every patient weighing alike, so that the first information is X′X. `fields` are those of `Glm`."""
        variable, coefficients = variables[outcome], np.zeros(len(columns))
        further, cap = [0.5] if family == "negative-binomial" else [], 1.01
        offset = variables.get(fields.get("offset") or "")
        if isinstance(offset, Number):
            coefficients[0] = -math.log(offset.range[1])
        if family == "linear" and isinstance(variable, Number):
            further, cap = [0], max(abs(end - variable.origin) for end in variable.range) / variable.spread * 1.01
        if family == "ordinal" and isinstance(variable, Category):
            below = np.arange(1, len(variable.levels))
            cuts = np.log(below / below[::-1])
            coefficients[0], further = -cuts[0], rounded(cuts[1:] - cuts[0]).tolist()
        start = {"coefficients": rounded(coefficients), "further": tuple(further), "cap": float(rounded(cap))}
        return cls(model=Glm(family=family, outcome=outcome, columns=columns, **start | fields))

    @property
    def asked(self) -> Glm:
        """The model whose sums the next round needs. The first round's is the plainest."""
        if self.rounds:
            model = self.model.replace(cap=min(self.model.cap, self.max_cap)) if self.max_cap else self.model
            return model.replace(coefficients=self.ask_at) if self.ask_at.size else model
        plain = {"family": "poisson", "further": ()} if self.model.family == "negative-binomial" else {}
        return self.model.replace(site="none", clusters=None, compares_sites=False, **plain)

    @property
    def moments(self) -> Array:
        assert self.first
        return self.first.moments

    @property
    def size(self) -> float:
        assert self.first
        return self.first.size

    @property
    def held(self) -> list[int]:
        return sorted({*self.collinear, *self.unlearned})

    def advance(self, variables: Variables, sums: Sums, sites: int, hold: Collection[int] = ()) -> Self:
        """After the total of `asked`, over so many sites. `hold` names further columns to keep at 0."""
        round_ = Round(self.asked, variables, sums, sites, self.first, hold, self.references)
        if self.rounds and not self.noisy and sums.is_beyond_cap(round_.model):  # the noise would undo the exact rounds
            return self._after_shut_lock(round_) if self.max_cap else self._with_smaller_slopes(round_)
        unlearned = {*self.unlearned, *self.references, *hold}
        step = take_step(round_, self.collinear, unlearned, self.ridge, PRIOR_SD if self.for_inference else None)
        if self._is_setback(round_, step):
            return self._after_shut_lock(round_)
        coefficients, others = np.split(rounded(step.estimates, 8), [round_.columns])
        cap, without = glm_asking.next_request(round_, step)
        without &= self.for_inference or self.model.family == "linear"
        model = self.model.replace(
            coefficients=coefficients,
            further=tuple(others[: len(round_.model.further)].tolist()) or self.model.further,
            cap=float(f"{cap:.3g}"),
            max_site_score=float(f"{3 * math.sqrt(sums.rows / max(sites, 1)):.3g}"),
        )
        distance = glm_diagnostics.distance_left(round_, step) if self.rounds else self.distance
        if glm_diagnostics.is_saturated(self.model) and sums.score.exact.all() and not step.is_shortened:
            distance = 0
        if round_.model.site == "random":
            model = model.replace(site_variance=float(others[-1]))
        elif model.site == "random" and model.family == "linear":  # start at a twentieth of the residual variance
            start = float(rounded(0.05 * math.exp(model.further[0]), 8))
            model = model.replace(site_variance=max(MIN_SITE_VARIANCE, start))
        had_effect = np.abs(round_.change @ round_.model.coefficients) > 1e-6
        if model.family != "logistic" and (without & had_effect & round_.has_noise).any():  # that put noise on all sums
            distance = max(distance, _ASK_AGAIN)
        ask_at = without_effect(coefficients, round_.change, without) if without.any() else coefficients
        if glm_asking.may_pass_cap(round_, step, cap):
            ask_at = rounded(glm_asking.nearer_to_zero(round_, ask_at), 8)
        return self.replace(
            model=model,
            ask_at=np.zeros(0) if ask_at is coefficients else ask_at,
            rounds=self.rounds + 1,
            first=round_.first,
            smaller_slopes="never" if self.smaller_slopes == "never" else "earlier",
            covariance=step.covariance,
            distance=distance,
            collinear=tuple(step.collinear),
            unlearned=tuple(step.unlearned),
            thin=tuple(glm_diagnostics.thin_columns(round_, step)),
            light=tuple(round_.light),
            set_aside=None,
            exact=bool(sums.score.exact.all()),
            noisy=round_.is_noisy,
            separated=glm_diagnostics.is_separated(round_, step),
        )

    def _is_setback(self, round_: Round, step: Step) -> bool:
        """Whether a lock that was open has shut, and its noise is more than the error that the estimates have left."""
        has_shut = not set(round_.light) <= set(self.light)
        if not (self.for_inference and has_shut) or glm_diagnostics.is_separated(round_, step):
            return False
        left = self.distance
        if left == glm_diagnostics.UNKNOWN_DISTANCE:
            # The first estimates cannot be reported, so only a round that a lower cap would mend is given up.
            if self.lost or round_.has_exact_information or self.model.family not in COUNT_FAMILIES:
                return False
            left = _FIRST_DISTANCE
        exact = [at for at in range(1, round_.columns) if at not in self.thin and self.covariance[at, at]]
        return glm_diagnostics.added_error(step, self.covariance, exact) > left

    def _after_shut_lock(self, round_: Round) -> Self:
        """Keeps the estimates. It tries a lower cap, and then no coefficient on the columns whose locks were shut."""
        lost = tuple(sorted({*self.lost, *round_.light}))
        kept = self.replace(rounds=self.rounds + 1, set_aside="weight", lost=lost, max_cap=None)
        if not self.lost and self.model.family in COUNT_FAMILIES:
            return kept.replace(max_cap=float(f"{_LOWER_CAP * round_.model.cap:.3g}"))
        if self.max_cap and self.distance > _NEAR:
            # Over the cap every lock is shut, which says nothing about the columns.
            lost = self.lost if round_.is_noisy else lost
            is_lost = np.isin(np.arange(round_.sent), lost) & round_.is_level
            is_lost[0] = False
            return kept.replace(lost=lost, ask_at=without_effect(round_.model.coefficients, round_.change, is_lost))
        return kept.replace(is_stuck=True)

    def _with_smaller_slopes(self, round_: Round) -> Self:
        """A first step often overshoots. If the cap is passed again after a better one, the estimates must stand."""
        kept = self.replace(rounds=self.rounds + 1, set_aside="cap")
        if self.smaller_slopes == "earlier" or self.distance <= _NEAR:
            return kept.replace(is_stuck=True)
        ask_at, distance = (
            rounded(glm_asking.nearer_to_zero(round_, round_.model.coefficients), 8),
            max(self.distance, _ASK_AGAIN),
        )
        return kept.replace(ask_at=ask_at, distance=distance, smaller_slopes="next")
