"""The method's steps."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from wardgate import api


class Options(api.Record):
    outcome: api.CategoryName
    predictors: Annotated[tuple[api.VariableName, ...], Field(min_length=1)]
    model: Literal["logistic"] = "logistic"
    max_rounds: Annotated[int, Field(ge=1, le=99)] = 8


class Round(api.Record):
    number: int
    model: api.Network
    contributors: tuple[str, ...] = ()


class FedAvg(api.Method[Options, Round, Round, Round]):
    """Each site trains the same model on its own patients, and the coordinator averages the weights."""

    title = "Federated averaging"
    Options = Options
    Task = State = Result = Round

    @classmethod
    def warm_up(cls) -> None:
        import torch  # noqa: F401

    def _inputs(self) -> tuple[api.Column, ...]:
        columns: list[api.Column] = []
        for name in self.options.predictors:
            variable = self.design.variable(name, "predictors")
            if isinstance(variable, api.Number):
                columns.append(api.Value(variable=name))
            else:
                columns += [api.Level(variable=name, level=level) for level in variable.levels[1:]]
            columns.append(api.Level(variable=name, level=None))
        return tuple(columns)

    def _network(self, weights: api.Array) -> api.Network:
        return api.Network(inputs=self._inputs(), layers=(api.Layer(weights=weights[None, :-1], bias=weights[-1:]),))

    def plan(self) -> api.Plan:
        options = self.options
        if len(self.design.category(options.outcome, "outcome").levels) != 2:
            raise api.Refusal("outcome: logistic regression needs two levels.")
        names, shape = (*options.predictors, options.outcome), (len(self._inputs()), 1)
        slot = api.Slot(kind="network", purpose="The model's weights", variables=names, shape=shape)
        return api.Plan(slots={"weights": slot}, exchanges=options.max_rounds)

    def start(self) -> api.Ask:
        first = Round(number=1, model=self._network(np.zeros(len(self._inputs()) + 1)))
        return api.Ask(first, first)

    def answer(self, task: Round, site: api.Site) -> api.Answer:
        import torch

        outcome, k = self.options.outcome, site.cohort.k
        if not site.cohort.thresholds(outcome):
            return api.Answer(skipped={"weights": api.THIN_CLASS.name})
        torch.set_num_threads(1)
        rows = site.cohort.for_model(outcome).first
        design = api.build((*self._inputs(), api.One()), rows)
        support = np.count_nonzero(design, axis=0)
        free = torch.tensor((support >= k) & ((support == len(rows)) | (len(rows) - support >= k)))
        x, y = torch.tensor(design), torch.tensor(rows.codes(outcome).astype(float))
        weights = torch.tensor(_flat(task.model.layers[0]))
        mean, square, step = torch.zeros_like(weights), torch.zeros_like(weights), 0
        for _ in range(10):
            for batch in torch.tensor(site.rng.permutation(len(rows))).tensor_split(-(-len(rows) // 64)):
                step += 1
                gradient = ((x[batch] @ weights).sigmoid() - y[batch]) @ x[batch] / len(batch) + 0.001 * weights
                mean.lerp_(gradient, 0.1)
                square.lerp_(gradient**2, 0.001)
                weights -= free * 0.01 * mean / (1 - 0.9**step) / ((square / (1 - 0.999**step)).sqrt() + 1e-8)
        trained = self._network(weights.numpy())
        return api.Answer({"weights": api.Weights(outcome=outcome, link="logit", start=task.model, trained=trained)})

    def combine(self, state: Round, replies: Mapping[str, api.AnalysisReply]) -> api.Ask | api.Done:
        sent = {s: o for s, r in replies.items() if isinstance(o := r.outputs.get("weights"), api.WeightsOutput)}
        if not sent:
            raise api.Refusal("No site could contribute to the model. Use fewer predictors, or invite larger sites.")
        sizes = [one.patients for one in sent.values()]
        model = self._network(np.average([_flat(one.layers[0]) for one in sent.values()], axis=0, weights=sizes))
        after = Round(number=state.number + 1, model=model, contributors=tuple(sorted({*state.contributors, *sent})))
        if state.number < self.options.max_rounds:
            return api.Ask(after, after)
        predictor = api.Predictor(outcome=self.options.outcome, link="logit", models=(model,))
        return api.Done(after, after.contributors, predictor)

    def present(self, result: Round, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        return [api.Text(text=f"{len(result.contributors)} sites trained the model in {result.number - 1} rounds.")]


def _flat(layer: api.Layer) -> api.Array:
    return np.append(layer.weights, layer.bias)
