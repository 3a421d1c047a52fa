"""Fitting one regression from the network's totals, a round at a time."""

import math
from collections.abc import Collection
from typing import Any, Self

import numpy as np

from wardgate.modelling import glm_diagnostics
from wardgate.modelling.glm_round import Round
from wardgate.modelling.glm_step import MIN_SITE_VARIANCE, take_step
from wardgate.modelling.optimiser import PRIOR_SD, without_effect
from wardgate.modelling.stand_in import Variables
from wardgate.modelling.sums import Sums
from wardgate_gate.arrays import Floats, rounded
from wardgate_gate.models.columns import Column
from wardgate_gate.models.families import Family
from wardgate_gate.record import Record
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.variables import Category, Number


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
    moments: Floats = np.zeros((0, 0))  # the mean of x·x′, from the first round
    size: float = 0  # the patients, their weights or their time at risk, from the first round
    covariance: Floats = np.zeros((0, 0))  # with the noise. Zero for what is held
    distance: float = glm_diagnostics.UNKNOWN_DISTANCE  # of an estimate from the maximum, in standard errors
    collinear: tuple[int, ...] = ()  # columns held at 0, because they follow from earlier ones
    unlearned: tuple[int, ...] = ()  # columns held at 0, because too few patients have them
    references: tuple[int, ...] = ()  # levels held at 0, because nobody has their category's first level
    thin: tuple[int, ...] = ()  # columns whose own sums had noise, in a fit that is otherwise exact
    exact: bool = False  # whether no score had noise
    noisy: bool = False  # whether every score had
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
            return self.model.replace(coefficients=self.ask_at) if self.ask_at.size else self.model
        plain = {"family": "poisson", "further": ()} if self.model.family == "negative-binomial" else {}
        return self.model.replace(site="none", clusters=None, compares_sites=False, **plain)

    @property
    def held(self) -> list[int]:
        return sorted({*self.collinear, *self.unlearned})

    def advance(self, variables: Variables, sums: Sums, sites: int, hold: Collection[int] = ()) -> Self:
        """After the total of `asked`, over so many sites. `hold` names further columns to keep at 0."""
        moments = self.moments if self.rounds else None
        round_ = Round(self.asked, variables, sums, sites, moments, self.size, hold, self.references)
        unlearned = {*self.unlearned, *self.references, *hold}
        step = take_step(round_, self.collinear, unlearned, self.ridge, PRIOR_SD if self.for_inference else None)
        coefficients, others = np.split(rounded(step.estimates, 8), [round_.columns])
        model = self.model.replace(
            coefficients=coefficients,
            further=tuple(others[: len(round_.model.further)].tolist()) or self.model.further,
            cap=float(f"{glm_diagnostics.next_cap(round_, step):.3g}"),
            max_site_score=float(f"{3 * math.sqrt(sums.rows / max(sites, 1)):.3g}"),
        )
        if round_.model.site == "random":
            model = model.replace(site_variance=float(others[-1]))
        elif model.site == "random" and model.family == "linear":  # start at a twentieth of the residual variance
            start = float(rounded(0.05 * math.exp(model.further[0]), 8))
            model = model.replace(site_variance=max(MIN_SITE_VARIANCE, start))
        # A tiny level's coefficient makes the gate put noise on every sum, so the stand-in supplies its effect instead.
        tiny = glm_diagnostics.tiny_levels(round_) & self.for_inference
        return self.replace(
            model=model,
            ask_at=without_effect(coefficients, round_.change, tiny) if tiny.any() else np.zeros(0),
            rounds=self.rounds + 1,
            moments=round_.moments,
            size=round_.size,
            covariance=step.covariance,
            distance=glm_diagnostics.distance_left(round_, step) if self.rounds else self.distance,
            collinear=tuple(step.collinear),
            unlearned=tuple(step.unlearned),
            thin=tuple(glm_diagnostics.thin_columns(round_, step)),
            exact=bool(sums.score.exact.all()),
            noisy=round_.is_noisy,
            separated=glm_diagnostics.is_separated(round_, step),
        )
