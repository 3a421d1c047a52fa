"""A predictor with gaps, whose values fill a sliver of its range."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.plugins.fedavg.driving import run
from tests.plugins.fedavg.studies import BINARY, extracts_of, study_of
from wardgate_fedavg.layout import Layout
from wardgate_gate.arrays import sigmoid


def fitted(sizes, missing, **options):
    rng, sites = np.random.default_rng(0), {}
    for position, size in enumerate(sizes):
        marker = rng.gamma(4, 3, size)
        outcomes = rng.random(size) < sigmoid(0.13 * (marker - 12) - 0.5)
        sites[f"Site {position}"] = {"marker": np.where(rng.random(size) < missing, np.nan, marker), "y": outcomes}
    study = study_of({"marker": {"type": "number", "range": [0, 600]}, "y": BINARY}, **options)
    return run(study, extracts_of(study, sites))


@pytest.mark.parametrize(
    ("sizes", "missing", "model", "limit"),
    [
        ((700, 500, 400), 0.004, "logistic", 0.06),
        ((700, 500, 400), 0.2, "logistic", 0.02),
        ((900, 700), 0.2, "logistic", 0.12),
        ((900, 700), 0.2, "mlp", 0.3),
    ],
)
def test_the_gaps_do_not_erase_its_effect(sizes, missing, model, limit):
    fit = fitted(sizes, missing, model=model)
    marker, outcomes = (fit.rows().values[name] for name in ("marker", "y"))
    columns = np.column_stack([np.nan_to_num((marker - 12) / 6), np.isnan(marker)])
    pooled = LogisticRegression().fit(columns, outcomes).predict_proba(columns)[:, 1]
    assert np.sqrt(np.mean((fit.predict()[:, 1] - pooled) ** 2)) < limit * pooled.std()


def test_the_reported_weights_and_coefficients_are_the_saved_models():
    fit = fitted((900, 700), 0.2, epochs=5, max_rounds=2)
    summary, marker = fit.method.summarise(fit.result), fit.rows().values["marker"]
    assert summary["units"]["marker"].keys() == {"center", "scale"}
    in_study_units = Layout(fit.method.options, fit.method.design).predictor(np.array(summary["weights"]))
    np.testing.assert_allclose(in_study_units.predict(fit.rows("train")), fit.predict(), atol=1e-9)
    intercept, slope, missing = (term["estimate"] for term in summary["coefficients"])
    filled = np.where(np.isnan(marker), summary["units"]["marker"]["center"], marker)
    np.testing.assert_allclose(sigmoid(intercept + slope * filled + missing * np.isnan(marker)), fit.predict()[:, 1])
