"""The model's inputs and shape. Each party works them out from the study, so only numbers travel."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_fedavg.options import MAX_INPUTS_IN_TOTALS, Options, with_defaults

LINKS: dict[str, specialised.Link] = {"logistic": "logit", "poisson": "log", "multinomial": "softmax"}
# A site of 250 patients, of whom 60% train, may release this many.
MAX_DEFAULT_WEIGHTS = 50
MAX_CLASSES = 50
MAX_ABSOLUTE_WEIGHT = 1e6
# From a bias of 0, a site's first steps can switch off all of a few hidden units for good, which leaves an AUC of 0.5.
FIRST_BIAS = 0.5


class Units(api.Record):
    """A number's centre and scale, in place of the study's. None keeps the study's."""

    center: float | None = None
    scale: float | None = None


class Layout:
    """Its `options` have every default filled in. Its `design` and its inputs are in any `units` that are given."""

    def __init__(self, options: Options, design: api.Design, units: Mapping[str, Units] | None = None) -> None:
        self.units, self._study = dict(units or {}), design
        for name, own in self.units.items():
            number = design.number(name, "predictors").replace(**own.model_dump(exclude_none=True))
            design = design.replace(variables=design.variables | {name: number})
        self.design, self.outcome = design, design.variable(options.outcome, "outcome")
        self.options = options.replace(missing=options.missing or ("impute" if options.model == "mlp" else "level"))
        self._check()
        self.inputs = tuple(column for name in options.predictors for column in self._columns(name))
        self.options = with_defaults(self.options, design, len(self.inputs)).replace(hidden=self.hidden or None)

    def check_cost(self) -> None:
        """Memory and time grow with these sizes, which are all known before any site is invited."""
        if self.outputs > MAX_CLASSES:
            raise api.Refusal(
                f"outcome: {self.options.outcome!r} has {self.outputs} levels, and a model may predict at most "
                f"{MAX_CLASSES}. Combine its levels."
            )
        if self.size > specialised.MAX_WEIGHTS:
            option = "hidden" if self.hidden else "predictors"
            raise api.Refusal(
                f"{option}: this model would have {self.size:,} weights, and the limit is {specialised.MAX_WEIGHTS:,}. "
                "Use fewer predictors, levels or hidden units."
            )
        if self.is_consensus and len(self.inputs) > MAX_INPUTS_IN_TOTALS:
            raise api.Refusal(
                f"algorithm: consensus takes at most {MAX_INPUTS_IN_TOTALS} inputs, and this model has "
                f'{len(self.inputs):,}. Use fewer predictors or levels, or set algorithm = "fedavg".'
            )

    def _check(self) -> None:
        options, outcome = self.options, self.outcome
        if options.outcome in options.predictors:
            raise api.Refusal(f"predictors: {options.outcome!r} is the outcome. Take it off the list.")
        twice = [name for name, count in Counter(options.predictors).items() if count > 1]
        if twice:
            raise api.Refusal(f"predictors: {twice[0]!r} is listed twice. List it once.")
        if options.hidden and options.model != "mlp":
            raise api.Refusal('hidden: a regression has no hidden layers. Leave it out, or set model = "mlp".')
        if isinstance(outcome, api.Number):
            can_be_negative = outcome.range[0] < 0
            kind = "a number that can be negative" if can_be_negative else "a number"
            suitable = ["linear"] if can_be_negative else ["linear", "poisson"]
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
            return [api.Value(variable=name, **dict(self.units.get(name, ()))), *gap]
        return [*(api.Level(variable=name, level=level) for level in variable.levels[1:]), *gap]

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.options.predictors, self.options.outcome)

    @property
    def is_consensus(self) -> bool:
        """Whether the coordinator fits the model to the totals, as opposed to averaging weights that sites train."""
        return self.options.algorithm == "consensus"

    @property
    def imputes(self) -> bool:
        """A total fills each gap as the saved model does, since an imputed value depends on the other patients."""
        return self.options.missing == "impute" and not self.is_consensus

    @property
    def link(self) -> specialised.Link:
        if self.options.model in LINKS:
            return LINKS[self.options.model]
        if isinstance(self.outcome, api.Number):
            return "identity"
        return "logit" if len(self.outcome.levels) == 2 else "softmax"

    @property
    def target_units(self) -> tuple[float, float]:
        """The outcome at a target of 0, and its change for a change of 1."""
        outcome = self.outcome
        return (outcome.origin, outcome.spread) if self.link == "identity" and outcome.type == "number" else (0, 1)

    @property
    def outputs(self) -> int:
        return self.outcome.missing_code if self.link == "softmax" else 1

    @property
    def hidden(self) -> tuple[int, ...]:
        if self.options.model != "mlp":
            return ()
        affordable = (MAX_DEFAULT_WEIGHTS - self.outputs) // (len(self.inputs) + 1 + self.outputs)
        return self.options.hidden or (max(affordable, 2),)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.inputs), *self.hidden, self.outputs)

    @cached_property
    def blank(self) -> api.Network:
        """With zero weights. Its `blocks` views a vector as a matrix for each layer, with the biases last."""
        widths = zip(self.shape[1:], self.shape, strict=False)
        layers = tuple(api.Layer(weights=np.zeros(size), bias=np.zeros(size[0])) for size in widths)
        return api.Network(inputs=self.inputs, layers=layers)

    @cached_property
    def size(self) -> int:
        return sum((inputs + 1) * units for inputs, units in pairwise(self.shape))

    @property
    def penalised(self) -> api.Array:
        """1 for each weight and 0 for each bias."""
        flags = np.ones(self.size)
        for block in self.blank.blocks(flags):
            block[:, -1] = 0
        return flags

    def is_valid(self, weights: api.Array) -> bool:
        """Whether these could be this model's weights."""
        return weights.shape == (self.size,) and bool((np.abs(weights) < MAX_ABSOLUTE_WEIGHT).all())

    def first_weights(self) -> api.Array:
        if self.options.warm_start is not None:
            weights = np.array(self.options.warm_start)
            if not self.is_valid(weights):
                raise api.Refusal(
                    f"warm_start: this model has {self.size} weights, each under {MAX_ABSOLUTE_WEIGHT:,.0f}. "
                    "Copy them from the results of a study with the same predictors and model."
                )
            return self.converted(weights)
        weights, rng = np.zeros(self.size), np.random.default_rng(self.options.seed)
        if self.hidden:
            for block in self.blank.blocks(weights):
                block[:, :-1] = rng.normal(0, (block.shape[1] - 1) ** -0.5, block[:, :-1].shape)
            is_papers = self.options.recipe == "fedmann" and not self.is_consensus
            if not (is_papers or self.is_consensus):
                for hidden in self.blank.blocks(weights)[:-1]:
                    hidden[:, -1] = FIRST_BIAS
            if not is_papers and self.outputs == 1:
                # A few rounds seldom turn a unit's sign, and units of one sign can only add up to a convex function.
                block[0, :-1] = (-1) ** np.arange(self.hidden[-1]) / np.sqrt(self.hidden[-1])
        elif self.link == "log" and isinstance(self.outcome, api.Number) and (self.outcome.center or 0) > 0:
            weights[-1] = np.log(self.outcome.origin)
        return api.rounded(weights)

    def converted(self, weights: api.Array, *, to_study: bool = False) -> api.Array:
        """The same model in these units, from one in the study's. A flag for "missing" keeps a gap's prediction."""
        weights = weights.copy()
        first_layer = self.blank.blocks(weights)[0]
        for name in self.units:
            old, new = (design.number(name, "predictors") for design in (self._study, self.design))
            old, new = (new, old) if to_study else (old, new)
            value, *flag = self.columns_of(name)
            shift = first_layer[:, [value]] * (new.origin - old.origin) / old.spread
            first_layer[:, value] *= new.spread / old.spread
            first_layer[:, -1:] += shift
            first_layer[:, flag] -= shift
        return weights

    def rows_of(self, cohort: api.Cohort, part: api.evaluation.Part = "train") -> api.Rows:
        """Each patient's first row with a known outcome."""
        return cohort.parts[part].only(*self.variables).having(self.options.outcome).first

    def targets(self, rows: api.Rows) -> api.Array:
        return specialised.targets(rows, self.options.outcome, self.link)

    def network(self, weights: api.Array) -> api.Network:
        return self.blank.with_flat(weights)

    def predictor(self, weights: api.Array) -> api.Predictor:
        return api.Predictor(outcome=self.options.outcome, link=self.link, models=(self.network(weights),))

    def only_learned(self, weights: api.Array, learned: Sequence[bool]) -> api.Array:
        """With no weight on the other inputs."""
        weights = weights.copy()
        first_layer = self.blank.blocks(weights)[0]
        first_layer[:, np.flatnonzero(~np.array(learned))] = 0
        return weights

    def columns_of(self, name: str) -> list[int]:
        return [position for position, column in enumerate(self.inputs) if column.variable == name]

    def commonest_levels(self, categories: Iterable[str], sizes: api.Array) -> dict[str, int]:
        """For each category, the input of its level with the greatest size. One with no size above zero is left out."""
        found = {}
        for name in categories:
            levels = self.columns_of(name)[: self.design.variables[name].missing_code - 1]
            if sizes[levels].max(initial=0) > 0:
                found[name] = levels[int(sizes[levels].argmax())]
        return found

    def rebased(self, weights: api.Array, references: Mapping[str, int]) -> api.Array:
        """With each of these categories' weights measured from the input at that position.

        Only the predictions for the category's first level change: they become those of the new reference level.
        """
        weights = weights.copy()
        first_layer = self.blank.blocks(weights)[0]
        for name, position in references.items():
            shift = first_layer[:, [position]]
            first_layer[:, self.columns_of(name)] -= shift
            first_layer[:, -1:] += shift
        return weights
