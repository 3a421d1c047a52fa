"""The stacking paper's recipe in plain LightGBM, with no gate, crypto or report: the peer for `stacking_speed`.

python -m tests.benchmarks.stacking_plain PATIENTS.csv
"""

import json
import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from tests.benchmarks.stacking_network import EXTERNAL, GRADES, PREDICTORS


def papers_stop():
    """Score every 10 trees, and stop when the mean of 5 scores has gained under 0.0005 five times running."""
    losses = []

    def check(state):
        if (state.iteration + 1) % 10 == 0:
            losses.append(state.evaluation_result_list[0][2])
            means = pd.Series(losses[-10:]).rolling(5).mean().dropna().to_numpy()
            if len(means) == 6 and means[1:].min() > means[0] - 0.0005:
                raise lgb.EarlyStopException(state.iteration, state.evaluation_result_list)

    return check


def fit(x, y, rng):
    stopping = rng.random(len(y)) < 0.2
    training = lgb.Dataset(x[~stopping], y[~stopping])
    settings = {"objective": "multiclass", "num_class": len(GRADES), "max_depth": 5, "verbosity": -1}
    valid = training.create_valid(x[stopping], y[stopping])
    return lgb.train(settings, training, 1000, valid_sets=[valid], callbacks=[papers_stop()])


def main(path):
    rng, table = np.random.default_rng(0), pd.read_csv(path, engine="pyarrow")
    x, y, site = table[PREDICTORS].to_numpy(np.float32), table["injury"].to_numpy(), table["site"].to_numpy()
    test = table["site"].isin(EXTERNAL).to_numpy() | (table["year"] >= 2019).to_numpy()
    weighting = ~test & (rng.random(len(y)) < 0.2)
    own = [(site == name) & ~test & ~weighting for name in np.unique(site)]
    bases = [fit(x[rows], y[rows], rng) for rows in own if rows.sum() >= 20 and len(set(y[rows])) == len(GRADES)]
    sent, of_test = (np.hstack([base.predict(x[rows]) for base in bases]) for rows in (weighting, test))
    found = {
        "stacked": fit(sent, y[weighting], rng).predict(of_test),
        "pooled": fit(x[~test], y[~test], rng).predict(x[test]),
    }
    grades = range(1, len(GRADES))
    print(
        json.dumps(
            {name: [roc_auc_score(y[test] >= g, p[:, g:].sum(axis=1)) for g in grades] for name, p in found.items()}
        )
    )


if __name__ == "__main__":
    main(sys.argv[1])
