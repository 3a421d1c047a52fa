"""Cox models through the gate, against R's survival on the pooled rows."""

import json

import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg

from tests.plugins.survival.write_reference import CASES, REFERENCE, TERMS
from tests.support.survival import TRUTH, VARIABLES, analyse, cohorts_of, follow_up, kaplan_meier
from wardgate import api

R = json.loads(REFERENCE.read_text("utf-8"))


def in_errors(found, reference, at=slice(None)):
    estimates, errors = np.array([(one.estimate, one.se) for one in found]).T
    return (estimates - reference["estimates"][at]) / reference["errors"][at], errors / reference["errors"][at]


@pytest.mark.parametrize("case", CASES)
def test_it_equals_coxph_with_strata(case):
    shape, options, _ = CASES[case]
    method, done, exchanges = analyse(follow_up(**shape), **{"by": "arm", "predictors": TERMS, "times": [24]} | options)
    model, reference = done.result.models[-1], R[case]
    if case == "subgroups":
        distances, ratios = in_errors(
            [own[0] for own in model.subgroups[0].effects.values()], reference, slice(-3, None)
        )
    else:
        distances, ratios = in_errors(model.coefficients, reference)
    assert model.exact
    assert np.abs(distances).max() < 0.05
    assert np.abs(ratios - 1).max() < 0.02
    assert exchanges <= (6 if case == "weights" else 4)
    assert done.result.log_rank[model.cause].statistic == pytest.approx(reference["log_rank"][0], rel=0.02)
    if case in ("plain", "heavy ties", "late entry"):
        assert [test.statistic for test in model.proportional] == pytest.approx(reference["proportional"], abs=0.1)
    if case != "subgroups":
        cohorts = cohorts_of(follow_up(**shape))
        sites = {str(at): api.Site(str(at), cohort, 1, None, None) for at, cohort in enumerate(cohorts)}
        pooled = [entry["estimate"] for entry in method.compare(done.result, sites, {}).summary["pooled"]]
        assert np.abs((np.array(pooled) - reference["estimates"]) / reference["errors"]).max() < 0.01
    assert method.present(done.result, {})
    assert "stratified by site" in method.methods_text(done.result)
    assert json.dumps(method.summarise(done.result), allow_nan=False)


def test_a_shared_baseline_serves_where_each_site_has_one_arm():
    rows = follow_up(96, sites=24, site_sd=0)
    rows["site"] = np.argsort(np.argsort(rows.arm, kind="stable")) // 4
    rows = rows[rows.groupby("site").arm.transform("nunique") == 1].reset_index(drop=True)
    method, done, _ = analyse(rows, predictors=["arm"])
    assert not done.result.models[0].coefficients
    assert "follows from the site" in str(method.present(done.result, {}))
    (found,) = analyse(rows, predictors=["arm"], baseline="shared")[1].result.models[0].coefficients
    (pooled,) = analyse(rows.assign(site=rows.index % 3), predictors=["arm"])[1].result.models[0].coefficients
    assert abs(found.estimate - pooled.estimate) < 0.5 * pooled.se
    assert found.se == pytest.approx(pooled.se, rel=0.1)


def test_sites_with_no_events_or_no_complete_cases_change_nothing():
    rows = follow_up(600)
    spared = follow_up(12, sites=2, seed=1).assign(died=0, site=lambda own: own.site + 5)
    spared.loc[spared.site == 6, "age"] = np.nan
    _, done, _ = analyse(rows.merge(spared, how="outer"), predictors=TERMS)
    # The six incomplete cases lock nothing in the model.
    assert np.abs(in_errors(done.result.models[0].coefficients, R["plain"])[0]).max() < 0.05
    assert len(done.contributors) == 7


@pytest.mark.parametrize(
    ("stages", "seed"), [((0.6, 0, 0.4), 0), ((0, 0.6, 0.4), 0), *(("follows the arm", seed) for seed in range(5))]
)
def test_an_empty_or_collinear_level_leaves_the_other_terms_alone(stages, seed):
    is_collinear = isinstance(stages, str)
    rows = follow_up(1200) if is_collinear else follow_up(1200, stages=stages)
    if is_collinear:
        rows["stage"] = np.where(rows.arm == 1, 1, 2 * (rows.stage == 2))
    method, done, exchanges = analyse(rows, seed, predictors=["arm", "age", "stage"])
    design = np.column_stack([rows.arm, rows.age, rows.stage == 2])
    pooled = PHReg(rows.months, design, rows.died, strata=rows.site, ties="efron").fit()
    found = [effect for effect in done.result.models[0].coefficients if effect.term != "stage[II]"]
    distances, ratios = in_errors(found, {"estimates": pooled.params, "errors": pooled.bse})
    assert np.abs(distances).max() < 0.05
    assert np.abs(ratios - 1).max() < 0.03
    assert exchanges <= 4
    assert ("stage[II] is the reference" in str(method.present(done.result, {}))) == (stages[0] == 0)


def without_events_in(stage, left):
    rows = follow_up(2000, 4, 1, confounded=True)
    rows.loc[rows.index[(rows.stage == stage) & (rows.died == 1)][left:], ["died", "ending"]] = 0
    return rows


@pytest.mark.parametrize("seed", range(3))
def test_a_large_level_with_few_events_leaves_the_risk_sets(seed):
    """At no effect, its patients would pass for survivors, and it is commoner in one arm."""
    rows = without_events_in(2, 5)
    design = np.column_stack([rows.arm, rows.age, rows.stage == 1, rows.stage == 2])
    pooled = PHReg(rows.months, design, rows.died, strata=rows.site, ties="efron").fit()
    model = analyse(rows, seed, predictors=["arm", "age", "stage"])[1].result.models[0]
    assert abs(model.coefficients[0].estimate - pooled.params[0]) < 0.6 * pooled.bse[0] and "stage[III]" in model.thin


@pytest.mark.parametrize(
    ("stages", "seed", "baseline"),
    [((0.35, 0.45, 0.2), 0, "site"), ((0.35, 0.45, 0.2), 1, "shared"), ((0.45, 0.35, 0.2), 2, "site")],
)
def test_a_first_level_with_many_patients_and_few_events_is_not_taken_for_empty(stages, seed, baseline):
    """Most of them are controls, so counting them with the reference would hide the treatment's effect."""
    rows = follow_up(600, 3, seed, scale=110, site_sd=0, stages=stages)
    rows.loc[(rows.stage == 0) & (rows.index % 5 > 0), "arm"] = 0
    rows.loc[rows.index[(rows.stage == 0) & (rows.died == 1)][2:], ["died", "ending"]] = 0
    design = np.column_stack([rows.arm, rows.age, rows.stage == 1, rows.stage == 2])
    pooled = PHReg(rows.months, design, rows.died, strata=rows.site, ties="efron").fit()
    (model,) = analyse(rows, seed, predictors=["arm", "age", "stage"], baseline=baseline)[1].result.models
    assert (model.exact, model.held, model.distance < 0.1) == (False, {}, True)
    assert {"stage[II]", "stage[III]"} <= set(model.thin)
    assert abs(model.coefficients[0].estimate - pooled.params[0]) < 0.8 * pooled.bse[0]
    assert model.coefficients[0].se == pytest.approx(pooled.bse[0], rel=0.25)


def test_nearly_collinear_numbers_keep_their_errors_beside_a_thin_level():
    rows = follow_up(600, stages=(0.59, 0.4, 0.01))
    rows["twin"] = (rows.age + np.random.default_rng(0).normal(0, 0.4, len(rows))).round().clip(20, 100)
    variables, predictors = VARIABLES | {"twin": VARIABLES["age"]}, ["age", "twin", "stage"]
    (model,) = analyse(rows, variables=variables, predictors=predictors)[1].result.models
    design = np.column_stack([rows.age, rows.twin, rows.stage == 1, rows.stage == 2])
    pooled = PHReg(rows.months, design, rows.died, strata=rows.site, ties="efron").fit()
    assert model.coefficients[0].se == pytest.approx(pooled.bse[0], rel=0.1)


def test_fresh_noise_in_each_round_is_not_taken_for_lack_of_convergence():
    method, done, exchanges = analyse(without_events_in(2, 0), predictors=["arm", "age"], subgroups=["stage"])
    (model,) = done.result.models
    assert model.exact and exchanges <= 5 and "did not converge" not in str(method.present(done.result, {}))
    astray = done.result.replace(models=(model.replace(subgroup_distances={"stage": 1.0}),))
    assert "subgroups of stage did not converge" in str(method.present(astray, {}))


def test_a_shared_baseline_has_no_knot_so_early_that_it_stays_locked():
    rows = follow_up(1500, 3, site_sd=0, tied_to=6)
    (model,) = analyse(rows, predictors=["arm", "age"], baseline="shared")[1].result.models
    pooled = PHReg(rows.months, rows[["arm", "age"]], rows.died, ties="efron").fit()
    distances, _ = in_errors(model.coefficients, {"estimates": pooled.params, "errors": pooled.bse})
    assert model.exact and np.abs(distances).max() < 0.3


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_baseline_keeps_its_errors_beside_an_empty_first_level(seed):
    """The information then has a floor, from a table whose times must be like the events'."""
    rows = follow_up(2500, 4, seed, site_sd=0, stages=(0, 0.6, 0.4))
    design = np.column_stack([rows.arm, rows.age])
    pooled = PHReg(rows.months, np.column_stack([design, rows.stage == 2]), rows.died, ties="efron").fit()
    model = analyse(rows, seed, predictors=["arm", "age", "stage"], baseline="shared")[1].result.models[0]
    for found, estimate, error in zip(model.coefficients[:2], pooled.params, pooled.bse, strict=False):
        assert abs(found.estimate - estimate) < 0.3 * error and found.se == pytest.approx(error, rel=0.05)


def test_a_subgroup_with_no_controls_has_no_effect_of_its_own():
    rows = follow_up(1500)
    rows.loc[rows.stage == 0, "arm"] = 1
    (subgroups,) = analyse(rows, predictors=["arm", "age"], subgroups=["stage"])[1].result.models[0].subgroups
    assert not subgroups.effects["I"] or "I" in subgroups.thin


def test_a_hazard_ratio_far_from_the_pooled_one_is_a_finding():
    rows = follow_up(600)
    method, done, _ = analyse(rows, predictors=["arm"])
    for table, differs in ((rows, False), (rows.assign(arm=1 - rows.arm), True)):
        sites = {str(at): api.Site(str(at), cohort, 1, None, None) for at, cohort in enumerate(cohorts_of(table))}
        findings = [block for block in method.compare(done.result, sites, {}).blocks if block.place == "finding"]
        assert ("standard errors from" in str(findings)) == differs


def test_a_thin_level_is_marked_and_the_other_terms_hold():
    rows = follow_up(600, stages=(0.59, 0.4, 0.01))
    _, done, exchanges = analyse(rows, predictors=TERMS)
    model = done.result.models[0]
    without = analyse(rows[rows.stage < 2], predictors=["arm", "age", "stage"])[1].result.models[0]
    assert ("stage[III]" in model.thin, "arm[treated]" in model.thin, model.exact, exchanges) == (True, False, False, 3)
    for found, other in zip(model.coefficients[:2], without.coefficients, strict=False):
        assert abs(found.estimate - other.estimate) < 0.5 * other.se
        assert found.se == pytest.approx(other.se, rel=0.1)


@pytest.mark.parametrize(("sites", "repeat"), [(2, 1), (4, 2)])
def test_with_noise_the_intervals_widen_and_hold_the_truth(sites, repeat):
    _, done, exchanges = analyse(follow_up(3000, sites), repeat=repeat, by="arm", predictors=TERMS)
    model = done.result.models[0]
    assert (model.noisy, model.exact, model.proportional, exchanges) == (True, False, (), 4)
    assert all(abs(one.estimate - TRUTH[one.term]) < 3 * one.se < 0.3 for one in model.coefficients)
    assert model.coefficients[0].se > 2 / np.sqrt(done.result.curves.overall.events)


@pytest.mark.parametrize("options", [{}, {"event": "ending"}, {"baseline": "shared"}])
def test_the_model_file_is_calibrated_at_low_and_high_risk(options):
    rows = follow_up(4000, sites=4, site_sd=0, tied_to=0.1)
    model = analyse(rows, predictors=TERMS, times=[24], **options)[1].model
    risks = model.predict(api.Rows.of(VARIABLES, {name: rows[name].to_numpy() for name in VARIABLES}))
    np.testing.assert_allclose(risks.sum(axis=1), 1)
    is_high = risks[:, 0] < np.median(risks[:, 0])
    for half in (is_high, ~is_high):
        assert risks[half, 0].mean() == pytest.approx(kaplan_meier(rows[half], 24)[0], abs=0.025)
        if "event" in options:
            assert risks[half, 2].mean() == pytest.approx(kaplan_meier(rows[half], 24, 2)[0], abs=0.025)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "arm"}, "time: 'arm' is a category"),
        ({"horizon": 12.34}, "horizon: 12.34 is so fine a time"),
        ({"horizon": 24, "times": [36]}, "times: 36 is outside follow-up"),
        ({"entry": "age"}, "entry: 'age' must have the same unit"),
        ({"by": "died"}, "by: 'died' is part of the outcome"),
        ({"predictors": ["months"]}, "'months' is the outcome"),
        ({"subgroups": ["stage"]}, "belong to a Cox model"),
        ({"predictors": ["stage", "age"], "weights": "propensity"}, "a treatment with two levels"),
        ({"predictors": ["arm", ["arm", "age"]], "subgroups": ["stage"]}, "must stand alone"),
        ({"variables": VARIABLES | {"months": api.Number(range=(-5, 60))}}, "cannot be negative"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(api.Refusal, match=message):
        analyse(follow_up(30), **options)


def with_skewed_marker(rows, seed):
    marker = np.random.default_rng(seed + 99).lognormal(1.2 + 0.5 * rows.died - rows.months / 80, 0.9)
    return rows.assign(marker=marker.clip(0, 100).round(1)), VARIABLES | {"marker": api.Number(range=(0, 100))}


def test_a_shared_baseline_keeps_its_terms_beside_a_skewed_predictor():
    (rows, variables), predictors = with_skewed_marker(follow_up(1200, 4, 1, site_sd=0), 1), ["arm", "age", "marker"]
    (model,) = analyse(rows, 1, variables=variables, predictors=predictors, baseline="shared")[1].result.models
    pooled = PHReg(rows.months, rows[predictors], rows.died, ties="efron").fit()
    assert (model.exact, model.held) == (True, {})
    distances, ratios = in_errors(model.coefficients, {"estimates": pooled.params, "errors": pooled.bse})
    assert np.abs(distances).max() < 0.1  # its hazard is a spline, and Cox's has no form
    assert np.abs(ratios - 1).max() < 0.02


@pytest.mark.parametrize(("seed", "predictors"), [(0, ["marker"]), (3, ["marker"]), (3, ["arm", "age", "marker"])])
def test_a_step_that_overshoots_along_a_skewed_predictor_is_taken_back(seed, predictors):
    rows = follow_up(1200, 4, seed, confounded=True, late=True, tied_to=6)
    rows, variables = with_skewed_marker(rows, seed)
    (model,) = analyse(rows, seed, variables=variables, predictors=predictors, entry="entered")[1].result.models
    entry = rows.entered + 1e-6  # statsmodels counts a patient as at risk at the moment of entry
    pooled = PHReg(rows.months, rows[predictors], rows.died, entry=entry, strata=rows.site, ties="efron").fit()
    assert (model.exact, model.held) == (True, {})
    distances, ratios = in_errors(model.coefficients, {"estimates": pooled.params, "errors": pooled.bse})
    assert np.abs(distances).max() < 0.05
    assert np.abs(ratios - 1).max() < 0.02
