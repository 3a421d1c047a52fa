"""From the sites' Scores to the network's figures, the report's blocks and results.json."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.proportion import proportion_confint
from tests.gate.scoring.scenes import BINARY, GRADED, SPLIT, UNORDERED, held_out, honest, linear, scores, site
from wardgate_gate.scoring.sheets import Bin, Confusion

from tests.support.cohorts import examine
from wardgate.api import AnalysisReply, Design, Figure, Table, Text
from wardgate.api import evaluation as ev
from wardgate.evaluation.combining import network_auc, random_effects, rates, regrouped
from wardgate_gate.cohort.criteria import Split
from wardgate_gate.variables import Number

NAMES = ("Network", "Own")
NETWORK, OWN = linear(a=1, b=0.5), linear(a=1, c=0.8)


def reply(draft, cohort):
    output, rules = examine(draft, cohort)
    return AnalysisReply(outputs={"test": output}) if output else AnalysisReply(withheld={"test": min(rules)})


@cache
def network():
    """A, B and C trained, D only evaluates, E has too few events and F too few patients."""
    cohorts = {name: honest(size, size) for name, size in zip("ABCDEF", (900, 300, 150, 500, 15, 5), strict=True)}
    drafts = {name: scores(NETWORK, None if name == "D" else OWN) for name in cohorts}
    design = Design(variables=dict(cohorts["A"].variables), sites=tuple(cohorts), evaluate_only=("D",), split=SPLIT)
    evaluation = ev.collect({name: reply(drafts[name], cohorts[name]) for name in cohorts}, "test", NAMES)
    return ev.Evaluation.from_bytes(evaluation.to_bytes()), design, drafts, cohorts


def titled(blocks, start):
    return next(block for block in blocks if not isinstance(block, Text) and block.title.startswith(start))


def test_the_network_auc_is_a_random_effects_meta_analysis_of_logits():
    aucs, errors = np.array([0.7, 0.82, 0.9, 0.75]), np.array([0.03, 0.02, 0.025, 0.06])
    expected = combine_effects(logit(aucs), (errors / (aucs * (1 - aucs))) ** 2, method_re="dl")
    found = network_auc([ev.Estimate.around(*one) for one in zip(aucs, errors, strict=True)])
    assert found.value == pytest.approx(expit(expected.mean_effect_re))
    assert (found.low, found.high) == pytest.approx(tuple(expit(expected.conf_int(use_t=False)[1])))


def test_sites_that_agree_are_weighted_by_their_precision():
    found = random_effects([ev.Estimate.around(0.1, 0.1), ev.Estimate.around(0.11, 0.2)])
    assert (found.value, found.se) == pytest.approx((0.102, 125**-0.5))


def test_a_perfect_auc_at_a_small_site_does_not_swamp_the_rest():
    found = network_auc(
        [ev.Estimate(value=1, low=0.99, high=1, se=0.005, step=0.01), *[ev.Estimate.around(0.8, 0.02)] * 5]
    )
    assert 0.8 < found.value < 0.84


def test_rates_add_the_tables_and_have_wilson_intervals():
    table = Confusion(threshold=0.5, true_positive=20, false_positive=11, false_negative=13, true_negative=56)
    counts = {"sensitivity": (20, 33), "specificity": (56, 67), "ppv": (20, 31), "npv": (56, 69), "accuracy": (76, 100)}
    for name, found in rates([table, table]).items():
        hits, total = counts[name]
        expected = (hits / total, *proportion_confint(2 * hits, 2 * total, method="wilson"))
        assert (found.value, found.low, found.high) == pytest.approx(expected)


def test_regrouping_keeps_every_patient_and_the_mean_risk():
    rng = np.random.default_rng(0)
    bins = [Bin(start=0, risk=rng.random(), patients=int(size), events=11) for size in rng.integers(22, 500, 300)]
    joined = regrouped(bins, 10)
    assert len(joined) == 10
    for amount in (lambda one: one.patients, lambda one: one.events, lambda one: one.risk * one.patients):
        assert sum(map(amount, joined)) == pytest.approx(sum(map(amount, bins)))


def test_the_network_figures_are_close_to_the_pooled_ones():
    evaluation, design, drafts, cohorts = network()
    pooled = ev.pooled(drafts, cohorts, NAMES, design)
    assert evaluation.auc().value == pytest.approx(pooled.auc(), abs=0.01)
    assert evaluation.loss() == pytest.approx(pooled.evaluation.loss(sites=["all"]), abs=0.003)
    assert evaluation.reporting("auc", 1, 1) == ["A", "B", "C"]
    assert (evaluation.cell("D", 1), evaluation.cell("E"), evaluation.cell("F")) == ("–", "withheld", "withheld")


def test_pooled_figures_are_exact_for_each_set_and_model():
    _, design, drafts, cohorts = network()
    pooled = ev.pooled(drafts, cohorts, NAMES, design)

    def expected(sites, column, weight):
        y, a, other = (np.concatenate([held_out(cohorts[s], name) for s in sites]) for name in ("y", "a", column))
        return pytest.approx(roc_auc_score(y, a + weight * other), abs=1e-6)

    assert pooled.summary() == {
        "temporal": {"Network": {"yes": expected("ABCEF", "b", 0.5)}, "Own": {"yes": expected("ABCEF", "c", 0.8)}},
        "external": {"Network": {"yes": expected("D", "b", 0.5)}},
        "all": {"Network": {"yes": expected("ABCDEF", "b", 0.5)}, "Own": {"yes": expected("ABCEF", "c", 0.8)}},
    }
    paired = pooled.evaluation.figure("difference", 1, 1, ["all"]).value
    assert paired == pytest.approx(pooled.auc(0, among="temporal") - pooled.auc(1, among="temporal"))
    assert titled(pooled.blocks(), "AUC of each").rows[1][2] == "–"


def test_blocks_keep_the_sets_apart_and_say_why_a_figure_is_withheld():
    evaluation, design, *_ = network()
    blocks = ev.blocks(evaluation, design, own=1)
    table = titled(blocks, "AUC of each model")
    assert table.columns == ("Model", "Temporal (late is at least 1)", "External sites")
    assert table.rows[0] == (
        "Network",
        f"{ev.show(evaluation.auc(sites='ABC'))}\n3 of 5 sites",
        ev.show(evaluation.site_auc("D")),
    )
    reasons = {sites: why for _, sites, why in titled(blocks, "Figures that were withheld").rows}
    assert reasons["F"] == "The site has too few patients"
    assert reasons["E"].startswith("Too few of the site's patients had")
    assert set(titled(blocks, "Each site's gain").panels[0].y_ticks) == set("ABC")
    assert len(titled(blocks, "Calibration for").panels) == 2
    random = ev.blocks(evaluation, design.replace(split=Split(test=0.3)))
    assert titled(random, "AUC of each model").columns[1] == "Held-out patients"


def test_results_entries():
    evaluation, design, drafts, cohorts = network()
    entries = json.loads(json.dumps(ev.summary(evaluation, design)))
    exact = ev.local(drafts["A"], cohorts["A"])
    assert list(entries["test_auc"]) == list("ABCD")
    assert entries["test_auc"]["A"] == pytest.approx(exact.sheet(0, 1).figures["auc"].value, abs=0.0015)
    assert entries["test_error"]["A"] == pytest.approx(1 - exact.sheet(0, None).figures["accuracy"].value, abs=1e-6)
    assert entries["evaluation"]["sets"]["temporal"]["Own"]["yes"]["auc"]["sites"] == 3
    assert entries["evaluation"]["sites"]["E"]["Network"]["yes"]["withheld"]["auc"] == "few-events"
    assert entries["evaluation"]["withheld"] == {"F": "too-few-patients"}


def test_466_sites_stay_readable():
    few, design, *_ = network()
    sites = {f"site {number}": few.sites["ABCE"[min(number % 8, 3)]] for number in range(400)}
    withheld = {f"site {number}": "too-few-patients" for number in range(400, 466)}
    blocks = ev.blocks(ev.Evaluation(names=NAMES, sites=sites, withheld=withheld), design, own=1)
    assert len(titled(blocks, "AUC at each site").rows) == 150
    assert not titled(blocks, "Each site's gain").panels[0].y_ticks
    assert all(len(mark.x) <= 10 for mark in titled(blocks, "Calibration for").panels[0].marks[1:])
    assert max(len(cell) for row in titled(blocks, "Figures that were withheld").rows for cell in row) < 250


def test_a_model_that_fewer_sites_reported_is_set_beside_the_main_one_at_those_sites():
    few, design, *_ = network()
    evaluation = ev.Evaluation(names=NAMES, sites={"A": few.sites["A"], "B": few.sites["D"]})
    own = titled(ev.blocks(evaluation, design), "AUC of each model").rows[1][1]
    assert own.endswith(f"1 of 2 sites, where Network has {few.site_auc('A').value:.3f}")


def test_nobody_could_report():
    design, evaluation = network()[1], ev.collect({"A": AnalysisReply(sits_out="thin-class")}, "test", NAMES)
    assert "Every figure: withheld at A, because too few" in ev.blocks(evaluation, design)[0].text
    assert (evaluation.loss(), evaluation.auc(), ev.summary(evaluation, design)["test_auc"]) == (None, None, {})
    empty = scores(NETWORK, part="validation")
    assert "no validation patients" in ev.local_blocks(empty, honest(50), NAMES)[0].text
    assert ev.pooled({"A": empty}, {"A": honest(50)}, NAMES, design).blocks() == []


@pytest.mark.parametrize("detail", ["loss", "brief", "full"])
@pytest.mark.parametrize("outcome", [BINARY, GRADED, UNORDERED, Number(range=(0, 9))])
def test_every_kind_of_outcome_can_be_shown(outcome, detail):
    rows = honest(300, biases=(0,) if outcome is BINARY else (1, -1), outcome=GRADED).train.values
    cohort = site(rows["y"], outcome=outcome, a=rows["a"])
    model = {
        BINARY: linear(a=1),
        GRADED: linear((1, -1), a=1),
        UNORDERED: linear((0, 0, 0), link="softmax", a=(-1, 0, 1)),
    }
    draft = scores(model.get(outcome) or linear(link="log", a=0.3), detail=detail)
    design = Design(variables=dict(cohort.variables), sites=("A",))
    evaluation = ev.collect({"A": reply(draft, cohort)}, "test", ["Network"])
    pooled = ev.pooled({"A": draft}, {"A": cohort}, ["Network"], design)
    for blocks in (ev.blocks(evaluation, design), ev.local_blocks(draft, cohort, ["Network"]), pooled.blocks()):
        tables = [block for block in blocks if isinstance(block, Table)]
        assert tables and all(len(row) in (1, len(table.columns)) for table in tables for row in table.rows)
        assert any(isinstance(b, Figure) for b in blocks) == (detail == "full" and not isinstance(outcome, Number))
    json.dumps(ev.summary(evaluation, design))


def test_importing_it_loads_nothing_heavy():
    script = "import sys, wardgate.evaluation; print({'scipy', 'pandas', 'sklearn', 'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "set()"


def test_a_numbers_error_keeps_its_rounding_step_in_the_numbers_own_units():
    rng = np.random.default_rng(0)
    a = rng.normal(size=120)
    cohort = site(np.clip(60 + 3 * a + rng.normal(0, 9, 120), 0, 120), outcome=Number(range=(0, 120)), a=a)
    draft = scores(linear(link="identity", a=0.1))
    error = ev.collect({"A": reply(draft, cohort)}, "test", NAMES[:1]).figure("mse", 0, None)
    exact = ev.Evaluation(names=NAMES[:1], sites={"A": ev.local(draft, cohort)}).figure("mse", 0, None)
    assert abs(error.value - exact.value) < 2 * error.step < exact.value
    assert ev.show(error).startswith("≈") and not ev.show(exact).startswith("≈")


def test_with_no_test_split_only_the_external_sites_make_a_set():
    evaluation, design, *_ = network()
    table = titled(ev.blocks(evaluation, design.replace(split=Split())), "AUC of each model")
    assert table.columns == ("Model", "External sites")
