"""Whole studies, from the files to the model's predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.survival import follow_up, kaplan_meier
from wardgate.reading.predicting import predict
from wardgate.rehearsal.folder import rehearse
from wardgate.study.model_file import load_model
from wardgate_gate.errors import Refusal

SHARED = Path(__file__).parents[4] / "shared"
DATED = """
title = "Synthetic follow-up, from dates"
[variables]
start = { type = "date", range = [2015-01-01, 2020-01-01] }
end = { type = "date", range = [2015-01-01, 2025-01-01] }
days = { type = "number", difference = ["end", "start"], unit = "days", range = [0, 1900] }
died = { type = "category", levels = ["no", "yes"], codes = { 0 = "no", 1 = "yes" } }
arm = { type = "category", levels = ["control", "treated"], codes = { 0 = "control", 1 = "treated" } }
[analyses.death]
method = "survival"
time = "days"
event = "died"
by = "arm"
predictors = ["arm"]
times = [360, 720]
"""


@pytest.mark.skipif(not SHARED.exists(), reason="the public data in ../shared is absent")
def test_thirteen_small_centres_give_the_pooled_cox_model(tmp_path):
    rehearse(SHARED / "studies/cgd.toml", SHARED / "data/cgd.csv", "center", tmp_path)
    result = json.loads((tmp_path / "results.json").read_text("utf-8"))["analyses"]["infection"]
    assert (len(result["contributors"]), result["exact"]) == (13, True)
    assert result["exchanges"] <= 4
    # R: coxph(Surv(days, infected) ~ treat + age + inherit + strata(center))
    pooled = {
        "arm[rIFN-g]": (-1.174726, 0.347133),
        "age": (-0.022729, 0.020323),
        "inheritance[autosomal]": (0.103886, 0.367898),
    }
    for found, (term, (estimate, error)) in zip(result["coefficients"], pooled.items(), strict=True):
        assert found["term"] == term
        assert abs(found["estimate"] - estimate) < 0.05 * error
        assert found["se"] == pytest.approx(error, rel=0.02)
    assert list(result["curves"]) == ["placebo", "rIFN-g"]
    assert result["distance_from_kaplan_meier"]["placebo"] < 0.01


def test_time_from_two_dates_a_negative_time_and_the_risk_by_a_time(tmp_path):
    rows, study, data = follow_up(600, sites=3, tied_to=0.1, site_sd=0), tmp_path / "study.toml", tmp_path / "rows.csv"
    rows["start"] = pd.Timestamp("2016-01-01") + pd.to_timedelta(rows.index, "D")
    rows["end"] = rows.start + pd.to_timedelta((rows.months * 30).round(), "D")
    study.write_text(DATED, "utf-8")
    rows.assign(end=rows.end.mask(rows.index == 3, pd.Timestamp("2015-06-01"))).to_csv(data, index=False)
    with pytest.raises(Refusal, match="days"):
        rehearse(study, data, "site", tmp_path / "out")

    rows.to_csv(data, index=False)
    assert rehearse(study, data, "site", tmp_path / "out").results.analyses["death"].summary["exact"]
    model, out = load_model(tmp_path / "out/models/death.wgmodel")[0], tmp_path / "risks.csv"
    for file, days in ((model, 720), (model.by(360), 360)):
        predict(file, data, out)
        risks = pd.read_csv(out)
        assert list(risks) == ["p_no", "p_yes", "by_days"]
        assert np.all(risks.by_days == days)
        assert risks.p_no.mean() == pytest.approx(kaplan_meier(rows, days / 30)[0], abs=0.025)
    with pytest.raises(Refusal, match="no risk by 5000"):
        model.by(5000)
