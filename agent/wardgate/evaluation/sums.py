"""The gate's noisy sums, by model and level, for one site or one validation set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from wardgate.evaluation.results import MAIN
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal
from wardgate_gate.statistics.evaluation import Origin, ScoresOutput

Key = tuple[int | None, int | None, str]  # model, level, and what is summed


def _grids(form: ScoresOutput) -> tuple[object, ...]:
    return form.centres, form.spread, form.thresholds, {name: grid.tolist() for name, grid in form.grids.items()}


@dataclass(frozen=True)
class Sums:
    """Each entry is a row of values and a row of their variances. One that the gate hid is absent."""

    form: ScoresOutput
    entries: dict[Key, Array]

    @classmethod
    def of(cls, output: ScoresOutput, origin: Origin = "internal") -> Self:
        """Each model gets its own copy of the counts, because a sum over sites may lack it at some of them."""

        def select(model: int | None, level: int | None, what: str = "") -> Array | None:
            scope = "".join(f", {name} {at}" for name, at in (("model", model), ("level", level)) if at is not None)
            found = output.figures.select(f"{origin}{scope}: {what}")
            return None if found.hidden.any() or not found.values.size else np.array([found.values, found.variances])

        entries: dict[Key, Array] = {}
        for level in (None, *output.centres):
            if (counts := select(None, level)) is None:
                continue
            entries[None, level, "patients"] = counts
            for model in output.models:
                for what in ("distributions", "squared gaps") if level is not None else output.grids:
                    if (found := select(model, level, what)) is not None:
                        entries |= {(model, level, what): found, (model, level, "patients"): counts}
                if level is None and (found := select(model, level, "loss_difference")) is not None:
                    entries |= {(model, level, "loss_difference"): found, (model, level, "patients"): counts}
        return cls(output, entries)

    @classmethod
    def added(cls, parts: Sequence[Self]) -> Self:
        """Over sites. As in a total, the first model stands in where a site lacks another."""
        first = parts[0].form
        if any(_grids(part.form) != _grids(first) for part in parts):
            raise Refusal("The sites scored their models on different grids. Tell the method's author.")
        entries: dict[Key, Array] = {}
        for key in dict.fromkeys(key for part in parts for key in part.entries):
            found = (
                part.entries.get(key) if key[0] in (None, *part.form.models) else part._stand_in(key) for part in parts
            )
            entries[key] = np.sum([entry for entry in found if entry is not None], axis=0)
        return cls(
            first.replace(models=tuple(sorted({model for part in parts for model in part.form.models}))), entries
        )

    def _stand_in(self, key: Key) -> Array | None:
        """None for a difference from the first model, which would be zero."""
        return self.entries.get((MAIN, *key[1:]))

    @property
    def has_figures(self) -> bool:
        return any(model is not None for model, _, _ in self.entries)

    def counts(self, model: int | None, level: int | None) -> Array | None:
        """None unless each of them reaches k: nothing that rests on fewer is shown, even from a total."""
        found = self.entries.get((model, level, "patients"))
        return None if found is None or found[0].min() < self.form.figures.k else found
