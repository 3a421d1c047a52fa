"""The method's steps."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from wardgate import api
from wardgate_regression import combining, comparing, messages, presenting, wording
from wardgate_regression.combining import SUMS
from wardgate_regression.messages import Fit, State, Task
from wardgate_regression.models import Models
from wardgate_regression.options import Options


class Regression(api.Method[Options, Task, State, Fit]):
    """Odds, risk or rate ratios, or differences, with confidence intervals, as if all patients were in one table."""

    title = "Regression"
    question = "association"
    usual_exchanges = 3
    Options, Task, State, Result = Options, Task, State, Fit

    @cached_property
    def _models(self) -> Models:
        return Models(self.options, self.design)

    @property
    def _counted(self) -> dict[str, str]:
        """Slot → a category whose largest level the totals need to know."""
        names = [name for name in self.options.variables if isinstance(self.design.variables[name], api.Category)]
        return {f"levels of {name}": name for name in names} if combining.first_round(self._models) > 1 else {}

    def plan(self) -> api.Plan:
        options, models = self.options, self._models
        options.check(self.design)
        slots = {
            slot: api.Slot(
                kind="counts",
                purpose=f"The number of patients at each level of {self.design.label(name)}",
                variables=(name,),
                exchanges=(1,),
                required=False,
            )
            for slot, name in self._counted.items()
        }
        exchanges = combining.max_exchanges(models)
        slots[SUMS] = api.Slot(
            kind="regression",
            purpose=f"Sums for a regression of {self.design.label(options.outcome)}",
            variables=tuple(dict.fromkeys((*options.variables, *(rule.variable for rule in options.eligibility)))),
            exchanges=tuple(range(combining.first_round(models), exchanges + 1)),
            size=len(models.terms),
            shape=(max(len(terms.columns) for terms in models.terms.values()),),
            total=True,
        )
        needs = api.Needs(outcomes=(options.outcome,), inferential=options.variables)
        return api.Plan(slots=slots, exchanges=exchanges, needs=needs)

    def start(self) -> api.Ask:
        if combining.first_round(self._models) == 1:
            return combining.ask_first(self._models)
        return api.Ask(Task(), State())

    def reads_rows(self, task: messages.Task) -> bool:
        return False

    def answer(self, task: messages.Task, site: api.Site) -> api.Answer:
        if task.draft:
            return api.Answer({SUMS: task.draft})
        return api.Answer({slot: api.Counts(variables=(name,)) for slot, name in self._counted.items()})

    def combine(self, state: messages.State, replies: api.Replies) -> api.Ask | api.Done:
        if not state.asked:
            return combining.ask_first(self._models)
        return combining.combine(self._models, state, replies)

    def present(self, result: Fit, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        return presenting.blocks(self._models, result)

    def summarise(self, result: Fit) -> Mapping[str, Any]:
        summary = result.model_dump(mode="json", exclude={"model": True, "held": True, "weighting": {"propensity"}})
        return {"family": self.options.family, **summary, "equation": wording.equation(self._models, result)}

    def methods_text(self, result: Fit) -> str:
        return wording.methods(self._models, result)

    def compare(
        self, result: Fit, sites: Mapping[str, api.Site], adapted: Mapping[str, api.Predictor]
    ) -> api.Comparison:
        return comparing.compare(self._models, result, sites)
