"""What a study can ask for."""

from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate.api import Design, Number, NumberName, Record, Refusal, VariableName, modelling

Shape = Literal["correlated", "independent", "common-slopes"]
MAX_KNOTS = 20
MAX_RANDOM_EFFECTS, MAX_CORRELATED = 15, 5


class Knots(Record):
    knots: Annotated[
        tuple[float, ...], Field(max_length=MAX_KNOTS, description="Times at which the curve may bend")
    ] = ()
    quantiles: Annotated[
        tuple[Annotated[float, Field(gt=0, lt=1)], ...],
        Field(max_length=MAX_KNOTS, description="Or place the knots at these quantiles of all visits' times"),
    ] = ()


class Options(Record):
    outcome: NumberName = Field(description="The measurement taken at each visit")
    time: NumberName = Field(description="When each visit took place")
    fixed: modelling.Predictors = Field(
        (), description="Fixed effects: variables, and lists of them for interactions. By default, time alone."
    )
    intercept: bool = Field(True, description="Whether the fixed effects include an intercept")
    spline: Knots | None = Field(None, description="Let time enter the fixed effects as a natural cubic spline")
    patient_slopes: tuple[VariableName, ...] = Field((), description="Effects that vary between patients")
    patient_covariance: Shape = Field(
        "correlated", description="Of a patient's intercept and slopes. common-slopes gives all slopes one variance."
    )
    patient_variances: Literal["shared", "per-site"] = Field(
        "shared", description="Whether patients vary by the same amount at every site"
    )
    site_intercept: bool = Field(True, description="Whether the level varies between sites")
    site_slopes: tuple[VariableName, ...] = Field((), description="Effects that vary between sites")
    site_covariance: Literal["correlated", "independent"] = Field(
        "independent", description="Of a site's intercept and slopes"
    )
    criterion: Literal["REML", "ML"] = Field("REML", description="Use ML to compare fixed effects by AIC or BIC")
    tolerance: float = Field(
        0.1,
        gt=0,
        description="Offer one more exchange if the fit may be further from the pooled one, in standard errors",
    )

    @property
    def terms(self) -> tuple[tuple[str, ...], ...]:
        """Main effects first."""
        return tuple(
            sorted(((term,) if isinstance(term, str) else term for term in self.fixed or [self.time]), key=len)
        )

    @property
    def variables(self) -> tuple[str, ...]:
        named = (name for term in self.terms for name in term)
        return tuple(dict.fromkeys((self.outcome, self.time, *named, *self.patient_slopes, *self.site_slopes)))

    @property
    def own_fits(self) -> int:
        """How many of its own fits a site sends in the first exchange."""
        return 2 if self.patient_variances == "per-site" else 1

    def check(self, design: Design) -> None:
        design.number(self.outcome, "outcome")
        time = design.number(self.time, "time")
        if not design.repeated:
            raise Refusal("a mixed model needs several visits a patient. Name the study's `patient` column.")
        if self.time == self.outcome:
            raise Refusal(f"time: {self.outcome!r} is the outcome, and cannot explain itself. Choose another.")
        for option in ("patient_slopes", "site_slopes"):
            modelling.check_predictors(design, getattr(self, option), (), [self.outcome], option)
        splines = []
        if self.spline:
            self._check_spline(self.spline, time)
            splines = [modelling.Knots(variable=self.time, knots=self.most_knots(time))]
        modelling.check_predictors(design, self.terms, splines, [self.outcome], "fixed")
        self._check_variances(design, "patient", self.patient_slopes, self.patient_covariance)
        self._check_variances(design, "site", self.site_slopes, self.site_covariance)

    def _check_spline(self, spline: Knots, time: Number) -> None:
        knots, quantiles = spline.knots, spline.quantiles
        if bool(knots) == bool(quantiles):
            raise Refusal("spline: give either knots or quantiles.")
        if not any(self.time in term for term in self.terms):
            raise Refusal(f"spline: {self.time!r} is in no fixed effect. Add it to `fixed`, or remove the spline.")
        low, high = time.range if knots else (0, 1)
        if not _is_rising(low, *knots, *quantiles, high):
            raise Refusal(f"spline: the values must rise, and lie strictly between {low:g} and {high:g}.")
        if not _is_rising(time.range[0], *self.most_knots(time), time.range[1]):
            raise Refusal(f"spline: knots are rounded to multiples of {time.round_step:g}. Move them further apart.")

    def most_knots(self, time: Number) -> tuple[float, ...]:
        """The study's knots, rounded, or one for each quantile, evenly spaced. No fit has more."""
        if not self.spline:
            return ()
        evenly = np.linspace(*time.range, len(self.spline.quantiles) + 2)[1:-1].tolist()
        return tuple(map(time.nearest_round, self.spline.knots or evenly))

    @staticmethod
    def _check_variances(design: Design, level: str, slopes: tuple[str, ...], shape: Shape) -> None:
        effects = len(modelling.Terms(design, slopes).columns)
        if effects > (MAX_CORRELATED if shape == "correlated" else MAX_RANDOM_EFFECTS):
            raise Refusal(
                f"{level}_slopes: a model can have {MAX_RANDOM_EFFECTS} random effects, or {MAX_CORRELATED} if they "
                f'are correlated. Remove {slopes[-1]}, or set {level}_covariance = "independent".'
            )


def _is_rising(*values: float) -> bool:
    return all(left < right for left, right in pairwise(values))
