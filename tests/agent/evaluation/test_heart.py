"""Honest work gets through the real gate, at sites of 60 to 100 test patients."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from wardgate.reading.extract import read_by_site
from wardgate.rehearsal.network import play
from wardgate.study.file import load_study
from wardgate.study.model_file import parse_model


def test_the_saved_model_is_as_good_as_the_pooled_one_and_has_the_released_aucs(shared, host):
    study = load_study(shared / "studies" / "heart.toml")
    study = study.replace(analyses={"risk": study.analyses["risk"]})
    rehearsal = play(study, read_by_site(shared / "data" / "heart.csv", study, "site"), host=host)
    analysis = rehearsal.results.analyses["risk"]
    predictor, evaluation = parse_model(analysis.model)[0].predictor, analysis.summary["evaluation"]
    assert evaluation["sites"] and len(analysis.contributors) == 4
    for name, entries in (evaluation["sets"] | evaluation["sites"]).items():
        parts = [cohort.parts["test"] for site, cohort in rehearsal.cohorts.items() if name in (site, "held_out")]
        outcomes = np.concatenate([rows.values[predictor.outcome] for rows in parts])
        risks = np.concatenate([predictor.predict(rows)[:, 1] for rows in parts])
        auc = entries["Federated"]["yes"]["auc"]
        assert auc["value"] == pytest.approx(roc_auc_score(outcomes, risks), abs=4 * auc["noise"])
    assert evaluation["sets"]["held_out"]["Federated"]["yes"]["auc"]["sites"] == 4
    exact = analysis.summary["comparison"]["all"]
    assert exact["Federated"]["yes"] > exact["Pooled"]["yes"] - 0.005
