"""The method's steps."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any

from wardgate import api
from wardgate_fedavg import answering, comparing, messages, options, presenting, wording
from wardgate_fedavg.coordinating import Coordinator
from wardgate_fedavg.layout import Layout, Units
from wardgate_fedavg.schedule import Schedule


class FedAvg(api.Method[options.Options, messages.Task, messages.State, messages.Result]):
    """One regression or small neural network that predicts an outcome, trained on every site's patients."""

    title = "Federated averaging"
    version = "2.0"
    question = "prediction"
    usual_exchanges = 4
    Options = options.Options
    Task = messages.Task
    State = messages.State
    Result = messages.Result
    Kept = messages.Kept

    @classmethod
    def warm_up(cls, asked: options.Options) -> None:
        import_module("scipy.special")
        if asked.model != "logistic" or asked.recipe == "fedmann" or asked.algorithm not in (None, "consensus"):
            import_module("torch")

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.options, self.design)

    def completed_options(self) -> options.Options:
        return self.layout.options

    def plan(self) -> api.Plan:
        self.layout.check_cost()
        self.layout.first_weights()
        return Schedule(self.layout).plan()

    def start(self) -> api.Ask:
        return Coordinator(self.layout).start()

    def _layout_in(self, units: Mapping[str, Units]) -> Layout:
        return Layout(self.options, self.design, units) if units else self.layout

    def answer(self, task: messages.Task, site: api.Site) -> api.Answer:
        if not task.units.keys() <= set(self.options.predictors):
            raise api.Refusal("The coordinator's task has a centre for something that is no predictor. Tell them.")
        return answering.answer(self._layout_in(task.units), task, site)

    def combine(self, state: messages.State, replies: api.Replies) -> api.Ask | api.Done:
        if state.task.describe:
            state = Coordinator(self.layout).described(state, replies)
        return Coordinator(self._layout_in(state.result.units)).combine(state, replies)

    def present(self, result: messages.Result, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        return presenting.blocks(self._layout_in(result.units), result)

    def summarise(self, result: messages.Result) -> Mapping[str, Any]:
        return presenting.summary(self._layout_in(result.units), result)

    def methods_text(self, result: messages.Result) -> str:
        return wording.methods_text(self._layout_in(result.units), result)

    def adapt(self, result: messages.Result, site: api.Site) -> api.Adapted:
        return comparing.at_site(self._layout_in(result.units), result, site)

    def compare(
        self, result: messages.Result, sites: Mapping[str, api.Site], adapted: Mapping[str, api.Predictor]
    ) -> api.Comparison:
        return comparing.with_pooled(self._layout_in(result.units), result, sites, adapted)
