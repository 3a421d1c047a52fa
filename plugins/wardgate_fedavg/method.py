"""The method's steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wardgate import api
from wardgate_fedavg import answering, comparing, messages, presenting, wording
from wardgate_fedavg.coordinating import Coordinator
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.options import Options, completed
from wardgate_fedavg.schedule import Schedule
from wardgate_fedavg.tensors import tensor


class FedAvg(api.Method[Options, messages.Task, messages.State, messages.Result]):
    """Each site trains the same regression or small neural network, and the coordinator combines the weights."""

    title = "Federated averaging"
    Options = Options
    Task = messages.Task
    State = messages.State
    Result = messages.Result
    Kept = messages.Kept

    @classmethod
    def warm_up(cls) -> None:
        tensor(np.zeros(1))

    @property
    def layout(self) -> Layout:
        return Layout(completed(self.options, self.design), self.design)

    def plan(self) -> api.Plan:
        layout = self.layout
        layout.first_weights()
        # The study records the options that planning leaves here, so sites accept each default in full.
        self.options = layout.options.replace(hidden=layout.hidden or None)
        return Schedule(layout).plan()

    def start(self) -> api.Ask:
        return Coordinator(self.layout).start()

    def answer(self, task: messages.Task, site: api.Site) -> api.Answer:
        return answering.answer(self.layout, task, site)

    def combine(self, state: messages.State, replies: Mapping[str, api.AnalysisReply]) -> api.Ask | api.Done:
        return Coordinator(self.layout).combine(state, replies)

    def present(self, result: messages.Result, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        return presenting.blocks(self.layout, result)

    def summarise(self, result: messages.Result) -> Mapping[str, Any]:
        return presenting.summary(self.layout, result)

    def methods_text(self, result: messages.Result) -> str:
        return wording.methods_text(self.layout, result)

    def adapt(self, result: messages.Result, site: api.Site) -> api.Adapted:
        return comparing.at_site(self.layout, result, site)

    def compare(
        self, result: messages.Result, sites: Mapping[str, api.Site], adapted: Mapping[str, api.Predictor]
    ) -> api.Comparison:
        return comparing.with_pooled(self.layout, result, sites, adapted)
