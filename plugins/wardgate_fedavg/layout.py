"""The model's inputs and shape. Each party works them out from the study, so only numbers travel."""

from collections import Counter
from functools import cached_property

import numpy as np

from wardgate import api
from wardgate_fedavg.options import Options

LINKS: dict[str, api.Link] = {"logistic": "logit", "linear": "identity", "poisson": "log", "multinomial": "softmax"}
# A site of 250 patients, of whom 60% train, may release this many.
DEFAULT_MOST_WEIGHTS = 50
LARGEST_WEIGHT = 1e6


class Layout:
    def __init__(self, options: Options, design: api.Design) -> None:
        self.options, self.design = options, design
        self.outcome = design.variable(options.outcome, "outcome")
        self._check()
        self.inputs = tuple(column for name in options.predictors for column in self._columns(name))

    def _check(self) -> None:
        options, outcome = self.options, self.outcome
        if options.outcome in options.predictors:
            raise api.Refusal(f"predictors: {options.outcome!r} is the outcome. Take it off the list.")
        if twice := [name for name, count in Counter(options.predictors).items() if count > 1]:
            raise api.Refusal(f"predictors: {twice[0]!r} is listed twice. List it once.")
        if options.hidden and options.model != "mlp":
            raise api.Refusal('hidden: a regression has no hidden layers. Leave it out, or set model = "mlp".')
        if isinstance(outcome, api.Number):
            kind, suitable = "a number", ["linear", "poisson"] if outcome.range[0] >= 0 else ["linear"]
            kind += " that can be negative" * (outcome.range[0] < 0)
        else:
            kind = f"a category of {len(outcome.levels)} levels"
            suitable = ["logistic", "multinomial"] if len(outcome.levels) == 2 else ["multinomial"]
        if options.model not in (*suitable, "mlp"):
            raise api.Refusal(
                f"model: {options.outcome!r} is {kind}, which does not suit {options.model} regression. "
                f"Choose {', '.join(suitable)} or mlp."
            )

    def _columns(self, name: str) -> list[api.Value | api.Level]:
        variable = self.design.variable(name, "predictors")
        gap = [api.Level(variable=name, level=None)] if self.options.missing == "level" else []
        if isinstance(variable, api.Number):
            return [api.Value(variable=name), *gap]
        return [*(api.Level(variable=name, level=level) for level in variable.levels[1:]), *gap]

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.options.predictors, self.options.outcome)

    @property
    def link(self) -> api.Link:
        if self.options.model != "mlp":
            return LINKS[self.options.model]
        if isinstance(self.outcome, api.Number):
            return "identity"
        return "logit" if len(self.outcome.levels) == 2 else "softmax"

    @property
    def outputs(self) -> int:
        return self.outcome.missing_code if self.link == "softmax" else 1

    @property
    def hidden(self) -> tuple[int, ...]:
        if self.options.model != "mlp":
            return ()
        affordable = (DEFAULT_MOST_WEIGHTS - self.outputs) // (len(self.inputs) + 1 + self.outputs)
        return self.options.hidden or (max(affordable, 2),)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.inputs), *self.hidden, self.outputs)

    @cached_property
    def blank(self) -> api.Network:
        widths = zip(self.shape[1:], self.shape, strict=False)
        layers = tuple(api.Layer(weights=np.zeros(size), bias=np.zeros(size[0])) for size in widths)
        return api.Network(inputs=self.inputs, layers=layers)

    @cached_property
    def size(self) -> int:
        return len(self.blank.flat)

    @property
    def penalised(self) -> api.Array:
        """1 for each weight and 0 for each bias."""
        flags = np.ones(self.size)
        for block in self.blank.blocks(flags):
            block[:, -1] = 0
        return flags

    def holds(self, weights: api.Array) -> bool:
        """Whether these could be this model's weights."""
        return weights.shape == (self.size,) and bool((np.abs(weights) < LARGEST_WEIGHT).all())

    def first_weights(self) -> api.Array:
        if self.options.warm_start is not None:
            if not self.holds(weights := np.array(self.options.warm_start)):
                raise api.Refusal(
                    f"warm_start: this model has {self.size} weights, each under {LARGEST_WEIGHT:,.0f}. "
                    "Copy them from the results of a study with the same predictors and model."
                )
            return weights
        weights, rng = np.zeros(self.size), np.random.default_rng(self.options.seed)
        if self.hidden:
            for block in self.blank.blocks(weights):
                block[:, :-1] = rng.normal(0, (block.shape[1] - 1) ** -0.5, block[:, :-1].shape)
        elif self.link == "log" and isinstance(self.outcome, api.Number) and (self.outcome.center or 0) > 0:
            weights[-1] = np.log(self.outcome.origin)
        return weights

    def predictor(self, weights: api.Array) -> api.Predictor:
        return api.Predictor(outcome=self.options.outcome, link=self.link, models=(self.blank.with_flat(weights),))
