"""The paper's own recipe, which sends a row for each patient. It exists only as a rehearsal's comparison."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking.boosting import REPRODUCIBLE, grow
from wardgate_stacking.options import PAPER

if TYPE_CHECKING:
    from lightgbm import Booster

MIN_PATIENTS = 20
_STOPPING_FOLD, _WEIGHTING_FOLD = 0, 1
_WORTH_THREADS = 100_000  # cells


def _fit(matrix: api.Array, outcomes: api.Array, stopping: api.Array, *, classes: int, threads: int = 1) -> "Booster":
    import lightgbm

    parameters: dict[str, Any] = REPRODUCIBLE | {
        "objective": "binary" if classes == 2 else "multiclass",
        "num_class": 1 if classes == 2 else classes,
        "max_depth": PAPER.depth,
        "num_leaves": 2**PAPER.depth,
        "learning_rate": PAPER.learning_rate,
        "min_data_in_leaf": 10,
        "feature_pre_filter": False,
        "num_threads": threads,
    }
    training = lightgbm.Dataset(matrix[~stopping], outcomes[~stopping], params=parameters)
    booster = lightgbm.Booster(parameters, training)
    if stopping.any():
        booster.add_valid(training.create_valid(matrix[stopping], outcomes[stopping], params=parameters), "stopping")
    grow(booster, PAPER.trees, early_stopping=bool(stopping.any()))
    return booster


def _chances(booster: "Booster", matrix: api.Array) -> api.Array:
    """The probability of each level but the first."""
    found = np.asarray(booster.predict(matrix, num_threads=1))
    return found[:, None] if found.ndim == 1 else found[:, 1:]


def risks(
    sites: Mapping[str, tuple[api.Array, api.Array, api.Array]], test: api.Array, classes: int, rng: np.random.Generator
) -> api.Array | None:
    """For each row of `test`, the risk of each grade or worse. A site is its matrix, outcomes and folds."""
    able = []
    for matrix, outcomes, fold in sites.values():
        training, stopping = fold != _WEIGHTING_FOLD, fold == _STOPPING_FOLD
        if np.count_nonzero(training) >= MIN_PATIENTS and len(np.unique(outcomes[training & ~stopping])) == classes:
            able.append((matrix[training], outcomes[training], stopping[training]))
    matrix, outcomes, fold = map(np.concatenate, zip(*sites.values(), strict=True))
    weighting = fold == _WEIGHTING_FOLD
    if not able or np.count_nonzero(weighting) < MIN_PATIENTS:
        return None
    scored = np.vstack([matrix[weighting], test])
    # LightGBM releases the interpreter's lock. Each call made side by side must ask for one thread, as in `Trainer`.
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        by_base = np.hstack(list(threads.map(lambda site: _chances(_fit(*site, classes=classes), scored), able)))
    sent, of_test = np.vsplit(by_base, [np.count_nonzero(weighting)])
    stopping = rng.permutation(len(sent)) % specialised.FOLDS == 0
    meta = _fit(sent, outcomes[weighting], stopping, classes=classes, threads=0 if sent.size > _WORTH_THREADS else 1)
    return np.cumsum(_chances(meta, of_test)[:, ::-1], axis=1)[:, ::-1]
