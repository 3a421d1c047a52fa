"""What a study can choose."""

from collections import Counter
from typing import Literal

from pydantic import Field

from wardgate import api
from wardgate.api.formatting import suggestion

MAX_LEVELS = 10
MAX_TERMS = 400  # in the meta-model. Each site sends a sum for every pair of them


class Boosting(api.Record):
    trees: int = Field(100, ge=20, le=1000, description="The most trees in a site's model")
    depth: int = Field(2, ge=1, le=6, description="The most splits from a tree's root to a leaf")
    learning_rate: float = Field(0.2, ge=0.02, le=0.3, description="The share of its step that each tree takes")
    row_fraction: float = Field(0.7, ge=0.3, le=0.8, description="The share of its patients that chooses each tree")
    feature_fraction: float = Field(0.5, ge=0.05, le=1, description="The share of the predictors that each tree sees")
    l2: float = Field(5.0, ge=0, le=1000, description="The penalty on leaf values")
    random_splits: bool = Field(True, description="Try one random cut of each predictor, instead of every cut")
    early_stopping: bool = Field(False, description="Stop when the loss on a fifth of the patients stops falling")


PAPER = Boosting(
    trees=1000,
    depth=5,
    learning_rate=0.1,
    row_fraction=0.8,
    feature_fraction=1,
    l2=0,
    random_splits=False,
    early_stopping=True,
)


class _Question(api.Record):
    outcome: api.CategoryName = Field(description="Two levels, or ordered grades")
    predictors: tuple[api.VariableName, ...] = Field(min_length=1, max_length=2000)
    baseline: api.CategoryName | None = Field(None, description="Score each grade among those whose baseline is below")
    case_mix: tuple[api.VariableName, ...] | None = Field(
        None, max_length=100, description="Predictors with terms in the meta-model. By default all, if 60 or fewer"
    )
    site_traits: tuple[str, ...] = Field((), description="Traits of the sites, for a second meta-model")
    outcome_rates: bool = Field(True, description="Use each site's rate of the outcome as a trait")


class Options(Boosting, _Question):
    interval: Literal["delong", "bootstrap"] = Field("delong", description="How the AUC's interval is found")
    paper_comparison: bool | None = Field(
        None, description="Whether a rehearsal also runs the paper's row-level recipe. By default, where that is quick"
    )
    network_size_draws: int = Field(
        0, ge=0, le=1000, description="Draws for a rehearsal's curve of AUC against network size. The paper used 100"
    )

    def check(self, design: api.Design) -> None:
        outcome = design.category(self.outcome, "outcome")
        if len(outcome.levels) > 2 and not outcome.ordered:
            raise api.Refusal(f"outcome: {self.outcome!r} has several levels in no order. Give it ordered = true.")
        if len(outcome.levels) > MAX_LEVELS:
            raise api.Refusal(f"outcome: {self.outcome!r} has more than {MAX_LEVELS} grades. Combine some of them.")
        for name in self.predictors:
            design.variable(name, "predictors")
        if self.outcome in self.predictors:
            raise api.Refusal(f"predictors: {self.outcome!r} is the outcome. Remove it.")
        for option, names in (("predictors", self.predictors), ("site_traits", self.site_traits)):
            twice = [name for name, times in Counter(names).items() if times > 1]
            if twice:
                raise api.Refusal(f"{option}: {twice[0]!r} is listed twice. Remove one.")
        strays = [name for name in self.case_mix or () if name not in self.predictors]
        if strays:
            raise api.Refusal(f"case_mix: {strays[0]!r} is not a predictor. {suggestion(strays[0], self.predictors)}")
        case_mix = [design.variables[name] for name in set(self.case_mix or ())]
        if sum(variable.missing_code + 1 if variable.type == "category" else 2 for variable in case_mix) > MAX_TERMS:
            raise api.Refusal(f"case_mix: these predictors need more than {MAX_TERMS} terms. Remove some of them.")
        if self.baseline and (
            self.baseline == self.outcome or design.category(self.baseline, "baseline").levels != outcome.levels
        ):
            raise api.Refusal(f"baseline: choose another variable, with the same levels as {self.outcome!r}.")
        for trait in self.site_traits:
            if trait not in design.traits:
                advice = suggestion(trait, design.traits)
                raise api.Refusal(f"site_traits: the study's [sites] declares no trait {trait!r}. {advice}")
