"""Scores: bounded sums that show how well models predict for the held-out patients. They are never exact.

A model's main sums are the distribution of its logits among events, and among non-events. They have no cells: for each
step of a grid, a patient adds how much of the step lies below their logit. The noise is sized for a patient who goes
from one end of the grid to the other, so it holds for any model, even one that was built to respond to them alone.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from wardgate_gate.arrays import Array, Floats, rounded
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.models.predictions import Predictions, levels_of, logit
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.sample import Sample, quoted
from wardgate_gate.statistics.tables import size_of
from wardgate_gate.variables import Number
from wardgate_gate.words import counted

Detail = Literal["loss", "brief", "full"]
Origin = Literal["internal", "external"]  # whether a site also trains, or only evaluates
MAX_MODELS = 1000
MAX_LOG_LOSS = 8.0  # that of an outcome which was given a chance of 1 in 3,000
MAX_LOSS_DIFFERENCE = 1.0  # between two models, for one patient
MAX_SQUARED_GAP = 0.5  # between a patient's places, from 0 to 1, on two models' grids
# In standard deviations of the logit. The steps are fine in the middle, and reach 8 to either side.
GRID = rounded(np.sinh(np.linspace(-2.8, 2.8, 65)))
# Each step's share of the precision follows Student's t with 3 degrees of freedom. They add up to 1.
_DENSITY = np.diff(GRID) / (3 + ((GRID[1:] + GRID[:-1]) / 2) ** 2) ** 2
WEIGHTS = _DENSITY / _DENSITY.sum()
PLACES = np.append(0, WEIGHTS.cumsum())
THRESHOLD_WEIGHT = 0.02  # each threshold of risk is one more step, of no width
MAX_THRESHOLDS = 8
# These numbers leave as the method gave them, so one that it took from a patient must not be exact.
_ROUND = AfterValidator(lambda value: float(f"{value:.3g}"))
_Threshold = Annotated[float, Field(gt=0, lt=1), _ROUND, AfterValidator(lambda risk: min(risk, 0.999))]
_MEAN_WEIGHTS = ((), (1,), (0.8, 0.2), (0.6, 0.1, 0.3))  # how 0 to 3 means of one model share its precision
_ERROR_GRID = np.append(0, 4.0 ** np.arange(-7, 1))  # as shares of the largest error


def steps_below(values: Array, grid: Array) -> Array:
    """For each step of the grid, the sum over values of the share of the step that lies below the value."""
    steps, place = len(grid) - 1, np.interp(values, grid, np.arange(len(grid)))
    step = np.minimum(place.astype(np.intp), steps - 1)
    return len(values) - np.bincount(step, minlength=steps).cumsum() + np.bincount(step, place - step, steps)


def _distribution(logits: Array, grid: Array, cuts: Array) -> Array:
    """Less a half, a patient's weighted vector has a length of at most ½. So any two patients' are within 1."""
    return np.append(steps_below(logits, grid), (logits >= cuts[:, None]).sum(axis=1)) - len(logits) / 2


class ScoresOutput(SumsOutput):
    """A block is named "ORIGIN, model M[, level L]: WHAT", or for a count "ORIGIN[, level L]: WHO"."""

    kind: Literal["scores"] = "scores"
    part: Part
    outcome: str
    baseline: str | None
    detail: Detail
    models: tuple[int, ...]  # their positions
    centres: dict[int, float]  # for each level that is scored, the middle of its grid of logits
    spread: float
    thresholds: dict[int, dict[str, float]]  # for each such level, by name
    grids: dict[str, Floats]  # of the figures of the whole outcome
    scaling: tuple[float, float] | None  # a number's centre and scale, from the study

    def in_words(self) -> str:
        models = counted(len(self.models), "model")
        return f"Noisy sums that show how well {models} can predict {self.outcome} for the {self.part} patients."


class Scores(Statistic):
    """Models go by position, and the others are compared with the first. None is one that this site lacks: in a total,
    the first model stands in for it.

    With a `baseline`, on the outcome's own levels, a grade is scored among those whose baseline is below it.
    """

    output_type = ScoresOutput
    kind: Literal["scores"] = "scores"
    part: Part
    outcome: str
    predictors: Annotated[tuple[Predictor | None, ...], Field(min_length=1, max_length=MAX_MODELS)]
    detail: Detail = "full"
    baseline: str | None = None
    thresholds: Annotated[tuple[_Threshold, ...], Field(max_length=MAX_THRESHOLDS)] = ()
    interval: Literal["delong", "bootstrap"] = "delong"  # for exact figures, which never leave
    main: bool = True  # whether the first model is a main result, and so takes its turn ahead of other models
    # Where the risks are expected: roughly each level's share of the training patients, and the SD of the logits.
    # They are the same at every site. Poor values cost precision, and never protection.
    shares: tuple[Annotated[float, Field(ge=0)], ...] = ()
    spread: Annotated[float, _ROUND, Field(ge=0.1, le=10)] = 1.3
    origin: Origin = "internal"  # this site's
    origins: Annotated[tuple[Origin, ...], Field(min_length=1)] = ("internal",)  # each has its own sums

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if any(predictor and predictor.outcome != self.outcome for predictor in self.predictors):
            raise ValueError("a model predicts another outcome")
        return self

    @property
    def uses(self) -> frozenset[str]:
        inputs = (predictor.uses for predictor in self.predictors if predictor)
        return frozenset({self.outcome, self.baseline or self.outcome}).union(*inputs)

    def fits(self, slot: Slot) -> bool:
        reads_outcome = any(predictor and self.outcome in predictor.uses for predictor in self.predictors)
        has_stand_in = self.predictors[0] is not None or not slot.total
        return self.part != "train" and len(self.predictors) <= slot.size and has_stand_in and not reads_outcome

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        # A total with this site's counts, less one without them, would be those counts: the noise on both is the same.
        if context.route == "total" and not context.is_first_choice("origin of the scores", self.origin):
            raise ValueError("a site cannot change between training and only evaluating within a release")
        sample = context.held_out(self.part, [self.outcome])
        stand_in = None if context.route == "site" else self.predictors[0]
        predictors = [predictor or stand_in for predictor in self.predictors]
        found = Predictions.of(sample.rows, self.outcome, self.baseline, predictors)
        variable = found.variable
        centres = {level: self._centre(found, level) for level in levels_of(variable) if self.detail != "loss"}
        output = ScoresOutput(
            part=self.part,
            outcome=self.outcome,
            baseline=self.baseline,
            detail=self.detail,
            models=tuple(found.by_model),
            centres=centres,
            spread=self.spread,
            thresholds={level: self.named_thresholds(self._youden(centre)) for level, centre in centres.items()},
            grids=self._grids(found),
            scaling=(variable.origin, variable.spread) if isinstance(variable, Number) else None,
        )
        own = list(self._own_blocks(output, found, sample, context))
        return output, [
            replace(block, name=origin + block.name, sums=block.sums * (origin == self.origin))
            for origin in sorted(set(self.origins))
            for block in own
        ]

    def named_thresholds(self, youden: float | None) -> dict[str, float]:
        named = {"half": 0.5} | ({} if youden is None else {"youden": youden})
        named |= {f"{risk:g}": risk for risk in sorted(self.thresholds) if risk != 0.5}
        return named if self.detail == "full" else {}

    def _youden(self, centre: float) -> float | None:
        """A calibrated model has its greatest Youden index at the outcome's share."""
        return round(1 / (1 + math.exp(-centre)), 3) if any(self.shares) and not self.baseline else None

    def _centre(self, found: Predictions, level: int) -> float:
        classes = found.events[level].classes
        shares = np.array(self.shares) if any(self.shares) else np.ones(len(classes))
        return round(float(logit(np.clip(shares @ classes / shares.sum(), 0.001, 0.999))), 4)

    def _grids(self, found: Predictions) -> dict[str, Array]:
        """A binary outcome's loss and accuracy follow from its distributions, where those are sent."""
        variable = found.variable
        if isinstance(variable, Number):
            ends = (np.array(variable.range) - variable.origin) / variable.spread
            errors = _ERROR_GRID * (ends[1] - ends[0]) ** 2
            loss = _ERROR_GRID * 4 * max(variable.range[1], 1) if found.is_poisson else errors
            full = {"mse": errors, "mean_prediction": ends} | ({"loss": loss} if found.is_poisson else {})
            return {"loss": {"loss": loss}, "brief": {"mse": errors}, "full": full}[self.detail]
        grids = {"loss": np.array([0, MAX_LOG_LOSS])}
        if self.detail == "full" and (len(variable.levels) > 2 or self.baseline):
            return grids | {"accuracy": np.array([0.0, 1.0])}
        return grids if self.detail == "loss" else {}

    def _noise_factor(self, context: Context, model: int, figures: int) -> float:
        """The m-th figure scored on a part gets √m times the noise, and a model's figures pool their precision.

        Main models are numbered 1, 3, 5 … and the others 2, 4, 6 …, so that a main result never queues behind them.
        """
        is_main = self.main and model == 0
        counter = f"{'main' if is_main else 'other'} models on the {self.part} part"
        turns = [2 * context.turn(counter, f"{model} {figure}") - is_main for figure in range(figures)]
        return math.sqrt(figures / sum(1 / turn for turn in turns))

    def _own_blocks(
        self, output: ScoresOutput, found: Predictions, sample: Sample, context: Context
    ) -> Iterator[Block]:
        def block(name: str, sums: Array, sensitivity: Array | float, level: int | None = None) -> Block:
            return Block(
                name=name,
                sums=sums,
                sensitivity=sensitivity,
                rests_on=behind[level],
                exact=None,
                exact_if=(),
                grows_with=size,
            )

        size = size_of(sample, ())
        known = f"whose {quoted(self.outcome)} is known"
        behind = {None: [sample.count(among=(known, np.ones(len(found), bool)))]} | {
            level: [sample.count(among=side) for side in found.events[level].sides.items()] for level in output.centres
        }
        for level, conditions in behind.items():
            for condition in conditions:
                name = f"{'' if level is None else f', level {level}'}: {condition.name}"
                yield replace(Block.count(condition, None, sample.shared, size), name=name)
        for model in found.by_model:
            factor = self._noise_factor(context, model, len(output.centres) + bool(output.grids))
            is_paired = model != 0 and 0 in found.by_model
            if is_paired and self.detail == "loss":
                gaps = np.clip(found.losses(model) - found.losses(0), -MAX_LOSS_DIFFERENCE, MAX_LOSS_DIFFERENCE)
                name = f", model {model}: loss_difference"
                yield block(name, gaps.sum(keepdims=True), 2 * MAX_LOSS_DIFFERENCE * factor)
                continue
            for (name, grid), weight in zip(output.grids.items(), _MEAN_WEIGHTS[len(output.grids)], strict=True):
                sensitivity = factor * math.sqrt((len(grid) - 1) / weight)
                yield block(f", model {model}: {name}", steps_below(found.terms(name, model), grid), sensitivity)
            for level, centre in output.centres.items():
                name, grid = f", model {model}, level {level}", centre + self.spread * GRID
                logits, sides = found.logits(model, level), found.events[level].sides.values()
                cuts = logit(np.array([*output.thresholds[level].values()]))
                sums = np.concatenate([_distribution(logits[side], grid, cuts) for side in sides])
                weights = np.append(WEIGHTS * (1 - THRESHOLD_WEIGHT * len(cuts)), [THRESHOLD_WEIGHT] * len(cuts))
                yield block(f"{name}: distributions", sums, factor / np.sqrt(np.tile(weights, 2)), level)
                if is_paired:
                    gaps = np.interp(logits, grid, PLACES) - np.interp(found.logits(0, level), grid, PLACES)
                    sums = np.array([np.minimum(gaps[side] ** 2, MAX_SQUARED_GAP).sum() for side in sides])
                    yield block(f"{name}: squared gaps", sums, factor * MAX_SQUARED_GAP * math.sqrt(2), level)
