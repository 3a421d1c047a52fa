"""The models that one analysis fits. They share one draft, and so one set of patients and of locks."""

from functools import cached_property
from typing import Any, Literal

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_regression.options import Options

MAIN = "main"
TREATMENT = "treatment"
SCREEN = "screen"  # the outcome on the treatment model's terms, for one round, to find levels with few events
BALANCE = "balance"


def crude(name: str) -> str:
    return f"crude {name}"


def subgroup(name: str) -> str:
    return f"subgroup {name}"


class Models:
    def __init__(self, options: Options, design: api.Design) -> None:
        self.options, self.design = options, design

    @cached_property
    def terms(self) -> dict[str, modelling.Terms]:
        """For each model's name."""
        options, exposure = self.options, self.options.exposure or ""
        main = options.predictors[:1] if options.is_weighted else options.predictors
        listed = modelling.as_terms(main)
        predictors: dict[str, modelling.Predictors] = {MAIN: main}
        if options.is_weighted:
            predictors |= dict.fromkeys((TREATMENT, SCREEN, BALANCE), options.predictors[1:])
        if options.crude and (len(listed) > 1 or options.is_weighted or options.site != "none"):
            predictors |= {crude(term[0]): term for term in listed if len(term) == 1}
        for name in options.subgroups:
            predictors[subgroup(name)] = modelling.with_interaction(main, exposure, name)
        knots = {spline.variable: spline.knots for spline in options.splines}
        return {name: modelling.Terms(self.design, terms, knots) for name, terms in predictors.items()}

    @property
    def site(self) -> Literal["none", "fixed", "random"]:
        """Two sites cannot show how sites vary."""
        has_few = len(self.design.sites) - len(self.design.evaluate_only) < 3
        return "fixed" if self.options.site == "random" and has_few else self.options.site

    @property
    def usual_rounds(self) -> int:
        options = self.options
        is_slow = options.is_weighted or options.family in ("negative-binomial", "ordinal") or self.site != "none"
        return 4 if is_slow else 2

    def first(self) -> dict[str, modelling.Fitting]:
        """With weights, the adjusted models wait for the treatment model."""
        names = [name for name in self.terms if name != BALANCE]
        waiting = self.adjusted() if self.options.is_weighted else []
        return {name: self.start(name) for name in names if name not in waiting}

    @cached_property
    def within_main(self) -> dict[str, list[int]]:
        """The models whose columns are among the main one's, and where. Its first round's sums serve them too."""
        main = self.terms[MAIN].columns
        return {
            name: [main.index(column) for column in terms.columns]
            for name, terms in self.terms.items()
            if name != MAIN and not self.options.is_weighted and set(terms.columns) <= set(main)
        }

    def adjusted(self) -> list[str]:
        return [MAIN, *map(subgroup, self.options.subgroups)]

    def start(self, name: str, weights: specialised.Propensity | None = None) -> modelling.Fitting:
        options, variables, columns = self.options, self.design.variables, self.terms[name].columns
        family = "poisson" if options.family == "relative-risk" else options.family
        outcome = options.outcome
        fields: dict[str, Any] = {"offset": options.offset, "clusters": options.clusters(self.design)}
        if name in (TREATMENT, BALANCE):
            family, outcome = "logistic", options.exposure or ""
            fields = {"weights": weights, "clusters": "patients" if self.design.repeated else None}
        elif name in self.adjusted():
            fields |= {"site": self.site, "weights": weights, "compares_sites": name == MAIN and self.site == "none"}
        fitting = modelling.Fitting.start(variables, family, outcome, columns, **fields)
        return fitting.replace(for_inference=True)

    def new_references(self, name: str, sums: modelling.Sums) -> dict[str, int]:
        """Where nobody has a category's first level: the column of its largest level, to serve as the reference."""
        terms, size, found = self.terms[name], len(sums.columns), {}
        change = sums.change[:size, : len(terms.columns)]
        values, variances = sums.information.values[:size, :size], sums.information.variances[:size, :size]

        def is_empty(column: api.Array) -> bool:
            return bool(column @ values @ column < 3 * modelling.noise_in_form(variances, column) + 1e-8 * values[0, 0])

        for (variable, *others), positions in terms.positions.items():
            if not others and isinstance(self.design.variables[variable], api.Category):
                present = [at for at in positions if not is_empty(change[:, at])]
                if present and is_empty(change[:, 0] - change[:, positions].sum(axis=1)):
                    # In a total the gate has already chosen the largest, which it sends as 1 less the others.
                    found[variable] = max(present, key=lambda at: (change[0, at], change[:, at] @ values[0]))
        return found
