"""Each check catches a method that breaks just that promise."""

import numpy as np
import pandas as pd
import pytest

from tests.support.plugins import install_plugin
from wardgate.testing import BrokenContract, check_method
from wardgate.testing.differences import first_difference
from wardgate_gate.errors import Refusal

STUDY = """
title = "Broken"
[variables]
x = { type = "number", range = [-9, 9] }
y = { type = "number", range = [-9, 9] }
[analyses.total]
method = "broken"
"""
SOURCE = """
import numpy as np
from wardgate import api

memory = {{}}

class Total(api.Record):
    total: float

class Broken(api.Method):
    title = "Total"
    Options, Task, State, Result = api.Nothing, api.Nothing, api.Nothing, Total

    def plan(self):
        slot = api.Slot(kind="open-sums", purpose="Sums", variables=("y",), bounds=((0, 9),))
        return api.Plan(slots={{"sums": slot}}, exchanges=1)

    def start(self):
        memory["factor"] = 2
        return api.Ask(api.Nothing())

    def answer(self, task, site):
        rows, slot = site.cohort.train, "sums"
        totals = 1 + site.rng.random(len(rows))
        {answer}
        return api.Answer({{slot: api.OpenSums(values=totals[:, None])}})

    def combine(self, state, replies):
        totals = [reply.outputs["sums"].sums.values[0] for reply in replies.values() if reply.outputs]
        {combine}
        return api.Done(Total(total=sum(totals)), list(replies))

    def present(self, result, others):
        return []

@api.hookimpl
def wardgate_method():
    return Broken
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    def check(answer="pass", combine="pass", method="broken", sites="AB"):
        install_plugin(tmp_path, monkeypatch, "broken", SOURCE.format(answer=answer, combine=combine))
        rows = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["x", "y"])
        rows.assign(site=np.resize(list(sites), 120)).to_csv(tmp_path / "rows.csv", index=False)
        (tmp_path / "study.toml").write_text(STUDY, "utf-8")
        return check_method(method, tmp_path / "study.toml", tmp_path / "rows.csv", "site")

    return check


def test_without_a_fault_it_passes(check):
    assert check().results.analyses["total"].contributors == ("A", "B")


@pytest.mark.parametrize(
    ("promise", "fault", "evidence"),
    [
        ("runs to a result", {"answer": "1 / 0"}, r"(?s)in answer.*ZeroDivisionError"),
        ("keeps to its plan", {"answer": "slot = 'other'"}, "outside-plan"),
        ("keeps to its plan", {"combine": "return self.start()"}, "more exchanges"),
        ("passes the gate", {"answer": "totals = totals[1:]"}, "At A in exchange 1, total/sums is blocked"),
        ("repeats under a seed", {"answer": "totals += np.random.rand()"}, "`answer` at . in exchange 1"),
        ("resumes after a restart", {"combine": "totals *= memory.get('factor', 1)"}, "`combine` depends"),
        (
            "ignores the order of rows",
            {"answer": "totals *= rows.position + 1"},
            r"In `answer` at . in exchange 1, sums",
        ),
        ("ignores the order of sites", {"combine": "totals[0] *= 2"}, "In total, result.total was"),
    ],
)
def test_a_fault_is_named(check, promise, fault, evidence):
    with pytest.raises(BrokenContract, match=evidence) as caught:
        check(**fault)
    assert caught.value.promise == promise


@pytest.mark.parametrize(("given", "message"), [({"method": "peal"}, "No analysis"), ({"sites": "A"}, "only one site")])
def test_a_check_that_would_show_nothing_is_refused(check, given, message):
    with pytest.raises(Refusal, match=message):
        check(**given)


def test_numbers_may_change_places_in_a_list_but_not_value_name_or_count():
    result = {"sites": [{"n": 1, "mean": 2.0}, {"n": 3, "mean": 4.0}]}
    assert not first_difference(result, {"sites": result["sites"][::-1]})
    assert "sites[].n had 2 numbers" in first_difference(result, {"sites": result["sites"][:1]})
    assert "a was 1, and is now 2" in first_difference({"a": 1, "b": 2}, {"a": 2, "b": 1})
    assert "b had 0" in first_difference({}, {"b": 1})


def test_only_a_contrast_of_two_sites_may_change_its_sign():
    pair, turned = ({"sites": ["A", "B"], "t": t} for t in (2, -2))
    assert not first_difference({"pairs": [pair]}, {"pairs": [turned]}, "AB")
    assert first_difference(pair, turned, "AB")
    assert first_difference({"pairs": [pair]}, {"pairs": [turned]}, "CD")
