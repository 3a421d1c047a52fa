"""An analysis's Cox models: one for each cause, and beside it one for each variable of `subgroups`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_survival.fitting import Fit
from wardgate_survival.messages import Model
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
    def exposure(self) -> str:
        """The first predictor."""
        return api.modelling.names_in(self.options.predictors)[0]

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
        crossed = (api.modelling.with_interaction(predictors, self.exposure, name) for name in self.options.subgroups)
        return [self._terms(predictors), *map(self._terms, crossed)] if predictors else []

    @property
    def categories(self) -> list[str]:
        """Those that any of its models has."""
        names = dict.fromkeys(name for terms in self.terms for name in terms.variables)
        return [name for name in names if isinstance(self.design.variables[name], api.Category)]

    def check(self) -> None:
        options = self.options
        outcomes = (options.time, options.event)
        api.modelling.check_predictors(self.design, options.predictors, options.splines, outcomes, "predictors")
        if not (options.subgroups or self.is_weighted):
            return
        option, first = "subgroups" if options.subgroups else "weights", self.exposure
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

    def start_treatment(self) -> api.modelling.Fitting:
        columns = self.treatment_terms.columns
        fitting = api.modelling.Fitting.start(self.design.variables, "logistic", self.exposure, columns)
        return fitting.replace(for_inference=True)

    def weights(self, treatment: api.modelling.Fitting) -> specialised.Propensity:
        """Weights of its own for a thin level would put noise on every weighted sum."""
        coefficients = treatment.model.coefficients.copy()
        coefficients[list(treatment.thin)] = 0
        return specialised.Propensity(
            treatment=self.exposure, columns=treatment.model.columns, coefficients=coefficients, max_weight=MAX_WEIGHT
        )

    def start(self, cap: float, weights: specialised.Propensity | None = None) -> tuple[Fit, ...]:
        return tuple(
            Fit(
                model=specialised.Hazards(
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

    def log_rank(self, cap: float) -> tuple[specialised.Hazards, ...]:
        if not self.options.by:
            return ()
        columns = Terms(self.design, (self.options.by,)).columns
        causes = range(1, len(self.causes) + 1)
        return tuple(
            specialised.Hazards(cause=cause, columns=columns, coefficients=np.zeros(len(columns)), cap=cap)
            for cause in causes
        )

    def result(self, fits: Sequence[Fit], proportional: tuple[api.modelling.WaldTest, ...]) -> Model:
        """From one cause's fits."""
        terms, fit = self.terms[0], fits[0]
        estimates, skip = fit.model.coefficients, {0, *fit.held}
        notes = dict.fromkeys(fit.collinear, "follows from the site, or from other terms")
        notes |= dict.fromkeys(fit.unlearned, "too few events")
        held = {terms.labels[at]: note for at, note in notes.items() if 0 < at < len(terms.labels)}
        for at in fit.references:
            (name,) = terms.columns[at].uses
            first = self.design.category(name, "predictors").levels[0]
            held |= {f"{name}[{first}]": "too few patients", terms.labels[at]: "reference"}
        distance, *of_subgroups = (0 if fitted.is_within_noise else fitted.distance for fitted in fits)
        return Model(
            cause=self.causes[fit.model.cause - 1],
            coefficients=api.modelling.coefficients(terms, estimates, fit.covariance, skip=skip),
            tests=api.modelling.tests(terms, estimates, fit.covariance, skip=skip),
            proportional=proportional,
            thin=tuple(terms.labels[at] for at in fit.thin if 0 < at < len(terms.labels)),
            held=held,
            exact=fit.exact and not fit.thin,
            noisy=fit.noisy,
            partial=fit.partial,
            distance=distance,
            subgroup_distances=dict(zip(self.options.subgroups, of_subgroups, strict=True)),
            subgroups=tuple(map(self._subgroups, self.options.subgroups, self.terms[1:], fits[1:])),
        )

    def _subgroups(self, name: str, terms: Terms, fit: Fit) -> api.modelling.Subgroups:
        return api.modelling.subgroup_effects(
            terms,
            self.exposure,
            name,
            fit.model.coefficients,
            fit.covariance,
            held={0, *fit.held},
            thin=range(len(terms.columns)) if fit.noisy else fit.thin,
        )
