"""What a study file may say about a survival analysis."""

from typing import Literal

from pydantic import Field

from wardgate import api


class Options(api.Record):
    time: api.NumberName = Field(description="The time to the event, or to the end of the patient's follow-up.")
    event: api.CategoryName = Field(
        description="How follow-up ended. The first level is censoring, and any others are competing causes."
    )
    by: api.CategoryName | None = Field(None, description="The groups whose curves are compared.")
    predictors: api.modelling.Predictors = Field(
        (), description="The terms of a Cox model. Without them there is none."
    )
    splines: tuple[api.modelling.Knots, ...] = Field((), description="Predictors that enter as natural cubic splines.")
    entry: api.NumberName | None = Field(None, description="The time at which a patient came under observation.")
    horizon: float | None = Field(None, gt=0, description="Everyone is censored at this time.")
    times: tuple[float, ...] = Field((), max_length=12, description="When to report survival, and to predict the risk.")
    subgroups: tuple[api.CategoryName, ...] = Field(
        (), max_length=12, description="Give the first predictor's effect in each level of these."
    )
    baseline: Literal["site", "shared"] = Field(
        "site", description="Each site has its own baseline hazard, or all share a smooth one, as suits tiny sites."
    )
    weights: Literal["none", "propensity"] = Field(
        "none", description="Balance the first predictor, a treatment, on the others by inverse probability weights."
    )
    eligibility: tuple[api.modelling.Criterion, ...] = Field(
        (), description="Narrows this analysis's patients, for a sensitivity analysis. Its figures then have noise."
    )

    def check(self, design: api.Design) -> None:
        time = design.number(self.time, "time")
        design.category(self.event, "event")
        if time.range[0] < 0:
            raise api.Refusal(
                f"time: the range of {self.time!r} starts below 0, and a time to an event cannot be negative. Start it "
                "at 0, and each site is shown any rows that fall outside."
            )
        if self.entry and design.number(self.entry, "entry").unit != time.unit:
            raise api.Refusal(f"entry: {self.entry!r} must have the same unit as {self.time!r}, from the same origin.")
        for option, names in (("by", [self.by] if self.by else []), ("subgroups", self.subgroups)):
            for name in names:
                design.category(name, option)
        for option, used in (("by", {self.by}), ("entry", {self.entry}), ("subgroups", set(self.subgroups))):
            clash = used & {self.time, self.event}
            if clash:
                raise api.Refusal(f"{option}: {clash.pop()!r} is part of the outcome. Choose another variable.")
        for option, values, end in (
            ("horizon", [self.horizon] if self.horizon else [], time.range[1]),
            ("times", self.times, self.end(design)),
        ):
            for value in values:
                if not 0 < value <= end:
                    raise api.Refusal(f"{option}: {value:g} is outside follow-up, which runs from 0 to {end:g}.")
                if not time.is_round(value):
                    raise api.Refusal(
                        f"{option}: {value:g} is so fine a time that it could point at one patient. Use a multiple "
                        f"of {time.round_step:g}, such as {time.nearest_round(value):g}."
                    )
        for criterion in self.eligibility:
            api.modelling.check_criterion(criterion, design)
        if not self.predictors and (self.subgroups or self.weights != "none" or self.baseline != "site"):
            raise api.Refusal(
                "predictors: subgroups, weights and a shared baseline belong to a Cox model. Name its terms."
            )
        if self.weights != "none" and self.baseline == "shared":
            raise api.Refusal('weights: these need baseline = "site".')

    def end(self, design: api.Design) -> float:
        return self.horizon or design.number(self.time, "time").range[1]
