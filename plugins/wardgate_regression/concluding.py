"""From the fitted models to the result, in the data's own units, and to the model file."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_regression.messages import Coefficients, Fit, NoiseCauses, State
from wardgate_regression.models import BALANCE, MAIN, SCREEN, TREATMENT, Models, crude, subgroup


def in_outcome_units(models: Models, model: specialised.Glm) -> tuple[api.Array, float]:
    """The coefficients of the columns, and what the gate divided a measured outcome by."""
    outcome, values = models.design.variables[model.outcome], model.coefficients.copy()
    if model.family != "linear" or not isinstance(outcome, api.Number):
        return values, 1
    values *= outcome.spread
    values[0] += outcome.origin
    return values, outcome.spread


class _Estimates:
    def __init__(self, models: Models, name: str, fitting: modelling.Fitting, rows: float, sites: int) -> None:
        self.terms, self.fitting, model = models.terms[name], fitting, fitting.model
        self.values, self.unit = in_outcome_units(models, model)
        self.covariance = fitting.covariance * self.unit**2
        self.skip = set(fitting.held)
        if model.site == "fixed" or model.family == "ordinal":  # the sites' intercepts, or the cuts, take its place
            self.skip.add(0)
        self.df: float | None = None
        if model.clusters == "sites":
            self.df = max(sites - 1, 1)
        elif model.family == "linear" and not model.clusters and model.site != "random":
            self.df = max(rows - len(self.values) + len(fitting.held) - (sites - 1) * (model.site == "fixed"), 1)

    def coefficients(self) -> Coefficients:
        return modelling.coefficients(self.terms, self.values, self.covariance, skip=self.skip, df=self.df)

    def tests(self) -> tuple[modelling.WaldTest, ...]:
        return modelling.tests(self.terms, self.values, self.covariance, skip=self.skip, df=self.df)

    def subgroups(self, exposure: str, variable: str) -> modelling.Subgroups:
        fitting = self.fitting
        return modelling.subgroup_effects(
            self.terms,
            exposure,
            variable,
            self.values,
            self.covariance,
            held=self.skip,
            thin=fitting.thin,
            df=self.df,
        )

    def labels(self, positions: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.terms.labels[at] for at in positions)

    def with_noise(self) -> tuple[str, ...]:
        slopes = [at for at in range(1, len(self.values)) if at not in self.skip]
        return self.labels(slopes if self.fitting.noisy else self.fitting.thin)

    def cuts(self) -> Coefficients:
        """As R's polr has them: logit P(y ≤ level) = cut − the predictors' sum."""
        model = self.fitting.model
        if model.family != "ordinal" or model.site == "fixed":
            return ()
        levels = self.terms.design.category(model.outcome, "outcome").levels
        values, picks = np.append(self.values, model.further), np.eye(len(levels) - 1)[:, 1:]
        weights = (np.append(-self.terms.to_data[0], pick) for pick in picks)
        return tuple(
            modelling.contrast(f"{below}|{above}", weight, values, self.covariance, self.df)
            for (below, above), weight in zip(pairwise(levels), weights, strict=True)
        )


def _thin_because(fitting: modelling.Fitting) -> NoiseCauses:
    if not fitting.light:
        return ("size",) if fitting.thin else ()
    return ("size", "weight") if fitting.first and fitting.first.thin else ("weight",)


def conclude(models: Models, state: State, total: specialised.RegressionOutput, sites: Sequence[str]) -> api.Done:
    (patients, rows, everyone), k, options = total.counts.values, total.figures.k, models.options
    fitted = {
        name: _Estimates(models, name, fitting, rows, len(sites))
        for name, fitting in state.fittings.items()
        if name not in (TREATMENT, SCREEN, BALANCE)
    }
    main, fitting, model = fitted[MAIN], state.fittings[MAIN], state.fittings[MAIN].model

    def shown(count: float | None) -> int | None:
        return None if count is None or count < k else round(count)

    dispersion = {"linear": main.unit * math.exp(sum(model.further) / 2), "negative-binomial": sum(model.further)}
    alone = [fitted[crude(name)] for name in options.variables if crude(name) in fitted]
    unsettled = [name for name in fitted if state.fittings[name].distance > options.tolerance]
    furthest = max((state.fittings[name] for name in (*models.adjusted(), *unsettled)), key=lambda own: own.distance)
    fit = Fit(
        coefficients=(*main.coefficients(), *main.cuts()),
        tests=main.tests(),
        crude=tuple(row for single in alone for row in single.coefficients() if row.term != modelling.INTERCEPT),
        subgroups=tuple(fitted[subgroup(name)].subgroups(options.exposure or "", name) for name in options.subgroups),
        k=k,
        patients=shown(patients),
        rows=shown(rows),
        events=shown(state.events),
        patients_left_out=0 if everyone == patients and total.counts.exact.all() else shown(everyone - patients),
        exact=fitting.exact,
        noisy=fitting.noisy,
        thin=main.labels(fitting.thin),
        unlearned=tuple(label for label in main.labels(fitting.unlearned) if label not in state.references.values()),
        collinear=main.labels(fitting.collinear),
        references=state.references,
        distance=furthest.distance,
        site=model.site,
        sites=len(sites),
        site_test=state.site_test,
        site_sd=main.unit * math.sqrt(model.site_variance) if model.site == "random" else None,
        dispersion=dispersion.get(model.family),
        weighting=state.weighting,
        model=model,
        held=tuple(fitting.held),
        crude_with_noise=tuple(label for single in alone for label in single.with_noise()),
        thin_because=_thin_because(fitting),
        set_aside=furthest.set_aside,
    )
    return api.Done(fit, contributors=sites, model=predictor(models, fit))


def predictor(models: Models, fit: Fit) -> api.Predictor:
    model, terms = fit.model, models.terms[MAIN]
    cuts = (0, *model.further) if model.family == "ordinal" else (0,)
    networks = tuple(
        api.Network(
            inputs=model.columns[1:],
            layers=(api.Layer(weights=model.coefficients[None, 1:], bias=model.coefficients[:1] - cut),),
        )
        for cut in cuts
    )
    unlearned: dict[str, list[str]] = {name: [] for name in terms.variables}
    for name in fit.references.keys() & unlearned.keys():
        unlearned[name].append(models.design.category(name, "predictors").levels[0])
    for label, column in zip(terms.labels, terms.columns, strict=True):
        if isinstance(column, api.Level) and column.level and label in fit.unlearned:
            unlearned[column.variable].append(column.level)
    links: dict[str, specialised.Link] = {"linear": "identity", "poisson": "log", "negative-binomial": "log"}
    return api.Predictor(
        outcome=model.outcome,
        link=links.get(model.family, "logit"),
        models=networks,
        unlearned={name: tuple(levels) for name, levels in unlearned.items() if levels},
        complete=tuple(sorted(model.inputs)),
        offset=model.offset,
    )
