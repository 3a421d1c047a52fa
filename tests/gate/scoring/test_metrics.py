"""Each statistic against an independent implementation."""

import shutil
import subprocess

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics as reference

from tests.gate.scoring.scenes import GRADED, UNORDERED, held_out, honest, linear, scores, site
from wardgate.api import evaluation as ev
from wardgate_gate.arrays import sigmoid
from wardgate_gate.scoring import metrics
from wardgate_gate.variables import Number


def sample(seed, size=150, decimals=1):
    """Outcomes and two models' scores, with ties."""
    rng = np.random.default_rng(seed)
    events = rng.random(size) < 0.3
    first = events + rng.normal(size=size)
    return events, first.round(decimals), (first + rng.normal(size=size)).round(decimals)


def delong_by_definition(events, *models):
    """The AUCs and their covariance, from every pair of patients."""
    wins = np.array([(np.sign(one[events, None] - one[~events]) + 1) / 2 for one in models])
    covariance = np.cov(wins.mean(axis=2)) / events.sum() + np.cov(wins.mean(axis=1)) / (~events).sum()
    return wins.mean(axis=(1, 2)), covariance


@pytest.mark.parametrize("seed", range(6))
def test_delong_matches_its_definition(seed):
    events, first, second = sample(seed, decimals=seed % 3)
    aucs, covariance = delong_by_definition(events, first, second)
    alone, paired = metrics.delong(first, events), metrics.delong(first, events, minus=second)
    assert alone.value == pytest.approx(reference.roc_auc_score(events, first))
    assert (alone.low, alone.high) == pytest.approx(stats.norm.interval(0.95, aucs[0], covariance[0, 0] ** 0.5))
    assert paired.value == pytest.approx(aucs[0] - aucs[1])
    assert paired.se**2 == pytest.approx(np.array([1, -1]) @ covariance @ [1, -1])


def test_intervals_match_proc(tmp_path):
    if not shutil.which("Rscript"):
        pytest.skip("Rscript is not installed")
    events, first, second = sample(1, 300)
    np.savetxt(tmp_path / "scores.txt", np.column_stack([events, first, second]))
    (tmp_path / "check.R").write_text(
        """
        if (!requireNamespace("pROC", quietly = TRUE)) quit(status = 3)
        d <- read.table("scores.txt")
        a <- pROC::roc(d$V1, d$V2, direction = "<", quiet = TRUE)
        b <- pROC::roc(d$V1, d$V3, direction = "<", quiet = TRUE)
        set.seed(1)
        cat(format(digits = 15, c(
          pROC::ci.auc(a, method = "delong"), pROC::roc.test(a, b, method = "delong", paired = TRUE)$statistic,
          pROC::ci.auc(a, method = "bootstrap", boot.n = 2000, progress = "none"))))
        """,
        encoding="utf-8",
    )
    ran = subprocess.run(["Rscript", "check.R"], cwd=tmp_path, capture_output=True, text=True)
    if ran.returncode == 3:
        pytest.skip("R's package pROC is not installed")
    low, value, high, z, drawn_low, _, drawn_high = map(float, ran.stdout.split())
    alone, paired = metrics.delong(first, events), metrics.delong(first, events, minus=second)
    assert (alone.low, alone.value, alone.high, paired.value / paired.se) == pytest.approx((low, value, high, z))
    drawn = metrics.percentile(value, metrics.bootstrap_aucs(first, events))
    assert (drawn.low, drawn.high) == pytest.approx((drawn_low, drawn_high), abs=0.007)


def test_each_bootstrap_replicate_is_the_auc_of_its_resample():
    events, first, _ = sample(2)
    replicates = metrics.bootstrap_aucs(first, events)
    assert len(replicates) == 2000
    assert np.array_equal(replicates, metrics.bootstrap_aucs(first, events))
    for_cases, for_others = np.random.default_rng(0).spawn(2)
    for replicate in replicates[:20]:
        cases, others = for_cases.choice(first[events], events.sum()), for_others.choice(first[~events], sum(~events))
        truth = np.repeat([1, 0], [len(cases), len(others)])
        assert replicate == pytest.approx(reference.roc_auc_score(truth, np.concatenate([cases, others])))


def test_the_bootstrap_of_a_difference_is_paired():
    draft = scores(linear(a=1, b=0.5), linear(a=1, b=0.3), detail="brief", interval="bootstrap")
    drawn, exact = (ev.local(d, honest(500)).sheet(1, 1).figures for d in (draft, draft.replace(interval="delong")))
    for name in ("auc", "difference"):
        assert drawn[name].value == pytest.approx(exact[name].value)
        assert drawn[name].high - drawn[name].low == pytest.approx(exact[name].high - exact[name].low, rel=0.08)


@pytest.mark.parametrize(("bias", "weight"), [(0, 1), (-4, 0.2), (3, 4), (12, -0.5)])
def test_a_binary_outcome_matches_scikit_learn_and_statsmodels(bias, weight):
    training = honest(300, seed=9).train.values
    cohort = honest(400, training=training)
    events, logits = held_out(cohort, "y"), bias + weight * held_out(cohort, "a")
    risks = sigmoid(logits)
    output = ev.local(scores(linear(bias, a=weight)), cohort)
    sheet = output.sheet(0, 1)
    found = {name: one.value for name, one in (sheet.figures | output.sheet(0, None).figures).items()}
    shift = sm.GLM(events, np.ones(400), sm.families.Binomial(), offset=logits).fit(tol=1e-12)
    refit = sm.GLM(events, sm.add_constant(logits), sm.families.Binomial()).fit(tol=1e-12)
    assert found == pytest.approx(
        {
            "loss": reference.log_loss(events, risks),
            "accuracy": reference.accuracy_score(events, risks >= 0.5),
            "auc": reference.roc_auc_score(events, risks),
            "pr_auc": reference.average_precision_score(events, risks),
            "brier": reference.brier_score_loss(events, risks),
            "mean_prediction": risks.mean(),
            "intercept": shift.params[0],
            "slope": refit.params[1],
        },
        rel=1e-5,
    )
    for name, interval in (("intercept", shift.conf_int()[0]), ("slope", refit.conf_int()[1])):
        assert (sheet.figures[name].low, sheet.figures[name].high) == pytest.approx(tuple(interval), rel=1e-4)
    alarms, hits, thresholds = reference.roc_curve(training["y"], sigmoid(bias + weight * training["a"]))
    if weight > 0:
        assert sheet.tables["youden"].threshold == pytest.approx(thresholds[np.argmax(hits - alarms)])
    for table in sheet.tables.values():
        counts = [table.true_negative, table.false_positive, table.false_negative, table.true_positive]
        assert counts == reference.confusion_matrix(events, risks >= table.threshold).ravel().tolist()


def test_the_calibration_curve_matches_scikit_learn():
    from sklearn.calibration import calibration_curve

    cohort = honest(400)
    bins = ev.local(scores(linear(a=1)), cohort).sheet(0, 1).bins
    events, risks = held_out(cohort, "y"), sigmoid(held_out(cohort, "a"))
    seen, predicted = calibration_curve(events, risks, n_bins=10, strategy="quantile")
    assert [one.events / one.patients for one in bins] == pytest.approx(seen)
    assert [one.risk for one in bins] == pytest.approx(predicted)


def test_average_precision_with_ties():
    events, first, _ = sample(3, decimals=0)
    assert metrics.average_precision(first, events) == pytest.approx(reference.average_precision_score(events, first))


def test_each_grade_is_scored_among_those_at_risk():
    rng = np.random.default_rng(0)
    a, before = rng.normal(size=600), rng.integers(4, size=600)  # 3 is missing
    y = np.digitize(a + rng.normal(size=600), [-0.5, 0.8])
    cohort = site(y, outcome=GRADED, variables={"before": GRADED}, a=a, before=before)
    for baseline in (None, "before"):
        output = ev.local(scores(linear((0.5, -1), a=1), baseline=baseline), cohort)
        for level in (1, 2):
            among = before < level if baseline else np.ones(600, bool)
            expected = reference.roc_auc_score(y[among] >= level, a[among])
            assert output.sheet(0, level).figures["auc"].value == pytest.approx(expected)
            assert (output.at_risk[level], output.events[level]) == (among.sum(), (y[among] >= level).sum())


def test_each_unordered_level_is_scored_against_the_rest():
    cohort = honest(500, biases=(1, -1), outcome=UNORDERED)
    model = linear((0, 0.5, 0), link="softmax", a=(-1, 0, 1), b=(0, 0.3, 0))
    y, chances = held_out(cohort, "y"), model.predict(cohort.parts["test"])
    output = ev.local(scores(model), cohort)
    aucs = [output.sheet(0, level).figures["auc"].value for level in range(3)]
    assert aucs == pytest.approx(reference.roc_auc_score(y, chances, multi_class="ovr", average=None))
    whole = output.sheet(0, None).figures
    assert whole["loss"].value == pytest.approx(reference.log_loss(y, chances))
    assert whole["accuracy"].value == pytest.approx(reference.accuracy_score(y, chances.argmax(axis=1)))


@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_number_is_scored_in_its_own_units(link):
    rng = np.random.default_rng(0)
    a = rng.normal(size=300)
    y = rng.poisson(np.exp(1 + a / 2))
    cohort = site(y, outcome=Number(range=(0, 40), center=3, scale=2), a=a)
    means = np.exp(1 + 0.4 * a) if link == "log" else 3 + 2 * (1 + 0.4 * a)
    evaluation = ev.Evaluation(sites={"A": ev.local(scores(linear(1, link=link, a=0.4)), cohort)})
    assert evaluation.figure("mse", 0, None).value == pytest.approx(reference.root_mean_squared_error(y, means))
    assert evaluation.figure("mean_prediction", 0, None).value == pytest.approx(means.mean())
    loss = reference.mean_poisson_deviance(y, means) / 2 if link == "log" else np.mean((y - means) ** 2) / 4
    assert evaluation.loss() == pytest.approx(loss)


def test_undefined_figures_are_named_and_not_made_up():
    y = np.arange(40) % 2
    for weight in (0, 5):  # a constant model, and one that separates the classes
        sheet = ev.local(scores(linear(a=weight)), site(y, a=y - 0.5)).sheet(0, 1)
        assert sheet.withheld == {"slope": "undefined"}
        assert sheet.figures["auc"].value == (1 if weight else 0.5)
    assert not ev.local(scores(linear(a=1)), site(0 * y, a=y)).sheet(0, 1).figures
