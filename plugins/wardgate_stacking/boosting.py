"""A site's base models: trained by LightGBM, and pruned until every leaf holds enough patients."""

import sys
from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from wardgate import api
from wardgate_stacking.coding import Coding
from wardgate_stacking.options import Boosting

if TYPE_CHECKING:
    from lightgbm import Booster, Dataset

# With these, the trees are the same on any number of threads.
EXACT = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbosity": -1}
_BINNING = EXACT | {"min_data_in_bin": 1, "feature_pre_filter": False, "enable_bundle": False}
_BINNING |= {"bin_construct_sample_cnt": 10_000}  # the values are already a few codes
_SCORED_EVERY, _WINDOW, _TOLERANCE = 10, 5, 0.0005
_WORTH_THREADS = 2_000_000  # values; with fewer, threads mostly wait for one another
_LARGEST_LEAF = 1.0  # in log-odds
_MANY_PREDICTORS = 100  # beyond this the folds' models would take most of the time, so folds are left out in pairs
_FOLD_RATE = 0.5  # the folds' models only weigh the site's own model, so they take fewer and longer steps


def load_lightgbm() -> None:
    """Without its optional wrappers for scikit-learn and pandas, which take three quarters of its time to load."""
    if "lightgbm" in sys.modules:
        return
    unused = [name for name in ("sklearn", "pandas") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]  # None makes an import fail
    try:
        import lightgbm  # noqa: F401
    finally:
        for name in unused:
            del sys.modules[name]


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
    """Bins a site's rows once, for all of its models."""

    def __init__(
        self, rows: api.Rows, predictors: Sequence[str], k: int, rng: np.random.Generator, *, alone: bool = True
    ) -> None:
        """Unless it is `alone` it takes one thread: that number is the process's, and a change can crash other fits."""
        load_lightgbm()
        import lightgbm

        self._rows, self._k, self._rng = rows, k, rng
        self._is_wide = len(predictors) > _MANY_PREDICTORS
        self._coding = Coding(rows, predictors)
        every_core = alone and len(rows) * len(predictors) > _WORTH_THREADS
        self._binning = _BINNING | {"num_threads": 0 if every_core else 1}
        data = lightgbm.Dataset(self._coding.matrix(rows), np.zeros(len(rows)), params=self._binning)
        self._data = data.construct()
        self._subsets: dict[bytes, Dataset] = {}

    def fit(self, events: api.Array, settings: Boosting) -> api.Forest:
        held_out = (self._rows.fold == 0) & settings.early_stopping
        return prune(self._boost(events, settings, ~held_out, held_out), self._rows, self._k)

    def out_of_fold(self, events: api.Array, settings: Boosting, trees: int) -> tuple[api.Forest, ...]:
        """Models like one of `trees` trees, each trained without one fold. They stay at the site."""
        fewer = max(ceil(trees * settings.learning_rate / _FOLD_RATE), 1)
        quick = settings.model_copy(update={"trees": fewer, "learning_rate": trees * settings.learning_rate / fewer})
        groups = np.arange(api.FOLDS) // (2 if self._is_wide else 1)
        left_out = (groups[self._rows.fold] == group for group in np.unique(groups))
        forests = [self._boost(events, quick, ~fold, fold & False) for fold in left_out]
        return tuple(forests[group] for group in groups)

    def _subset(self, events: api.Array, among: api.Array, base: float) -> "Dataset":
        if (key := among.tobytes()) not in self._subsets:
            self._subsets[key] = self._data if among.all() else self._data.subset(np.flatnonzero(among).tolist())
        data = self._subsets[key].construct()
        data.set_field("label", events[among].astype(np.float32))
        return data.set_field("init_score", np.full(np.count_nonzero(among), base))

    def _boost(self, events: api.Array, settings: Boosting, training: api.Array, held_out: api.Array) -> api.Forest:
        import lightgbm

        base = log_odds(events[training])
        if np.count_nonzero(training) < 2 * self._k - 2 or not settings.learning_rate:
            return self._coding.forest("", base)
        parameters: dict[str, Any] = self._binning | {
            "objective": "binary",
            "seed": int(self._rng.integers(2**31)),
            "learning_rate": settings.learning_rate,
            "max_depth": settings.depth,
            "num_leaves": 2**settings.depth,
            "min_data_in_leaf": ceil(self._k * settings.row_fraction),
            "bagging_fraction": settings.row_fraction,
            "bagging_freq": 1,
            "feature_fraction": settings.feature_fraction,
            "lambda_l2": settings.l2,
            "max_delta_step": _LARGEST_LEAF / settings.learning_rate,
            "extra_trees": settings.random_splits,
        }
        booster = lightgbm.Booster(parameters, self._subset(events, training, base))
        if held_out.any():
            booster.add_valid(self._subset(events, held_out, base), "held out")
        grow(booster, settings.trees, early_stopping=bool(held_out.any()))
        forest = self._coding.forest(booster.model_to_string(), base)
        return forest.rebuilt(forest.roots)


def prune(forest: api.Forest, rows: api.Rows, k: int) -> api.Forest:
    """A split with a side of fewer than k patients becomes a leaf. LightGBM's own minimum is only an estimate."""
    sizes, value = forest.sizes(rows)[0], forest.value.copy()
    thin = np.zeros(len(sizes), bool)
    for splits in reversed(list(forest.levels())):
        sides = forest.left[splits, None] + np.arange(2)
        thin[splits] = sizes[sides].min(axis=1) < k
        value[splits] = (value[sides] * sizes[sides]).sum(axis=1) / np.maximum(sizes[splits], 1)
    return forest.replace(value=value).rebuilt(forest.roots, as_leaf=thin)


def shorter_and_shorter(forest: api.Forest) -> list[api.Forest]:
    """Alternatives for the gate, should the first tree state a thin count, or the whole forest memorise patients."""
    lengths = dict.fromkeys(len(forest.roots) * eighths // 16 for eighths in (10, 6, 3, 1, 0))
    shorter = [forest.roots[1:], *(forest.roots[:length] for length in lengths)]
    return [forest, *(forest.rebuilt(roots) for roots in shorter if len(roots) < len(forest.roots))]
