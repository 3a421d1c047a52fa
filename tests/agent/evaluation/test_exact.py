"""Figures from rows, against scikit-learn, statsmodels and the definitions."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import metrics
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.proportion import proportion_confint

from tests.support.scoring import dealt, evaluate, held_out, linear, model, patients, scores
from wardgate import api
from wardgate.api import evaluation as ev
from wardgate.evaluation.heterogeneity import meta_analysis

DATA = patients(np.random.default_rng(0), 600, mean=-1)
DATA["b"] = DATA["b"].round(1)  # with ties
Y, RISK = DATA["y"], api.modelling.sigmoid(DATA["b"])


@pytest.fixture(scope="module")
def scored():
    return ev.local(scores("a", "b", thresholds=(0.2,)), held_out(DATA))


def placements(logits):
    wins = (np.sign(logits[Y == 1, None] - logits[Y == 0]) + 1) / 2
    return wins.mean(axis=1), wins.mean(axis=0)


def test_point_estimates(scored):
    expected = {
        ("auc", 1): metrics.roc_auc_score(Y, RISK),
        ("difference", 1): metrics.roc_auc_score(Y, DATA["a"]) - metrics.roc_auc_score(Y, RISK),
        ("pr_auc", 1): metrics.average_precision_score(Y, RISK),
        ("brier", 1): metrics.brier_score_loss(Y, RISK),
        ("mean_prediction", 1): RISK.mean(),
        ("observed", 1): Y.mean(),
        ("loss", None): metrics.log_loss(Y, RISK),
        ("accuracy", None): metrics.accuracy_score(Y, RISK >= 0.5),
    }
    assert {(name, level): scored.figure(name, 1, level).value for name, level in expected} == pytest.approx(expected)


def test_delong_and_the_bootstrap(scored):
    own = placements(DATA["b"])
    paired = [first - second for first, second in zip(placements(DATA["a"]), own, strict=True)]
    resampled = ev.local(scores("a", "b", interval="bootstrap", detail="brief"), held_out(DATA))
    for name, sides in (("auc", own), ("difference", paired)):
        se = np.sqrt(sum(side.var(ddof=1) / len(side) for side in sides))
        assert scored.figure(name, 1, 1).se == pytest.approx(se)
        assert resampled.figure(name, 1, 1).se == pytest.approx(se, rel=0.06)


def test_calibration(scored):
    intercept = sm.GLM(Y, np.ones(len(Y)), sm.families.Binomial(), offset=DATA["b"]).fit(tol=1e-12)
    slope = sm.GLM(Y, sm.add_constant(DATA["b"]), sm.families.Binomial()).fit(tol=1e-12)
    for name, fit in (("intercept", intercept), ("slope", slope)):
        found = scored.figure(name, 1, 1)
        assert (found.value, found.se) == pytest.approx((fit.params[-1], fit.bse[-1]), rel=1e-5)


def test_the_calibration_curve_is_a_natural_spline():
    from patsy import dmatrix

    curve = ev.local(scores("a"), held_out(DATA)).result(0, 1).curves["calibration"]
    knots = np.quantile(DATA["a"], [0.05, 0.35, 0.65, 0.95], method="hazen")
    logits = np.append(DATA["a"], np.log(np.divide(curve.x, np.subtract(1, curve.x))))
    formula = "0 + cr(x, knots=k[1:-1], lower_bound=k[0], upper_bound=k[-1])"
    basis = np.asarray(dmatrix(formula, {"x": logits, "k": knots}))
    fit = sm.GLM(Y, basis[: len(Y)], sm.families.Binomial()).fit().get_prediction(basis[len(Y) :])
    assert curve.y == pytest.approx(fit.predicted_mean, abs=1e-4)
    assert np.column_stack([curve.low, curve.high]) == pytest.approx(fit.conf_int(), abs=1e-4)


def test_thresholds_and_curves(scored):
    result = scored.result(1, 1)
    for name, threshold in (("half", 0.5), ("0.2", 0.2)):
        cleared, alarms, missed, found = metrics.confusion_matrix(Y, threshold <= RISK).ravel()
        rates = result.thresholds[name].rates
        assert (rates["specificity"].value, rates["ppv"].value, rates["npv"].value) == pytest.approx(
            (cleared / (cleared + alarms), found / (found + alarms), cleared / (cleared + missed))
        )
        wilson = proportion_confint(found, found + missed, method="wilson")
        assert (rates["sensitivity"].low, rates["sensitivity"].high) == pytest.approx(wilson)
    roc, decision = result.curves["roc"], result.curves["net_benefit"]
    assert metrics.auc(roc.x, roc.y) == pytest.approx(metrics.roc_auc_score(Y, RISK), abs=0.001)
    benefits = [np.mean((risk <= RISK) * (Y - (1 - Y) * risk / (1 - risk))) for risk in decision.x]
    assert decision.y == pytest.approx(benefits, abs=1e-6)
    assert sum(group.events for group in result.bins) == Y.sum()


def test_youden_comes_from_the_training_part():
    cohort, training = held_out(DATA), patients(np.random.default_rng(1), 300, mean=-1)
    cohort.parts["train"] = held_out(training).parts["test"]
    alarms, found, cuts = metrics.roc_curve(training["y"], api.modelling.sigmoid(training["a"]))
    threshold = ev.local(scores("a"), cohort).result(0, 1).thresholds["youden"].threshold
    assert threshold == pytest.approx(cuts[np.argmax(found - alarms)])


def test_a_grade_is_scored_among_those_at_risk():
    rng, grades = np.random.default_rng(2), api.Category(levels=("0", "1", "2"), ordered=True)
    y, before = np.digitize(DATA["a"] + rng.logistic(size=600), [-1, 0.5]), rng.integers(3, size=600)
    predictor = api.Predictor(outcome="y", link="logit", models=(linear("a", 1, 1), linear("a", 1, -0.5)))
    cohort = held_out({"a": DATA["a"], "y": y, "before": before}, grades, before=grades)
    found = ev.local(scores(predictor, baseline="before"), cohort)
    for level in (1, 2):
        expected = metrics.roc_auc_score(y[before < level] >= level, DATA["a"][before < level])
        assert found.figure("auc", 0, level).value == pytest.approx(expected)


def test_a_count():
    y, means = np.random.default_rng(3).poisson(np.exp(DATA["a"] / 2 + 1)), np.exp(DATA["a"] / 2 + 1)
    found = ev.local(scores(model("a", 0.5, 1, "log")), held_out({"a": DATA["a"], "y": y}, api.Number(range=(0, 50))))
    assert [found.figure(name).value for name in ("loss", "mse", "mean_prediction")] == pytest.approx(
        [metrics.mean_poisson_deviance(y, means) / 2, np.sqrt(metrics.mean_squared_error(y, means)), means.mean()]
    )


def test_pooled_uses_every_row_and_keeps_external_sites_apart():
    cohorts = dealt(DATA, 3)
    design = evaluate(scores("a", detail="loss"), cohorts, external=[2])[1]
    drafts = dict(zip(design.sites, [scores("a", "b"), scores("a", None), scores("a", "b")], strict=True))
    pooled = ev.pooled(drafts, dict(zip(design.sites, cohorts, strict=True)), ["A", "B"], design)
    assert pooled.auc() == pytest.approx(metrics.roc_auc_score(Y, DATA["a"]))
    assert pooled.auc(1, among="held_out") == pytest.approx(metrics.roc_auc_score(Y[::3], RISK[::3]))
    assert pooled.summary()["external"]["B"]["yes"] == pytest.approx(metrics.roc_auc_score(Y[2::3], RISK[2::3]))
    assert "Only some sites have B" in pooled.blocks()[-1].text


@pytest.mark.parametrize("y", [[], [0, 0, 0], [0, 1, 1], [1, 0, 1]])
def test_a_tiny_site_still_sees_its_own_figures(y):
    cohort = held_out({"a": [-1.0, 0.0, 30.0], "y": y or [2, 2, 2]})
    shown = ev.local_blocks(scores("a", model("a", 0)), cohort, ["A", "Constant"])
    assert shown
    assert any("AUC of each" in getattr(block, "title", "") for block in shown) == (len(set(y)) == 2)


def test_the_meta_analysis():
    from scipy.stats import t

    values, errors = np.array([0.7, 0.82, 0.76, 0.9, 0.66]), np.array([0.03, 0.02, 0.05, 0.04, 0.06])
    found = meta_analysis([ev.Estimate.around(*pair) for pair in zip(values, errors, strict=True)])
    expected = combine_effects(values, errors**2, method_re="dl")
    assert (found.mean.value, found.mean.se, found.tau**2, found.i2) == pytest.approx(
        (expected.mean_effect_re, expected.sd_eff_w_re, expected.tau2, expected.i2)
    )
    spread = np.sqrt(expected.tau2 + expected.sd_eff_w_re**2)
    assert found.prediction == pytest.approx(t.interval(0.95, 3, expected.mean_effect_re, spread))


def test_a_model_that_gives_only_two_risks_has_a_slope_and_no_calibration_curve():
    found = ev.local(scores("a"), held_out({"a": 1.0 * (DATA["a"] > np.median(DATA["a"])), "y": Y})).result(0, 1)
    assert "slope" in found.figures and "calibration" not in found.curves
