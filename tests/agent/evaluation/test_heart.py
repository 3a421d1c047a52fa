"""Honest work gets through the real gate, at sites of 60 to 100 test patients."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score


def test_the_three_fitting_sites_report_the_auc_of_the_saved_model(shared, tmp_path):
    def wardgate(*arguments):
        command = [sys.executable, "-c", "from wardgate.cli import main; main()", *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True)

    data = shared / "data" / "heart.csv"
    wardgate("rehearse", shared / "studies" / "heart.toml", data, "--site-column", "site", "--out", tmp_path / "out")
    wardgate("predict", tmp_path / "out" / "models" / "risk.wgmodel", data, "--out", tmp_path / "risks.csv")
    cohort = pd.read_csv(tmp_path / "out" / "cohort.csv").query("part == 'test' and site != 'switzerland'")
    risks, outcomes = pd.read_csv(tmp_path / "risks.csv")["p_yes"], pd.read_csv(data)["disease"]
    expected = {site: roc_auc_score(outcomes[rows], risks[rows]) for site, rows in cohort.groupby("site")["row"]}
    results = json.loads((tmp_path / "out" / "results.json").read_text(encoding="utf-8"))
    assert results["analyses"]["risk"]["test_auc"] == pytest.approx(expected, abs=0.015)
