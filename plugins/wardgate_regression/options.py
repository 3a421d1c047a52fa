"""What a study can ask for."""

from typing import Literal

from pydantic import Field

from wardgate import api
from wardgate.api import Refusal, modelling

Family = Literal["logistic", "linear", "poisson", "negative-binomial", "ordinal", "relative-risk"]
MAX_ORDINAL_LEVELS = 20
MAX_SUBGROUPS = 10
MIN_SITE_CLUSTERS = 10


class Options(api.Record):
    outcome: api.VariableName = Field(description="What to explain")
    family: Family = Field(
        "logistic",
        description="Use logistic or relative-risk for yes and no, linear for a measurement, poisson or "
        "negative-binomial for a count, and ordinal for ordered levels",
    )
    predictors: modelling.Predictors = Field(
        min_length=1, description="Variables, and lists of them for interactions. Put the one of most interest first."
    )
    splines: tuple[modelling.Knots, ...] = Field((), description="Numbers whose effect may bend")
    offset: api.NumberName | None = Field(None, description="For a count: the time at risk, to give rate ratios")
    site: Literal["none", "fixed", "random"] = Field(
        "none", description="Whether each site has an intercept of its own"
    )
    errors: Literal["model", "robust", "patient", "site"] | None = Field(
        None, description="Standard errors: from the model, robust, or clustered. By default, what the design needs."
    )
    subgroups: tuple[api.CategoryName, ...] = Field(
        (),
        max_length=MAX_SUBGROUPS,
        description="Categories in each level of which to show the first predictor's effect",
    )
    weights: Literal["none", "propensity"] = Field(
        "none", description="propensity compares the first predictor's two levels, weighted to balance the others"
    )
    eligibility: tuple[modelling.Criterion, ...] = Field(
        (), description="For a sensitivity analysis: narrower criteria than the study's. Its figures then have noise."
    )
    crude: bool = Field(True, description="Whether to show each predictor's unadjusted estimate too")
    tolerance: float = Field(
        0.05, gt=0, description="Offer one more exchange if the fit may be further from converged, in standard errors"
    )

    @property
    def exposure(self) -> str | None:
        """The first predictor, unless that is an interaction."""
        first = self.predictors[0]
        return first if isinstance(first, str) else first[0] if len(first) == 1 else None

    @property
    def variables(self) -> tuple[str, ...]:
        names = (self.outcome, *modelling.names_in(self.predictors), *self.subgroups, self.offset)
        return tuple(dict.fromkeys(name for name in names if name))

    @property
    def is_weighted(self) -> bool:
        return self.weights == "propensity"

    def clusters(self, design: api.Design) -> Literal["patients", "sites"] | None:
        if self.errors is None:
            return "patients" if design.repeated or self.is_weighted or self.family == "relative-risk" else None
        if self.errors == "model":
            return None
        return "sites" if self.errors == "site" else "patients"

    def check(self, design: api.Design) -> None:
        self._check_outcome(design)
        modelling.check_predictors(design, self.predictors, self.splines, [self.outcome], "predictors")
        self._check_offset(design)
        self._check_errors(design)
        self._check_exposure(design)
        for criterion in self.eligibility:
            modelling.check_criterion(criterion, design)

    def _check_outcome(self, design: api.Design) -> None:
        name, variable = self.outcome, design.variable(self.outcome, "outcome")
        if isinstance(variable, api.Number):
            suited, what = ["linear"], "is a number"
            if variable.range[0] >= 0:
                suited += ["poisson", "negative-binomial"]
        else:
            levels = len(variable.levels)
            suited, what = ["logistic", "relative-risk"] if levels == 2 else ["ordinal"], f"has {levels} levels"
            if levels == 2 and self.offset:
                suited.append("poisson")
            if levels > 2 and not variable.ordered:
                raise Refusal(f"outcome: {name!r} {what} in no order. Set its ordered = true, or map them to two.")
            if levels > MAX_ORDINAL_LEVELS:
                raise Refusal(f"outcome: {name!r} {what}, and the limit is {MAX_ORDINAL_LEVELS}. Join some.")
        if self.family not in suited:
            raise Refusal(f"family: {name!r} {what}, which {self.family} does not suit. Use {' or '.join(suited)}.")

    def _check_offset(self, design: api.Design) -> None:
        if not self.offset:
            return
        if self.family not in ("poisson", "negative-binomial"):
            raise Refusal("offset: only poisson and negative-binomial have one. Change the family, or remove it.")
        if self.offset == self.outcome:
            raise Refusal(f"offset: {self.offset!r} is the outcome. Name the time at risk.")
        if design.number(self.offset, "offset").range[0] < 0:
            raise Refusal(f"offset: the range of {self.offset!r} goes below 0. Name the time at risk, not its log.")

    def _check_errors(self, design: api.Design) -> None:
        if self.errors == "model" and (self.is_weighted or self.family == "relative-risk"):
            raise Refusal("errors: relative risks and weighted fits need robust errors. Leave errors out.")
        if self.errors == "site" and len(design.sites) < MIN_SITE_CLUSTERS:
            raise Refusal(
                f"errors: clustering by site needs {MIN_SITE_CLUSTERS} sites or more, and the study has "
                f'{len(design.sites)}. Use site = "fixed" or "random".'
            )
        if self.site == "random" and self.clusters(design):
            raise Refusal(
                "site: a random intercept cannot have robust or clustered errors, which repeated rows, relative risks "
                'and weights need. Use site = "fixed", or errors = "site".'
            )

    def _check_exposure(self, design: api.Design) -> None:
        exposure = self.exposure
        if self.is_weighted:
            if not exposure or len(getattr(design.variables[exposure], "levels", ())) != 2:
                raise Refusal("weights: the first predictor must be the treatment, a category with two levels.")
            if len(self.predictors) < 2 or any(
                exposure in term for term in self.predictors[1:] if not isinstance(term, str)
            ):
                raise Refusal(f"weights: after {exposure!r}, list what to balance, with no interaction that holds it.")
        for position, name in enumerate(self.subgroups):
            design.category(name, "subgroups")
            if not exposure or any(spline.variable == exposure for spline in self.splines):
                raise Refusal("subgroups: the first predictor must be one variable, and not a spline. Reorder them.")
            if name in (self.outcome, exposure, *self.subgroups[:position]):
                raise Refusal(
                    f"subgroups: {name!r} is the outcome or the first predictor, or is named twice. Remove it."
                )
