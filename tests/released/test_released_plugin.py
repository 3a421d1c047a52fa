"""The plugin that the released tutorial builds still runs. tutorial_plugin.py is its source, unchanged."""

from pathlib import Path

import pandas as pd
import statsmodels.formula.api as smf

from tests.support.plugins import install_plugin
from wardgate.testing import check_method, write_sample

STUDY = Path(__file__).resolve().parents[2] / "examples" / "linear_regression" / "study.toml"


def test_it_keeps_the_contract_and_is_near_the_pooled_fit(tmp_path, monkeypatch):
    source = Path(__file__).with_name("tutorial_plugin.py").read_text(encoding="utf-8")
    install_plugin(tmp_path, monkeypatch, "linear_regression", source)
    sample = write_sample(tmp_path / "sample")
    result = check_method("linear_regression", STUDY, sample.data, sample.site_column).results.analyses["referral"]
    pooled = smf.ols("egfr ~ age + sex", pd.read_csv(sample.data).query("time == 0")).fit()
    slope = next(term["estimate"] for term in result.summary["terms"] if term["term"] == "age")
    assert len(result.contributors) >= 5 and result.exchanges == 1
    assert abs(slope / pooled.params["age"] - 1) < 0.5
