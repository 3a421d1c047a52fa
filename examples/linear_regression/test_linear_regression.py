from pathlib import Path

import numpy as np
import pandas as pd

from wardgate.testing import check_method, write_sample


def test_it_keeps_the_contract_and_equals_the_pooled_fit(tmp_path):
    sample = write_sample(tmp_path)
    study = Path(__file__).with_name("study.toml")
    rehearsal = check_method("linear_regression", study, sample.data, sample.site_column)

    kept = np.concatenate([cohort.train.position for cohort in rehearsal.cohorts.values()])
    rows = pd.read_csv(sample.data).iloc[kept]
    columns = np.column_stack([np.ones(len(rows)), rows.age, rows.sex == "male"])
    pooled = np.linalg.lstsq(columns, rows.egfr)[0]
    terms = rehearsal.results.analyses["referral"].summary["terms"]
    np.testing.assert_allclose([term["estimate"] for term in terms], pooled, rtol=1e-3)
