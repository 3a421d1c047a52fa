import pandas as pd
import pytest

from wardgate.methods.catalogue import installed
from wardgate.testing import check_method, write_sample


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Three of the demo's hospitals, with 500 patients each, and its study with the visits in order."""
    sample = write_sample(tmp_path_factory.mktemp("sample"))
    visits = pd.read_csv(sample.data)
    chosen = visits.hospital.isin(["University", "Riverside", "Harbour"]) & (visits.patient.str[1:] < "0500")
    visits[chosen].to_csv(sample.data, index=False)
    sample.study.write_text(sample.study.read_text("utf-8") + '\n[rows]\norder_by = "time"\n', "utf-8")
    return sample


@pytest.mark.parametrize("method", [plugin.method for plugin in installed() if plugin.built_in])
def test_it_keeps_the_contract(method, sample):
    (analysis,) = check_method(method, sample.study, sample.data, sample.site_column).results.analyses.values()
    assert (analysis.method, len(analysis.contributors)) == (method, 3)
