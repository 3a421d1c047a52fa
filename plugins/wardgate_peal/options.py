"""What a study can ask for."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field

from wardgate.api import Design, NumberName, Record, Refusal, VariableName, modelling

Shape = Literal["correlated", "independent", "common-slopes"]
MAX_KNOTS = 20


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
    def fits_alone(self) -> int:
        """How many G's a site sends in the first exchange."""
        return 2 if self.patient_variances == "per-site" else 1

    def check(self, design: Design) -> None:
        design.number(self.outcome, "outcome")
        time = design.number(self.time, "time")
        if not design.repeated:
            raise Refusal("a mixed model needs several visits a patient. Name the study's `patient` column.")
        lists = [("time", (self.time,)), ("patient_slopes", self.patient_slopes), ("site_slopes", self.site_slopes)]
        for option, names in (*lists, *(("fixed", term) for term in self.terms)):
            for name in names:
                design.variable(name, option)
            if self.outcome in names:
                raise Refusal(f"{option}: {self.outcome!r} is the outcome, and cannot explain itself. Remove it.")
            _once(option, names)
        _once("fixed", [":".join(sorted(term)) for term in self.terms])
        if self.spline:
            if bool(self.spline.knots) == bool(self.spline.quantiles):
                raise Refusal("spline: give either knots or quantiles.")
            if not any(self.time in term for term in self.terms):
                raise Refusal(f"spline: {self.time!r} is in no fixed effect. Add it to `fixed`, or remove the spline.")
            low, high = time.range if self.spline.knots else (0, 1)
            if any(a >= b for a, b in pairwise((low, *self.spline.knots, *self.spline.quantiles, high))):
                raise Refusal(f"spline: the values must rise, and lie strictly between {low:g} and {high:g}.")
            if any(a >= b for a, b in pairwise((low, *map(time.nearest_round, self.spline.knots), high))):
                raise Refusal(
                    f"spline: knots are rounded to multiples of {time.round_step:g}. Move them further apart."
                )


def _once(option: str, names: Sequence[str]) -> None:
    if twice := next((name for position, name in enumerate(names) if name in names[:position]), None):
        raise Refusal(f"{option}: {twice!r} is named twice. Remove one.")
