import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tests.plugins.regression.references import CASES, RIGHT, STORED, as_table, data_of
from tests.support.regressions import PREDICTORS, TRUTH, VARIABLES, cohorts_of, method_of, patients, run
from wardgate import api
from wardgate.reading.predicting import predict
from wardgate.rehearsal.folder import rehearse

REFERENCES = json.loads(STORED.read_text())


def by_term(coefficients):
    return {one.term: one for one in coefficients}


def text_of(method, fit):
    return " ".join(block.text for block in method.present(fit, {}) if isinstance(block, api.Text))


def pooled(values, formula=f"death ~ {RIGHT}"):
    table = as_table(values).assign(death=values["death"])
    return smf.glm(formula, table, family=sm.families.Binomial()).fit()


@pytest.mark.parametrize("name", CASES)
def test_it_gives_the_pooled_fit_of_r(name):
    _, options, most_exchanges, _ = CASES[name]
    cohorts, (estimates, errors) = cohorts_of(data_of(name)), np.array(REFERENCES[name])
    method, done, exchanges = run(cohorts, **options)
    assert exchanges <= most_exchanges + (name == "poisson")  # its rates rise steeply along a skewed predictor
    assert done.result.exact
    if done.offer:
        assert name in ("poisson", "relative risk", "random sites, poisson")
        method, done, _ = run(cohorts, accept=True, **options)
    ours = np.array([(one.estimate, one.se) for one in done.result.coefficients]).T
    # There the first step passes the cap, so its exchange is lost and the last one ends just short.
    assert np.abs((ours[0] - estimates) / errors).max() < (0.04 if name == "random sites, poisson" else 0.02)
    np.testing.assert_allclose(ours[1], errors, rtol=0.04 if name == "clustered by site" else 0.02)

    sites = {str(at): api.Site(str(at), cohort, 1, None, None) for at, cohort in enumerate(cohorts)}
    beside = [one["estimate"] for one in method.compare(done.result, sites, {}).summary["pooled"]]
    assert np.abs((beside - estimates[: len(beside)]) / errors[: len(beside)]).max() < 0.005
    assert method.present(done.result, {})
    assert "Wald" in method.methods_text(done.result)


def test_crude_estimates_subgroups_and_tests_share_the_complete_cases():
    values = patients(3000, 1)
    values["marker"][::10] = np.nan
    fit = run(cohorts_of(values), crude=True, subgroups=["stage"])[1].result
    complete = {name: column[~np.isnan(values["marker"])] for name, column in values.items()}
    assert (fit.patients, fit.patients_left_out, fit.events) == (2700, 300, complete["death"].sum())
    for term, name in (("age", "age"), ("treated[yes]", "treated[T.yes]")):
        alone = pooled(complete, f"death ~ {term.split('[')[0]}")
        assert by_term(fit.crude)[term].estimate == pytest.approx(alone.params[name], abs=0.02 * alone.bse[name])
    stage = pooled(complete).wald_test_terms(scalar=True).table.statistic["stage"]
    assert by_term(fit.tests)["stage"].statistic == pytest.approx(stage, rel=0.02)

    within = pooled(complete, "death ~ stage + stage:treated + age + marker + sex")
    for level, (effect,) in fit.subgroups[0].effects.items():
        name = f"stage[{level}]:treated[T.yes]"
        assert effect.estimate == pytest.approx(within.params[name], abs=0.02 * effect.se)
        assert effect.se == pytest.approx(within.bse[name], rel=0.02)
    crossed = pooled(complete, f"death ~ {RIGHT} + treated:stage").wald_test_terms(scalar=True).table
    assert fit.subgroups[0].interaction.p == pytest.approx(crossed.pvalue["treated:stage"], abs=0.02)


def test_the_crude_estimate_of_a_very_strong_category_is_not_left_after_a_shortened_step():
    values = patients(3000, 1, 3)
    values["death"] = values["treated"] ^ (np.arange(3000) % 90 == 0)
    fit = run(cohorts_of(values), predictors=["treated", "sex"], crude=True)[1].result
    found, alone = by_term(fit.crude)["treated[yes]"], pooled(values, "death ~ treated")
    assert found.estimate == pytest.approx(alone.params["treated[T.yes]"], abs=0.02 * found.se)
    assert found.se == pytest.approx(alone.bse["treated[T.yes]"], rel=0.02)


@pytest.mark.parametrize(("family", "outcome", "seed"), [("poisson", "visits", 0), ("relative-risk", "death", 3)])
def test_robust_errors_do_not_lag_behind_the_estimates(family, outcome, seed):
    values = patients(700, seed, 4)
    fit = run(cohorts_of(values), seed, family=family, errors="robust", crude=True, accept=True)[1].result
    table = as_table(values).assign(death=values["death"])
    for coefficients, right in ((fit.coefficients, RIGHT), (fit.crude, "marker")):
        reference = smf.glm(f"{outcome} ~ {right}", table, family=sm.families.Poisson()).fit(cov_type="HC0")
        assert by_term(coefficients)["marker"].se == pytest.approx(reference.bse["marker"], rel=0.02)


def test_weights_balance_the_confounders():
    values = patients(3000, 2)
    balance = by_term(run(cohorts_of(values), weights="propensity")[1].result.weighting.balance)["age"]
    treated, age = values["treated"] == 1, values["age"]
    chance = pooled(values | {"death": values["treated"]}, "death ~ age + marker + sex + stage").fittedvalues
    spread = np.sqrt(np.average([age[treated].var(), age[~treated].var()], weights=[treated.sum(), (~treated).sum()]))
    after = np.average(age, weights=treated / chance) - np.average(age, weights=~treated / (1 - chance))
    assert balance.before == pytest.approx((age[treated].mean() - age[~treated].mean()) / spread, abs=0.003)
    assert balance.after == pytest.approx(after / spread, abs=0.003)


@pytest.mark.parametrize("deaths", [0, 2])
def test_a_thin_level_is_marked_and_moves_the_others_little(deaths):
    values = patients(2400, 3, stages=(0.4, 0.58, 0.02))
    thin = np.flatnonzero(values["stage"] == 2)
    values["death"][thin] = np.arange(len(thin)) < deaths
    method, done, exchanges = run(cohorts_of(values))
    reference, fit = pooled(values), done.result
    assert (fit.thin, fit.exact, exchanges) == (("stage[III]",), False, 3)
    for term in ("age", "marker"):
        assert by_term(fit.coefficients)[term].estimate == pytest.approx(
            reference.params[term], abs=0.3 * reference.bse[term]
        )
    assert "†" in repr(method.present(fit, {}))


@pytest.mark.parametrize(("family", "tolerance"), [("logistic", 0.02), ("poisson", 0.02), ("relative-risk", 0.05)])
def test_two_levels_that_few_patients_share_leave_the_fit_as_it_was(family, tolerance):
    values = patients(600, 3)
    values["sex"][np.flatnonzero(values["stage"] == 2)[4:]] = 1
    is_count = family == "poisson"
    fit = run(cohorts_of(values), family=family, offset="years" if is_count else None, accept=True)[1].result
    reference = smf.glm(
        f"{'visits' if is_count else 'death'} ~ {RIGHT}",
        as_table(values).assign(death=values["death"]),
        family=sm.families.Binomial() if family == "logistic" else sm.families.Poisson(),
        offset=np.log(values["years"]) * is_count,
    ).fit(cov_type="HC0" if family == "relative-risk" else "nonrobust")
    for found in fit.coefficients[1:]:
        name = found.term.replace("[", "[T.")
        assert found.estimate == pytest.approx(reference.params[name], abs=0.02 * found.se)
        assert found.se == pytest.approx(reference.bse[name], rel=tolerance)


@pytest.mark.parametrize(("seed", "site"), [(100, "none"), (102, "none"), (108, "none"), (108, "fixed")])
def test_a_poisson_fit_survives_a_patient_with_a_very_high_mean(seed, site):
    values = patients(600, seed)
    values["marker"][0], values["years"][0], values["visits"][0] = 30, 4.5, 14
    fit = run(cohorts_of(values), family="poisson", offset="years", site=site, accept=True)[1].result
    formula, table = f"visits ~ {RIGHT}{' + C(site)' * (site == 'fixed')}", as_table(values).assign(site=values["site"])
    reference = smf.glm(formula, table, family=sm.families.Poisson(), offset=np.log(values["years"])).fit()
    for name in ("age", "marker"):
        assert by_term(fit.coefficients)[name].estimate == pytest.approx(
            reference.params[name], abs=0.2 * reference.bse[name]
        )


def test_a_count_model_stays_exact_where_an_interaction_has_a_light_cell_without_a_column():
    values = patients(1200, 0, 4)
    predictors = [*PREDICTORS, ["treated", "stage"]]
    fit = run(cohorts_of(values), family="poisson", predictors=predictors, accept=True)[1].result
    reference = smf.glm(f"visits ~ {RIGHT} + treated:stage", as_table(values), family=sm.families.Poisson()).fit()
    assert fit.exact
    for found in fit.coefficients[1:]:
        name = found.term.replace("[", "[T.")
        assert found.estimate == pytest.approx(reference.params[name], abs=0.02 * found.se)
        assert found.se == pytest.approx(reference.bse[name], rel=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_two_levels_that_seldom_differ_are_one_term_beside_site_intercepts(seed):
    """Their entry has noise that nothing completes, and it would decide both estimates."""
    values = patients(1000, 3, site_sd=0.3)
    values["sex"] = values["treated"] ^ (np.arange(1000) % 100 == 0)
    result = run(cohorts_of(values), seed, accept=True, site="fixed", predictors=["treated", "sex", "age"])[1].result
    reference = smf.logit("death ~ treated + age + C(site)", pd.DataFrame(values)).fit(disp=0)
    found = by_term(result.coefficients)["treated[yes]"]
    assert result.collinear == ("sex[M]",)
    assert found.estimate == pytest.approx(reference.params["treated"], abs=0.1 * found.se)


@pytest.mark.parametrize(("sites", "left"), [(5, 0), (5, 6), (2, 0)])
def test_an_ordinal_outcome_with_a_thin_level_is_refused_by_name(sites, left):
    values = patients(2000, 0, sites)
    values["grade"][np.flatnonzero(values["grade"] == 2)[left:]] = 3
    with pytest.raises(api.Refusal, match="Few patients or none have grade = c"):
        run(cohorts_of(values), family="ordinal")


def test_a_level_of_a_few_patients_hardly_moves_a_linear_fit():
    values = patients(1200, 1, 4, stages=(0.4, 0.594, 0.006))
    reference = smf.ols(f"pressure ~ {RIGHT}", as_table(values)).fit()
    for seed in range(3):
        marker = by_term(run(cohorts_of(values), seed, family="linear")[1].result.coefficients)["marker"]
        assert marker.estimate == pytest.approx(reference.params["marker"], abs=0.3 * marker.se)


@pytest.mark.parametrize(("stages", "level"), [((0.5, 0.5, 0), "III"), ((0, 0.5, 0.5), "I")])
@pytest.mark.parametrize("seed", range(3))
def test_a_level_that_nobody_has_is_named(stages, level, seed):
    values = patients(2000, 4, stages=stages)
    method, done, _ = run(cohorts_of(values), seed)
    assert done.model.unlearned == {"stage": (level,)}
    assert "Nobody" in text_of(method, done.result)
    (ours,), reference = [one for one in done.result.coefficients if "stage" in one.term], pooled(values)
    assert by_term(done.result.coefficients)["age"].estimate == pytest.approx(reference.params["age"], rel=0.01)
    (name,) = [name for name in reference.params.index if "stage" in name]
    sign = 1 if name == ours.term.replace("[", "[T.") else -1  # the larger level is the reference
    assert sign * ours.estimate == pytest.approx(reference.params[name], abs=0.3 * reference.bse[name])


def test_a_relative_risk_whose_first_level_nobody_has():
    values = patients(900, 3, 3, stages=(0, 0.5, 0.5))
    fit = run(cohorts_of(values), family="relative-risk", predictors=["treated", "marker", "stage"])[1].result
    table = as_table(values).assign(death=values["death"])
    reference = smf.glm("death ~ stage + treated + marker", table, family=sm.families.Poisson()).fit(cov_type="HC0")
    for term, name in (("treated[yes]", "treated[T.yes]"), ("marker", "marker")):
        found = by_term(fit.coefficients)[term]
        assert found.estimate == pytest.approx(reference.params[name], abs=0.05 * found.se)
        assert found.se == pytest.approx(reference.bse[name], rel=0.05)


@pytest.mark.parametrize(
    ("family", "size", "seed"),
    [("poisson", 600, 8), ("poisson", 3000, 7), ("poisson", 3000, 9), ("negative-binomial", 600, 0)],
)
def test_heavy_noise_does_not_carry_a_count_model_away_with_a_narrow_interval(family, size, seed):
    offset, share = ("years", 1) if family == "poisson" else (None, 0.5)
    fit = run(cohorts_of(patients(size, 1000 + seed, 2)), seed, family=family, offset=offset)[1].result
    for found in fit.coefficients[1:]:
        assert abs(found.estimate - share * TRUTH[found.term]) < 3 * found.se


@pytest.mark.parametrize("dropped", ["sex", "marker"])
def test_a_collinear_term_leaves_the_others_as_without_it(dropped):
    values = patients(2000, 5)
    values[dropped] = values["treated"] if dropped == "sex" else values["age"] / 10
    _, done, exchanges = run(cohorts_of(values))
    without = pooled(values, f"death ~ {RIGHT} - {dropped}")
    assert exchanges == 3
    for found in done.result.coefficients[1:]:
        name = found.term.replace("[", "[T.")
        assert found.estimate == pytest.approx(without.params[name], abs=0.02 * found.se)
        assert found.se == pytest.approx(without.bse[name], rel=0.02)


def test_collinear_terms_and_separation_are_named():
    values = patients(2000, 5)
    method, done, _ = run(cohorts_of(values | {"sex": values["treated"]}))
    assert done.result.collinear == ("sex[M]",)
    assert "Collinear" in text_of(method, done.result)
    with pytest.raises(api.Refusal, match="separation"):
        run(cohorts_of(values | {"death": (values["age"] > 64).astype(int)}), predictors=["age"], accept=True)
    with pytest.raises(api.Refusal, match="Too few"):
        run(cohorts_of(values | {"death": (np.arange(2000) < 3).astype(int)}))


@pytest.mark.parametrize("sites", [2, 6])
def test_it_says_whether_sites_differ(sites):
    values = patients(3000, 6, sites)
    assert run(cohorts_of(values))[1].result.site_test.p > 0.01
    values["death"][np.flatnonzero(values["site"] == 0)[::4]] = 1
    assert run(cohorts_of(values))[1].result.site_test.p < 0.001


@pytest.mark.parametrize(
    "options",
    [
        {"eligibility": [{"variable": "age", "at_least": 50}]},
        {"repeat": 2, "site": "random"},
        {"repeat": 2, "family": "ordinal"},
        {"sites": 2, "site": "random"},
        {"sites": 2, "family": "linear"},
        {"sites": 2, "family": "relative-risk"},
        {"sites": 2, "family": "negative-binomial"},
        {"sites": 2, "weights": "propensity"},
    ],
    ids=str,
)
def test_a_noisy_fit_has_its_noise_in_its_intervals(options):
    options, plain = dict(options), {name: options[name] for name in ("family", "weights") if name in options}
    values = patients(4000, 7, options.pop("sites", 4))
    exact = run(cohorts_of(values | {"site": np.arange(4000) % 3}), **plain)[1].result
    method, done, _ = run(cohorts_of(values), **options)
    exact, noisy = (by_term(fit.coefficients)["treated[yes]"] for fit in (exact, done.result))
    assert done.result.noisy
    assert noisy.se > exact.se
    assert abs(noisy.estimate - exact.estimate) < 3 * noisy.se
    assert "noise" in method.methods_text(done.result)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"predictors": ["agee"]}, "Did you mean 'age'"),
        ({"predictors": ["age", "death"]}, "is the outcome"),
        ({"predictors": [["age", "sex"], ["sex", "age"]]}, "named twice"),
        ({"outcome": "pressure"}, "Use linear"),
        ({"outcome": "grade"}, "Use ordinal"),
        ({"offset": "years"}, "only poisson"),
        ({"errors": "site"}, "10 sites"),
        ({"family": "relative-risk", "errors": "model"}, "need robust"),
        ({"splines": [{"variable": "age", "knots": [61.37]}]}, "point at one patient"),
        ({"eligibility": [{"variable": "age", "above": 61.37}]}, "point at one person"),
        ({"subgroups": ["treated"]}, "first predictor"),
        ({"predictors": ["age", "sex"], "weights": "propensity"}, "two levels"),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(api.Refusal, match=cause):
        method_of(cohorts_of(patients(50, 0)), **options).plan()


@pytest.mark.parametrize("family", ["linear", "poisson", "ordinal", "relative-risk"])
def test_the_saved_model_is_the_printed_one(family):
    values, offset = patients(2000, 8), "years" if family == "poisson" else None
    done = run(cohorts_of(values), family=family, offset=offset, predictors=["age", "sex", ["age", "sex"]])[1]
    printed, age, male = {one.term: one.estimate for one in done.result.coefficients}, values["age"], values["sex"]
    eta = (
        printed.get("(Intercept)", 0) + printed["age"] * age + (printed["sex[M]"] + printed["age:sex[M]"] * age) * male
    )
    if family == "ordinal":
        expected = api.modelling.sigmoid(eta - printed["c|d"])
    else:
        expected = eta if family == "linear" else np.exp(eta) * (values["years"] if offset else 1)
    np.testing.assert_allclose(done.model.predict(api.Rows.of(VARIABLES, values))[:, -1], expected, rtol=1e-9)


def test_a_rehearsal_saves_a_model_that_says_what_it_cannot_score(tmp_path):
    table = as_table(patients(1500, 9, 3, stages=(0.5, 0.5, 0)))
    table.to_csv(data := tmp_path / "data.csv", index=False)
    declared = (
        f"{name} = {{ type = '{one.type}', {'levels' if one.type == 'category' else 'range'} = "
        f"{list(getattr(one, 'levels', None) or one.range)} }}"
        for name, one in VARIABLES.items()
    )
    analysis = f"[analyses.risk]\nmethod = 'regression'\noutcome = 'death'\npredictors = {list(PREDICTORS)}"
    (study := tmp_path / "study.toml").write_text("\n".join(["title = 'Synthetic'\n[variables]", *declared, analysis]))
    rehearse(study, data, "site", out := tmp_path / "out", seed=1)
    result = json.loads((out / "results.json").read_text())["analyses"]["risk"]
    assert result["exchanges"] == 3
    assert set(result["coefficients"][0]) == {"term", "estimate", "se", "low", "high", "p"}

    new = table[:3].assign(stage=["I", "III", "I"], age=[60, 60, np.nan])
    new.to_csv(data, index=False)
    notes = {note.kind: note for note in predict(out / "models" / "risk.wgmodel", data, tmp_path / "scores.csv")}
    assert "'III' in row 3" in str(notes["unlearned"]).replace('"', "'")
    assert notes["unscored"].rows == 1
    assert pd.read_csv(tmp_path / "scores.csv").p_yes.isna().tolist() == [False, False, True]


def count_fit_with_cap(monkeypatch, seed, cap, is_raised):
    """With an interaction, whose lightest cell's lock shuts in the rounds that have so high a cap."""
    asked, values = api.modelling.Fitting.asked.fget, patients(1200, seed, 4)
    raised = property(lambda fitting: asked(fitting).replace(cap=cap) if is_raised(fitting) else asked(fitting))
    monkeypatch.setattr(api.modelling.Fitting, "asked", raised)
    predictors = [*PREDICTORS, ["treated", "stage"]]
    method, done, _ = run(cohorts_of(values), seed, family="poisson", predictors=predictors, accept=True)
    reference = smf.glm(f"visits ~ {RIGHT} + treated:stage", as_table(values), family=sm.families.Poisson()).fit()
    names = [found.term.replace("[", "[T.") for found in done.result.coefficients[1:]]
    estimates, errors = np.array([(found.estimate, found.se) for found in done.result.coefficients[1:]]).T
    distances = np.abs(estimates - reference.params[names]) / reference.bse[names]
    return done.result, repr(method.present(done.result, {})), distances, errors / reference.bse[names]


def test_a_lock_that_shuts_late_leaves_the_exact_rounds_fit(monkeypatch):
    fit, report, distances, ratios = count_fit_with_cap(monkeypatch, 3, 60, lambda fitting: fitting.rounds >= 2)
    assert (fit.exact, fit.thin, fit.set_aside) == (True, (), "weight")
    assert distances.max() < min(fit.distance, 0.1)
    np.testing.assert_allclose(ratios, 1, atol=0.04)
    assert fit.site_test
    assert "carry weight" in report
    assert "fewer than 11" not in report


def test_a_lower_cap_opens_a_lock_that_shut(monkeypatch):
    fit, _, distances, ratios = count_fit_with_cap(monkeypatch, 0, 21.8, lambda fitting: fitting.rounds == 1)
    assert (fit.exact, fit.set_aside) == (True, None)
    assert distances.max() < 0.02
    np.testing.assert_allclose(ratios, 1, atol=0.02)


def test_noise_from_a_light_cell_is_not_blamed_on_a_small_level(monkeypatch):
    fit, report, distances, ratios = count_fit_with_cap(monkeypatch, 2, 60, lambda fitting: fitting.rounds >= 1)
    assert fit.thin
    assert (distances < 2 * ratios).all()
    assert "carry weight" in report
    assert "fewer than 11" not in report


def test_a_crude_estimate_is_marked_only_for_its_own_noise():
    values = patients(2400, 3, stages=(0.4, 0.58, 0.02))
    values["death"][values["stage"] == 2] = np.arange((values["stage"] == 2).sum()) < 2
    values["death"][np.flatnonzero((values["treated"] == 1) & (values["sex"] == 1) & (values["death"] == 1))[3:]] = 0
    method, done, _ = run(cohorts_of(values), predictors=["treated", "sex", "stage", ["treated", "sex"]], crude=True)
    (table,) = [block for block in method.present(done.result, {}) if isinstance(block, api.Table)]
    marks = {name: ("†" in crude, "†" in adjusted) for name, crude, adjusted, *_ in table.rows}
    assert (marks["treated: yes"], marks["stage: III"]) == ((False, True), (True, True))
    found, alone = by_term(done.result.crude)["treated[yes]"], pooled(values, "death ~ treated")
    assert found.estimate == pytest.approx(alone.params["treated[T.yes]"], abs=0.02 * found.se)
