"""Honest work gets through the real gate, at sites of 60 to 100 test patients."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score


def test_the_aucs_are_those_of_the_saved_model_to_within_their_noise(shared, tmp_path):
    def wardgate(*arguments):
        command = [sys.executable, "-c", "from wardgate.cli import main; main()", *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True)

    data = shared / "data" / "heart.csv"
    wardgate("rehearse", shared / "studies" / "heart.toml", data, "--site-column", "site", "--out", tmp_path / "out")
    wardgate("predict", tmp_path / "out" / "models" / "risk.wgmodel", data, "--out", tmp_path / "risks.csv")
    cohort = pd.read_csv(tmp_path / "out" / "cohort.csv").query("part == 'test'")
    risks, outcomes = pd.read_csv(tmp_path / "risks.csv")["p_yes"], pd.read_csv(data)["disease"]
    results = json.loads((tmp_path / "out" / "results.json").read_text(encoding="utf-8"))
    evaluation = results["analyses"]["risk"]["evaluation"]
    rows = {"held_out": cohort["row"], **dict(list(cohort.groupby("site")["row"]))}
    assert evaluation["sites"]
    for name, entries in (evaluation["sets"] | evaluation["sites"]).items():
        auc = entries[evaluation["models"][0]]["yes"]["auc"]
        expected = roc_auc_score(outcomes[rows[name]], risks[rows[name]])
        assert auc["value"] == pytest.approx(expected, abs=4 * auc["noise"])
    assert evaluation["sets"]["held_out"][evaluation["models"][0]]["yes"]["auc"]["sites"] == 4
