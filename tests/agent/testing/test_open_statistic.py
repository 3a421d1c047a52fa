"""An outside plugin releases a statistic that the gate has never heard of."""

import numpy as np
import pandas as pd
import pytest

from tests.support.plugins import install_plugin
from wardgate.testing import BrokenContract, check_method, write_sample

SOURCE = """
import numpy as np
from wardgate import api


class Mean(api.Record):
    geometric: float
    exact: bool


class Geometric(api.Method):
    title = "Geometric mean"
    Options = Task = State = api.Nothing
    Result = Mean

    def plan(self):
        slot = api.Slot(kind="open-sums", purpose="Logarithms", variables=("age",), bounds=((-1, 1),), total=True)
        return api.Plan(slots={"logs": slot, "ages": slot.replace(kind="moments")}, exchanges=1)

    def start(self):
        return api.Ask(api.Nothing())

    def answer(self, task, site):
        drafts = {"logs": api.OpenSums(values=np.log(site.cohort.train.values["age"] / 40)[:, None])}
        return api.Answer(drafts | FURTHER)

    def combine(self, state, replies):
        total = replies.total("logs", api.OpenSumsOutput)
        mean = Mean(geometric=40 * np.exp(total.sums.values[0] / total.patients), exact=total.exact)
        return api.Done(mean, replies.covered["logs"])

    def present(self, result, others):
        return []

    def summarise(self, result):
        return result.model_dump()


@api.hookimpl
def wardgate_method():
    return Geometric
"""
STUDY = """title = "Age"
patient = "patient"
rows = { keep = "first", order_by = "time" }
variables = { age = { type = "number", range = [16, 96] }, time = { type = "number", range = [0, 4] } }
analyses = { mean = { method = "geometric" } }
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    sample = write_sample(tmp_path / "sample")
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")

    def run(further):
        install_plugin(tmp_path, monkeypatch, "geometric", SOURCE.replace("FURTHER", further))
        return sample, check_method("geometric", tmp_path / "study.toml", sample.data, sample.site_column)

    return run


def test_it_needs_no_change_to_the_gate(check):
    sample, rehearsal = check("{}")
    result, ages = rehearsal.results.analyses["mean"], pd.read_csv(sample.data).query("time == 0").age
    assert result.summary == {"geometric": pytest.approx(np.exp(np.log(ages).mean()), rel=0.01), "exact": False}
    assert len(result.contributors) == len(sample.extracts)


def test_a_total_that_only_some_members_draft_fails_the_check(check):
    with pytest.raises(BrokenContract, match="adds up in totals"):
        check('({} if site.name == self.design.sites[0] else {"ages": api.Moments(variable="age")})')
