import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from wardgate.reading.predicting import predict
from wardgate.rehearsal.folder import rehearse
from wardgate_gate.errors import Refusal


def run(shared, out, data=None, seed=0):
    rehearse(shared / "studies/heart.toml", data or shared / "data/heart.csv", "site", out, seed=seed)
    return out


@pytest.fixture(scope="module")
def out(shared, tmp_path_factory):
    return run(shared, tmp_path_factory.mktemp("heart"))


def test_the_model_is_as_good_as_pooled_logistic_regression(shared, out):
    data = pd.read_csv(shared / "data/heart.csv", na_values="?").replace({"chol": {0: None}, "trestbps": {0: None}})
    part = pd.read_csv(out / "cohort.csv", index_col="row").part.reindex(data.index)
    numbers = data[["age", "trestbps", "chol", "thalach", "oldpeak"]].astype(float)
    levels = pd.get_dummies(data[["sex", "cp", "restecg", "exang"]].astype("category"), drop_first=True)
    inputs = ((numbers - numbers.mean()) / numbers.std()).fillna(0).join(levels)
    pooled = LogisticRegression(C=1e3, max_iter=1000).fit(inputs[part == "train"], data.disease[part == "train"])

    predict(out / "models/risk.wgmodel", shared / "data/heart.csv", out / "risks.csv")
    risks, test = pd.read_csv(out / "risks.csv"), part == "test"
    np.testing.assert_allclose(risks.p_no + risks.p_yes, 1, atol=1e-5)
    pooled_auc = roc_auc_score(data.disease[test], pooled.decision_function(inputs[test]))
    assert roc_auc_score(data.disease[test], risks.p_yes[test]) > pooled_auc - 0.02


def test_the_swiss_site_counts_though_it_has_few_patients_without_the_disease(out):
    risk = json.loads((out / "results.json").read_bytes())["analyses"]["risk"]
    assert risk["contributors"] == ["cleveland", "hungarian", "switzerland", "va"] and not risk["left_out"]
    sent = [path.read_text("utf-8") for path in (out / "released/switzerland").iterdir()]
    assert sent and not any('"kind":"network"' in reply for reply in sent)


def test_the_same_seed_gives_the_same_results_in_any_order_of_rows(shared, out, tmp_path):
    shuffled = pd.read_csv(shared / "data/heart.csv", dtype=str).sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "shuffled.csv", index=False)
    stale = tmp_path / "out/released/va/99.json"
    stale.parent.mkdir(parents=True)
    stale.touch()
    with pytest.raises(Refusal, match="no rehearsal wrote"):
        run(shared, tmp_path / "out")
    (tmp_path / "out/cohort.csv").touch()
    again = run(shared, tmp_path / "out", tmp_path / "shuffled.csv")
    assert (again / "results.json").read_bytes() == (out / "results.json").read_bytes() and not stale.exists()
