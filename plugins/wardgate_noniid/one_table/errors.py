"""Whether a model errs more on the sites that are further from the one that trained it."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from wardgate.api import Refusal
from wardgate.api.formatting import suggestion
from wardgate_noniid.one_table.pooled_table import PooledTable, mixture

TEST_SHARE = 0.2


def _families(seed: int) -> dict[str, Any]:
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier

    return {
        "logistic regression": LogisticRegression(max_iter=1000),
        "neural network": MLPClassifier((32, 16), alpha=1, max_iter=60, batch_size=16, random_state=seed),
        "boosted trees": HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05, random_state=seed),
        "decision tree": DecisionTreeClassifier(max_depth=5, min_samples_leaf=10, random_state=seed),
        "random forest": RandomForestClassifier(min_samples_leaf=5, random_state=seed),
        "support vector machine": SVC(),
    }


def degree_against_error(
    table: pd.DataFrame, site_column: str, outcome: str, *, benchmark: str | None = None, seed: int = 0
) -> pd.DataFrame:
    """Train each family on four fifths of the benchmark site, by default the largest.

    The test sets are its other fifth, each other site, and an even mixture of that fifth with each other site.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics import roc_auc_score

    pooled, rng = PooledTable.of(table, site_column, outcome), np.random.default_rng(seed)
    benchmark = benchmark or max(pooled.sites, key=lambda site: len(pooled.sites[site]))
    if benchmark not in pooled.sites:
        raise Refusal(f"The table has no site {benchmark!r}. {suggestion(benchmark, pooled.sites)}")
    own, train = np.split(rng.permutation(pooled.sites[benchmark]), [int(TEST_SHARE * len(pooled.sites[benchmark]))])
    if len(np.unique(pooled.labels[train])) < 2:
        raise Refusal(f"The training patients of {benchmark} all have the same {outcome}. Choose another benchmark.")
    tests = {(site, False): own if site == benchmark else rows for site, rows in pooled.sites.items()}
    tests |= {(site, True): mixture(own, rows, rng) for site, rows in pooled.sites.items() if site != benchmark}
    degrees = pooled.degree(train, list(tests.values()))
    records = []
    for family, model in _families(seed).items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the network stops early by design
            model.fit(pooled.features[train], pooled.labels[train])
        for ((site, mixed), rows), degree in zip(tests.items(), degrees, strict=True):
            features, event = pooled.features[rows], pooled.labels[rows] == 1
            has_risks = hasattr(model, "predict_proba")
            score = model.predict_proba(features)[:, 1] - 0.5 if has_risks else model.decision_function(features)
            area = roc_auc_score(event, score) if 0 < event.mean() < 1 else np.nan
            records.append((family, site, mixed, len(rows), degree, np.mean((score > 0) != event), area))
    return pd.DataFrame(records, columns=["family", "site", "mixed", "n", "degree", "error", "auc"])
