"""From the fitted models to the result, in the data's own units, and to the model file."""

import math
from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate.api import modelling
from wardgate_regression.messages import Coefficients, Fit, State, Subgroup
from wardgate_regression.models import BALANCE, MAIN, SCREEN, TREATMENT, Models, crude, subgroup


def in_outcome_units(models: Models, model: api.Glm) -> tuple[api.Array, float]:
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
        self.skip = {*fitting.held, *[0] * (model.site == "fixed" or model.family == "ordinal")}
        self.df: float | None = None
        if model.clusters == "sites":
            self.df = max(sites - 1, 1)
        elif model.family == "linear" and not model.clusters and model.site != "random":
            self.df = max(rows - len(self.values) + len(fitting.held) - (sites - 1) * (model.site == "fixed"), 1)

    def coefficients(self) -> Coefficients:
        return modelling.coefficients(self.terms, self.values, self.covariance, skip=self.skip, df=self.df)

    def tests(self) -> tuple[modelling.WaldTest, ...]:
        return modelling.tests(self.terms, self.values, self.covariance, skip=self.skip, df=self.df)

    def combined(self, label: str, weights: api.Array, values: api.Array) -> modelling.Coefficient:
        variance = float(weights @ self.covariance[: len(weights), : len(weights)] @ weights)
        return modelling.coefficient(label, float(weights @ values), math.sqrt(max(variance, 0)), self.df)

    def labels(self, positions: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.terms.labels[at] for at in positions)

    def cuts(self) -> Coefficients:
        """As R's polr has them: logit P(y ≤ level) = cut − the predictors' sum."""
        model = self.fitting.model
        if model.family != "ordinal" or model.site == "fixed":
            return ()
        levels, further = self.terms.design.category(model.outcome, "outcome").levels, len(model.further)
        values, each = np.append(self.values, model.further), np.eye(further + 1)[:, 1:]
        return tuple(
            self.combined(f"{levels[at]}|{levels[at + 1]}", np.append(-self.terms.to_data[0], each[at]), values)
            for at in range(further + 1)
        )


def _subgroup(models: Models, name: str, estimates: _Estimates) -> Subgroup:
    terms, exposure, fitting = estimates.terms, models.options.exposure or "", estimates.fitting
    levels, own = models.design.category(name, "subgroups").levels, terms.positions[(exposure,)]
    by_level = np.reshape(terms.positions[exposure, name], (len(own), -1))
    effects: dict[str, Coefficients] = {}
    for code, level in enumerate(levels):
        # A held interaction leaves two levels with one estimate, and which is whose cannot be told.
        parts = [[at, *([by_level[row, code - 1]] if code else [])] for row, at in enumerate(own)]
        is_mixed = [not code and bool(set(by_level[row]) & set(fitting.collinear)) for row in range(len(own))]
        effects[level] = tuple(
            estimates.combined(terms.labels[positions[0]], terms.to_data[positions].sum(axis=0), estimates.values)
            for positions, mixed in zip(parts, is_mixed, strict=True)
            if not (mixed or estimates.skip.intersection(positions))
        )
    interaction = next((test for test in estimates.tests() if test.term == f"{exposure}:{name}"), None)
    thin = bool(set(fitting.thin) & {*own, *by_level.ravel().tolist()})
    return Subgroup(variable=name, effects=effects, thin=thin, interaction=interaction)


def conclude(models: Models, state: State, total: api.RegressionOutput, sites: Sequence[str]) -> api.Done:
    (patients, rows, everyone), k = total.counts.values, total.figures.k
    each = {
        name: _Estimates(models, name, fitting, rows, len(sites))
        for name, fitting in state.fittings.items()
        if name not in (TREATMENT, SCREEN, BALANCE)
    }
    main, fitting, model = each[MAIN], state.fittings[MAIN], state.fittings[MAIN].model

    def shown(count: float | None) -> int | None:
        return None if count is None or count < k else round(count)

    dispersion = {"linear": main.unit * math.exp(sum(model.further) / 2), "negative-binomial": sum(model.further)}
    alone = [each[crude(name)] for name in models.options.variables if crude(name) in each]
    unsettled = [name for name, one in each.items() if one.fitting.distance > models.options.tolerance]
    fit = Fit(
        coefficients=(*main.coefficients(), *main.cuts()),
        tests=main.tests(),
        crude=tuple(one for its in alone for one in its.coefficients() if one.term != modelling.INTERCEPT),
        subgroups=tuple(_subgroup(models, name, each[subgroup(name)]) for name in models.options.subgroups),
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
        distance=max(each[name].fitting.distance for name in (*models.adjusted(), *unsettled)),
        site=model.site,
        sites=len(sites),
        site_test=state.site_test,
        site_sd=main.unit * math.sqrt(model.site_variance) if model.site == "random" else None,
        dispersion=dispersion.get(model.family),
        weighting=state.weighting,
        model=model,
        held=tuple(fitting.held),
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
    links: dict[str, api.Link] = {"linear": "identity", "poisson": "log", "negative-binomial": "log"}
    return api.Predictor(
        outcome=model.outcome,
        link=links.get(model.family, "logit"),
        models=networks,
        unlearned={name: tuple(levels) for name, levels in unlearned.items() if levels},
        complete=tuple(sorted(model.inputs)),
        offset=model.offset,
    )
