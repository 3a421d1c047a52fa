"""Honest work gets through the Scores draft, and what leaves is right."""

import numpy as np
import pytest
from pydantic import ValidationError

from tests.gate.scoring.scenes import BINARY, GRADED, UNIT, UNORDERED, held_out, honest, linear, scores, site
from tests.support.cohorts import examine, make_cohort, make_extract
from tests.support.sites import ANALYSIS, GatedSite, roomy_slot
from wardgate.api import evaluation as ev
from wardgate_gate.arrays import sigmoid
from wardgate_gate.cohort.criteria import Split
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.findings import RULES
from wardgate_gate.plan import Slot
from wardgate_gate.scoring.rounding import round_by_chance
from wardgate_gate.release.differencing import parse_draft
from wardgate_gate.variables import Number

TRUE = {"a": 1, "b": 0.5}
FIRST_ANALYSIS = [(4, "full"), (16, "brief")]


@pytest.fixture
def gated():
    with GatedSite() as gate:
        yield gate


def nearby(rng, distance, bias=0.0):
    return linear(bias, **{name: TRUE.get(name, 0) + distance * rng.normal() for name in "abcd"})


@pytest.mark.parametrize("interval", ["delong", "bootstrap"])
@pytest.mark.parametrize(("outcome", "biases"), [(BINARY, (-1.5,)), (GRADED, (1, -1.5)), (UNORDERED, (1, -1))])
def test_a_large_site_releases_every_figure_close_to_the_exact_one(outcome, biases, interval):
    cohort = honest(1500, biases=biases, outcome=outcome)
    draft = scores(linear(biases, **TRUE), None, linear(biases, a=0.7, c=0.4), interval=interval)
    (sent, _), exact = examine(draft, cohort), ev.local(draft, cohort)
    assert [(sheet.model, sheet.level) for sheet in sent.sheets] == [(s.model, s.level) for s in exact.sheets]
    for ours, theirs in zip(sent.sheets, exact.sheets, strict=True):
        assert ours.figures.keys() == theirs.figures.keys()
        for name, figure in ours.figures.items():
            slack = 1.5 * figure.step * (2 if name == "difference" else 1)
            assert figure.value == pytest.approx(theirs.figures[name].value, abs=slack)
            assert figure.low == pytest.approx(theirs.figures[name].low, abs=2.5 * slack)
            assert figure.high == pytest.approx(theirs.figures[name].high, abs=2.5 * slack)
            assert name != "auc" or figure.step == 0.001
    last = max(sent.events)
    assert sent.sheet(0, last).tables["half"] == exact.sheet(0, last).tables["half"]
    assert len(sent.sheet(0, last).bins) >= 4
    assert sent.sheet(0, last).tables["youden"].threshold == pytest.approx(
        exact.sheet(0, last).tables["youden"].threshold, abs=0.06
    )


def test_released_bins_count_the_patients_between_their_edges():
    cohort = honest(3000)
    bins = examine(scores(linear(**TRUE)), cohort)[0].sheet(0, 1).bins
    risks, y = sigmoid(held_out(cohort, "a") + held_out(cohort, "b") / 2), held_out(cohort, "y")
    assert 9 <= len(bins) <= 10
    for one, end in zip(bins, [*(one.start for one in bins[1:]), 1], strict=True):
        inside = (risks >= one.start) & (risks < end)
        assert (one.patients, one.events) == (inside.sum(), y[inside].sum())
        assert one.risk == pytest.approx(risks[inside].mean(), abs=0.002)


@pytest.mark.parametrize("seed", range(8))
def test_the_final_auc_of_a_small_site_survives_every_earlier_round(seed):
    cohort, rng, earlier = honest(60, seed, biases=(0.5,)), np.random.default_rng(seed), []
    own = nearby(rng, 0.3)
    for turn in range(6):
        draft = scores(nearby(rng, 0.3 * 0.6**turn), own, nearby(rng, 0.15), detail="full" if turn == 5 else "brief")
        output, _ = examine(draft, cohort, earlier)
        earlier.append(draft.as_sent(output))
    assert all("auc" in output.sheet(model, 1).figures for model in range(3))


@pytest.mark.parametrize("seed", range(4))
def test_similar_models_all_get_their_figures(seed):
    cohort, rng, earlier = honest(300, seed), np.random.default_rng(seed), []
    for turn in range(8):
        draft = scores(nearby(rng, 0.2 * 0.4**turn), nearby(rng, 0.02), detail="brief")
        output, rules = examine(draft, cohort, earlier)
        earlier.append(draft.as_sent(output))
        assert not rules


@pytest.mark.parametrize(("size", "bias", "rounds"), [(30, 0, 6), (200, -3.5, 6)])
def test_mean_loss_leaves_a_validation_part_with_a_thin_class(size, bias, rounds):
    for seed in range(4):
        cohort, rng, earlier = honest(size, seed, biases=(bias,)), np.random.default_rng(seed), []
        for turn in range(rounds):
            draft = scores(nearby(rng, 0.3 * 0.6**turn, bias), detail="loss")
            output, _ = examine(draft, cohort, earlier)
            earlier.append(draft.as_sent(output))
            assert [list(sheet.figures) for sheet in output.sheets] == [["loss"]]
            assert not output.events


def test_mean_loss_nearly_always_leaves_a_part_of_k_patients():
    draft = scores(linear(**TRUE), detail="loss")
    assert sum("loss" in examine(draft, honest(11, seed))[0].sheets[0].figures for seed in range(20)) >= 17


@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_number_gets_its_error(link):
    rng = np.random.default_rng(0)
    a = rng.normal(size=80)
    cohort = site(rng.poisson(np.exp(1 + a / 2)), outcome=Number(range=(0, 40), center=3, scale=2), a=a)
    draft = scores(linear(link == "log", link=link, a=0.5), linear(link == "log", link=link, a=0.45))
    (sent, rules), exact = examine(draft, cohort), ev.local(draft, cohort)
    assert not rules
    for ours, theirs in zip(sent.sheets, exact.sheets, strict=True):
        for name, figure in theirs.figures.items():
            assert ours.figures[name].value == pytest.approx(figure.value, abs=1.5 * ours.figures[name].step)


def test_the_full_evaluation_refines_a_figure_that_an_earlier_round_sent_coarsely():
    cohort, draft = honest(300), scores(linear(**TRUE), detail="brief")
    (sheet,) = (first := examine(draft, cohort)[0]).sheets
    coarse = first.replace(sheets=(sheet.replace(figures={"auc": sheet.figures["auc"].replace(step=0.02)}),))
    for detail, step in (("brief", 0.02), ("full", 0.001)):
        output, _ = examine(draft.replace(detail=detail), cohort, [draft.as_sent(coarse)])
        assert output.sheet(0, 1).figures["auc"].step == step


def test_asking_again_gives_the_same_figures_and_uses_nothing_up():
    cohort, draft = honest(120), scores(linear(**TRUE), linear(a=1, c=0.3))
    first, _ = examine(draft, cohort)
    kept = parse_draft(draft.as_sent(first).to_bytes(packed=True))
    again, _ = examine(draft, cohort, [kept] * 5)
    assert [(s.figures, s.tables, s.bins) for s in again.sheets] == [
        (s.figures, s.tables, s.bins) for s in first.sheets
    ]


@pytest.mark.parametrize("exact", [0.83, 0.8337, 0.835])
def test_rounding_is_unbiased_and_equally_noisy_everywhere(exact):
    values = np.array([round_by_chance(exact, 0.01, str(seed).encode()) for seed in range(3000)])
    assert np.abs(values - exact).max() < 0.015
    assert (values.mean(), values.std()) == pytest.approx((exact, 0.005), abs=0.0003)


def test_rounding_never_makes_a_difference_look_real():
    for seed in range(10):
        draft = scores(linear(**TRUE), linear(a=1, b=0.501), detail="brief")
        difference = examine(draft, honest(200, seed))[0].sheet(1, 1).figures["difference"]
        assert difference.low <= 0 <= difference.high


def test_every_figure_is_sent_or_withheld_under_a_rule():
    for size in (12, 30, 45, 100):
        output, rules = examine(scores(linear(**TRUE)), honest(size))
        sheet = output.sheet(0, 1)
        names = [*sheet.figures, *sheet.tables, *["bins"] * bool(sheet.bins), *sheet.withheld]
        assert len(names) == len(set(names)) == 9
        assert set(sheet.withheld.values()) <= rules <= set(RULES)
        assert output.patients in (11, size // 10 * 10, size // 10 * 10 + 10)


def test_a_part_too_small_for_ranks_says_so():
    y = np.arange(30) % 2
    output, _ = examine(scores(linear(a=1), detail="brief"), site(y, a=np.arange(30) / 30))
    assert output.sheet(0, 1).withheld == {"auc": "few-to-rank"}


def test_a_figure_that_the_data_leave_undefined_is_named(monkeypatch):
    monkeypatch.setattr("wardgate_gate.scoring.metrics.calibration_slope", lambda *_: None)
    assert examine(scores(linear(**TRUE)), honest(800))[0].sheet(0, 1).withheld["slope"] == "undefined"


def test_patients_count_once_and_only_with_a_known_outcome():
    rng = np.random.default_rng(0)
    values = {"a": rng.normal(size=900), "y": rng.integers(3, size=900)}
    cohort = make_cohort({"a": UNIT, "y": BINARY}, values, np.arange(900) // 3, split=Split(test=0.5))
    first = cohort.parts["test"].first
    assert ev.local(scores(linear(a=1)), cohort).patients == (first.values["y"] < 2).sum()


@pytest.mark.parametrize("part", ["validation", "test"])
def test_an_empty_or_tiny_part_sends_nothing(part):
    assert examine(scores(linear(a=1), part=part), honest(10)) == (None, {"too-few-patients"})


def test_a_draft_keeps_to_its_slot_and_its_outcome():
    slot = Slot(kind="scores", purpose="a test", variables=("a", "y"), size=2)
    assert scores(linear(a=1), None).fits(slot)
    assert not scores(*[linear(a=1)] * 3).fits(slot)
    assert not scores(linear(y=1)).fits(slot)
    assert scores(linear(a=1), baseline="b").uses == {"a", "b", "y"}
    assert scores(linear(a=1)).describes == ("test", {"y"})
    with pytest.raises(ValidationError, match="another outcome"):
        scores(linear(a=1), outcome="b")
    with pytest.raises(ValueError, match="does not predict"):
        examine(scores(linear((1, -1), a=1)), honest(50))
    with pytest.raises(ValueError, match="baseline"):
        examine(scores(linear(a=1), baseline="b"), honest(50))


@pytest.mark.parametrize("seed", range(3))
def test_a_second_analysis_of_the_same_outcome_still_gets_its_main_auc(seed):
    """Long-tailed predictors make the first analysis's many lesser figures lean on a few patients."""
    rng, earlier = np.random.default_rng(seed), []
    a, b, c, d = rng.standard_t(3, size=(4, 400)) * [[1], [1], [0.3], [0.3]]
    cohort = site(rng.random(400) < sigmoid(a + b / 2 - 1), a=a, b=b, c=c, d=d)
    first = [scores(*(nearby(rng, 0.2, -1) for _ in range(size)), detail=detail) for size, detail in FIRST_ANALYSIS]
    for draft in (*first, scores(*(nearby(rng, 0.2, -1) for _ in range(3)))):
        output, _ = examine(draft, cohort, earlier)
        earlier.append(draft.as_sent(output))
    assert "auc" in output.sheet(0, 1).figures


def test_a_site_without_a_test_part_still_sends_the_rest(gated):
    y, a = np.arange(200) % 2, np.linspace(-1, 1, 200)
    drafts = {"table": Counts(variables=("y",)), "test": scores(linear(a=1))}
    slots = {"table": roomy_slot(drafts["table"]).replace(required=True), "test": ev.slot("a test", ["a", "y"])}
    study = gated.join(make_extract({"y": BINARY, "a": UNIT}, {"y": y, "a": a}), slots)
    reply = gated.release(gated.submit(study, drafts))["analyses"][ANALYSIS]
    assert (list(reply["outputs"]), reply["withheld"]) == (["table"], {"test": "too-few-patients"})


def test_the_site_remembers_what_left_in_an_earlier_exchange(gated):
    rng = np.random.default_rng(0)
    values = {"y": rng.integers(2, size=400), "a": rng.normal(size=400)}
    values["a"][0], values["b"] = 0, np.arange(400) == 0
    extract = make_extract({"y": BINARY, "a": UNIT, "b": UNIT}, values)
    study = gated.join(extract, {"test": ev.slot("a test", values)}, evaluate_only=True)
    sheets = []
    for shift in (-1e-6, 1e-6):  # one patient crosses a risk of 0.5
        reply = gated.release(gated.submit(study, {"test": scores(linear(a=1, b=shift))}))["analyses"][ANALYSIS]
        sheets.append(reply["outputs"]["test"]["sheets"][1])
    assert "half" in sheets[0]["tables"]
    assert sheets[1]["withheld"]["half"] == "near-count"
