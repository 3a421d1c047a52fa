"""The gate's noisy sums, by model and level, for one site or one validation set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from wardgate.evaluation.results import MAIN
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal
from wardgate_gate.statistics.evaluation import Origin, ScoresOutput

Key = tuple[int | None, int | None, str]  # model, level, and what is summed


def _grids(output: ScoresOutput) -> str:
    return output.model_dump_json(include={"centres", "spread", "thresholds", "grids"})


@dataclass(frozen=True)
class Sums:
    """Each entry is a row of values and a row of their variances. One that the gate hid is absent."""

    output: ScoresOutput  # for its grids
    entries: dict[Key, Array]

    @classmethod
    def of(cls, output: ScoresOutput, origin: Origin = "internal") -> Self:
        """Each model gets its own copy of the counts, because a sum over sites may lack it at some of them."""

        def select(model: int | None, level: int | None, what: str = "") -> Array | None:
            of_model = "" if model is None else f", model {model}"
            of_level = "" if level is None else f", level {level}"
            found = output.figures.at_noisy_sizes.select(f"{origin}{of_model}{of_level}: {what}")
            return None if found.hidden.any() or not found.values.size else np.array([found.values, found.variances])

        entries: dict[Key, Array] = {}
        for level in (None, *output.centres):
            counts = select(None, level)
            if counts is None:
                continue
            entries[None, level, "patients"] = counts
            summed = (*output.grids, "loss_difference") if level is None else ("distributions", "squared gaps")
            for model, what in product(output.models, summed):
                found = select(model, level, what)
                if found is not None:
                    entries |= {(model, level, what): found, (model, level, "patients"): counts}
        return cls(output, entries)

    @classmethod
    def added(cls, parts: Sequence[Self]) -> Self:
        """Over sites. As in a total, the first model stands in where a site lacks another."""
        first = parts[0].output
        if any(_grids(part.output) != _grids(first) for part in parts):
            raise Refusal("The sites scored their models on different grids. Tell the method's author.")
        entries: dict[Key, Array] = {}
        for key in dict.fromkeys(key for part in parts for key in part.entries):
            found = (part._entry_or_stand_in(key) for part in parts)
            entries[key] = np.sum([entry for entry in found if entry is not None], axis=0)
        models = sorted({model for part in parts for model in part.output.models})
        return cls(first.replace(models=tuple(models)), entries)

    def _entry_or_stand_in(self, key: Key) -> Array | None:
        """A stand-in has no difference from the first model, so those entries are None."""
        model, level, what = key
        return self.entries.get(key if model in (None, *self.output.models) else (MAIN, level, what))

    @property
    def has_figures(self) -> bool:
        return any(model is not None for model, _, _ in self.entries)

    def counts(self, model: int | None, level: int | None) -> Array | None:
        """None unless each of them reaches k: nothing that rests on fewer is shown, even from a total."""
        found = self.entries.get((model, level, "patients"))
        return None if found is None or found[0].min() < self.output.figures.k else found
