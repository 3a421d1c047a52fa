"""Boosted trees by LightGBM: the splits of a site's base models, and the pooled models of a rehearsal."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking.coding import Coding
from wardgate_stacking.options import Boosting

if TYPE_CHECKING:
    from lightgbm import Booster, Dataset

# With these, the trees are the same on any number of threads.
REPRODUCIBLE = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbosity": -1}
_BINNING = REPRODUCIBLE | {"min_data_in_bin": 1, "feature_pre_filter": False, "enable_bundle": False}
_BINNING |= {"bin_construct_sample_cnt": 10_000}  # the values are already a few codes
_SCORED_EVERY, _WINDOW, _TOLERANCE = 10, 5, 0.0005
_WORTH_THREADS = 2_000_000  # values; with fewer, threads mostly wait for one another
_MAX_LEAF = 1.0  # in log-odds


def log_odds(events: api.Array) -> float:
    count = np.count_nonzero(events)
    return float(np.log((count + 0.5) / (len(events) - count + 0.5)))


def grow(booster: "Booster", trees: int, *, early_stopping: bool) -> None:
    """The paper's rule: score every 10 trees, and stop once the mean of 5 scores has stalled 5 times running."""
    losses = []
    for tree in range(1, trees + 1):
        booster.update()
        if early_stopping and tree % _SCORED_EVERY == 0:
            losses.append(booster.eval_valid()[0][2])
            if len(losses) >= 2 * _WINDOW:
                means = np.convolve(losses[-2 * _WINDOW :], np.full(_WINDOW, 1 / _WINDOW), "valid")
                if means[1:].min() > means[0] - _TOLERANCE:
                    return


class Trainer:
    """Bins some rows once, for all of their models."""

    def __init__(
        self,
        rows: api.Rows,
        predictors: Sequence[str],
        min_leaf: int,
        rng: np.random.Generator,
        *,
        may_use_threads: bool = True,
    ) -> None:
        """A fit that runs beside others must not use threads: their number is the process's, and a change can crash."""
        import lightgbm

        self.rows, self._min_leaf, self._rng = rows, min_leaf, rng
        self._coding = Coding(rows, predictors)
        every_core = may_use_threads and len(rows) * len(predictors) > _WORTH_THREADS
        self._binning = _BINNING | {"num_threads": 0 if every_core else 1}
        self._data = lightgbm.Dataset(self._coding.matrix(rows), np.zeros(len(rows)), params=self._binning)

    def fit(self, outcome: str, level: int, settings: Boosting) -> specialised.Forest:
        """For the outcome being at `level` or a later one."""
        import lightgbm

        events = self.rows.codes(outcome) >= level
        held_out = (self._rng.permutation(len(events)) < len(events) // 5) & settings.early_stopping
        base = log_odds(events[~held_out])
        if np.count_nonzero(~held_out) < 2 * self._min_leaf:
            return self._coding.forest("", base)

        def subset(among: api.Array) -> "Dataset":
            data = self._data.construct()
            data = data if among.all() else data.subset(np.flatnonzero(among).tolist()).construct()
            data.set_field("label", events[among].astype(np.float32))
            return data.set_field("init_score", np.full(np.count_nonzero(among), base))

        parameters: dict[str, Any] = self._binning | {
            "objective": "binary",
            "seed": int(self._rng.integers(2**31)),
            "learning_rate": settings.learning_rate,
            "max_depth": settings.depth,
            "num_leaves": 2**settings.depth,
            "min_data_in_leaf": ceil(self._min_leaf * settings.row_fraction),
            "bagging_fraction": settings.row_fraction,
            "bagging_freq": 1,
            "feature_fraction": settings.feature_fraction,
            "lambda_l2": settings.l2,
            "max_delta_step": _MAX_LEAF / settings.learning_rate,
            "extra_trees": settings.random_splits,
        }
        booster = lightgbm.Booster(parameters, subset(~held_out))
        if held_out.any():
            booster.add_valid(subset(held_out), "held out")
        grow(booster, settings.trees, early_stopping=bool(held_out.any()))
        forest = self._coding.forest(booster.model_to_string(), base)
        return forest.rebuilt(forest.roots)
