"""An analysis's Cox models: one for each cause, and beside it one for each variable of `subgroups`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardgate import api
from wardgate_survival.fitting import Fit
from wardgate_survival.messages import Model, Subgroups
from wardgate_survival.options import Options

Terms = api.modelling.Terms
MAX_WEIGHT = 20


@dataclass(frozen=True)
class CoxModels:
    options: Options
    design: api.Design

    @property
    def causes(self) -> tuple[str, ...]:
        return self.design.category(self.options.event, "event").levels[1:]

    @property
    def first(self) -> str:
        first = self.options.predictors[0]
        return first if isinstance(first, str) else first[0]

    @property
    def is_weighted(self) -> bool:
        return self.options.weights != "none"

    def _terms(self, predictors: api.modelling.Predictors) -> Terms:
        return Terms(self.design, predictors, {spline.variable: spline.knots for spline in self.options.splines})

    @cached_property
    def treatment_terms(self) -> Terms:
        return self._terms(self.options.predictors[1:])

    @cached_property
    def terms(self) -> list[Terms]:
        """Of the main model, and then of each one with an interaction."""
        predictors = self.options.predictors[: 1 if self.is_weighted else None]
        main = self._terms(predictors)
        crossed = (dict.fromkeys([*main.terms, (name,), (self.first, name)]) for name in self.options.subgroups)
        return [main, *(self._terms(tuple(terms)) for terms in crossed)] if predictors else []

    def check(self) -> None:
        options = self.options
        outcomes = (options.time, options.event)
        api.modelling.check_predictors(self.design, options.predictors, options.splines, outcomes, "predictors")
        if not (options.subgroups or self.is_weighted):
            return
        option, first = "subgroups" if options.subgroups else "weights", self.first
        terms = self._terms(options.predictors)
        if [term for term in terms.terms if first in term] != [(first,)] or first in terms.knots:
            raise api.Refusal(
                f"{option}: the first predictor, {first!r}, must stand alone, with no interaction or spline."
            )
        if first in options.subgroups or len(set(options.subgroups)) < len(options.subgroups):
            raise api.Refusal(f"subgroups: name each variable once, and leave out the first predictor, {first!r}.")
        if self.is_weighted and (len(getattr(self.design.variables[first], "levels", ())) != 2 or len(terms.terms) < 2):
            raise api.Refusal(
                "weights: the first predictor must be a treatment with two levels, and the others what to balance."
            )

    def start(self, cap: float, weights: api.Propensity | None = None) -> tuple[Fit, ...]:
        return tuple(
            Fit(
                model=api.Hazards(
                    cause=cause,
                    columns=terms.columns,
                    coefficients=np.zeros(len(terms.columns)),
                    cap=cap,
                    weights=weights,
                )
            )
            for cause in range(1, len(self.causes) + 1)
            for terms in self.terms
        )

    def log_rank(self, cap: float) -> tuple[api.Hazards, ...]:
        if not self.options.by:
            return ()
        columns = Terms(self.design, (self.options.by,)).columns
        causes = range(1, len(self.causes) + 1)
        return tuple(
            api.Hazards(cause=cause, columns=columns, coefficients=np.zeros(len(columns)), cap=cap) for cause in causes
        )

    def result(self, fits: Sequence[Fit], proportional: tuple[api.modelling.WaldTest, ...]) -> Model:
        """From one cause's fits."""
        terms, fit = self.terms[0], fits[0]
        estimates, skip = fit.model.coefficients, {0, *fit.held}
        notes = dict.fromkeys(fit.collinear, "follows from the site, or from other terms") | dict.fromkeys(
            fit.unlearned, "too few events"
        )
        return Model(
            cause=self.causes[fit.model.cause - 1],
            coefficients=api.modelling.coefficients(terms, estimates, fit.covariance, skip=skip),
            tests=api.modelling.tests(terms, estimates, fit.covariance, skip=skip),
            proportional=proportional,
            thin=tuple(terms.labels[at] for at in fit.thin if 0 < at < len(terms.labels)),
            held={terms.labels[at]: note for at, note in notes.items() if 0 < at < len(terms.labels)},
            exact=fit.exact,
            noisy=fit.noisy,
            partial=fit.partial,
            distance=0 if all(one.noisy for one in fits) else max(one.distance for one in fits if not one.noisy),
            subgroups=tuple(map(self._subgroups, self.options.subgroups, self.terms[1:], fits[1:])),
        )

    def _subgroups(self, name: str, terms: Terms, fit: Fit) -> Subgroups:
        size, levels = len(terms.columns), self.design.category(name, "subgroups").levels
        estimates, covariance = fit.model.coefficients[:size], fit.covariance[:size, :size]
        crossed = np.reshape(terms.positions[self.first, name], (-1, len(levels) - 1))
        effects: dict[str, list[api.modelling.Coefficient]] = {level: [] for level in levels}
        thin = set()
        for main, others in zip(terms.positions[self.first,], crossed.tolist(), strict=True):
            for level, at in zip(levels, [[main], *([main, other] for other in others)], strict=True):
                if not set(at) & set(fit.held):
                    contrast = terms.to_data[at].sum(axis=0)
                    error = np.sqrt(max(contrast @ covariance @ contrast, 0))
                    effects[level].append(api.modelling.coefficient(terms.labels[main], contrast @ estimates, error))
                    thin |= {level} if at[-1] in fit.thin else set()
        tests = api.modelling.tests(terms, estimates, covariance, skip={0, *fit.held})
        interaction = next((test for test in tests if test.term == f"{self.first}:{name}"), None)
        return Subgroups(
            variable=name,
            effects={level: tuple(own) for level, own in effects.items()},
            thin=tuple(sorted(thin)),
            interaction=interaction,
        )
