"""The fits from sums, against the same fits on the pooled rows."""

import numpy as np
import pytest
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from tests.support.cohorts import examine, make_cohort
from tests.support.forests import AGE_TREES, MARKER_TREES, PREDICTORS, STUDY, forest_of, patients, staircase
from wardgate import api
from wardgate_stacking import adapting, case_mix, meta
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Meta, Stack

SITES = ("a", "b", "c")
DESIGN = api.Design(variables=STUDY, sites=(*SITES, "external"), traits={"teaching": ("a", "external")})
OPTIONS = Options(outcome="death", predictors=PREDICTORS, site_traits=("teaching",), outcome_rates=False)
FORESTS = (
    forest_of(*AGE_TREES, *MARKER_TREES, base=-0.2),
    forest_of(*AGE_TREES, *staircase("dose", range(10, 23), 0.1), base=-0.6),
    forest_of(*AGE_TREES[::2], *MARKER_TREES, ("stage", 2, 0.4, 0.0), base=-0.9),
)
STACK = Stack(level=1, sites=SITES, forests=FORESTS, patients=[3000, 2000, 1000])
COHORTS = {site: make_cohort(STUDY, patients(size, size)) for site, size in zip(SITES, STACK.patients, strict=True)}


def columns(rows, every_model):
    scores = np.column_stack([forest.raw(rows) for forest in FORESTS])
    return np.column_stack([np.ones(len(rows)), scores if every_model else scores @ STACK.shares])


def exact_sums(cohorts, every_model):
    sums = {}
    for site, cohort in cohorts.items():
        model = GLM(cohort.train.codes("death"), columns(cohort.train, site in every_model), Binomial())
        start = np.array([0, *STACK.shares] if site in every_model else [0, 1.0])
        sums[site] = api.ScoreSumsOutput(patients=1, gradient=model.score(start), hessian=-model.hessian(start))
    return sums


def pooled_step(design, start):
    model = GLM(np.concatenate([cohort.train.codes("death") for cohort in COHORTS.values()]), design, Binomial())
    return design @ (start - np.linalg.solve(model.hessian(start), model.score(start)))


def everywhere(model_at):
    return np.concatenate([model_at(site).raw(cohort.train) for site, cohort in COHORTS.items()])


@pytest.fixture
def unpenalised(monkeypatch):
    for name in ("CALIBRATION_PRECISION", "WEIGHT_PRECISION", "TRAIT_PRECISION"):
        monkeypatch.setattr(meta, name, 1e-7)


def test_sums_on_the_average_give_the_pooled_newton_step_with_and_without_traits(unpenalised):
    fitted = meta.fit(STACK, exact_sums(COHORTS, ()), case_mix.CaseMix(), OPTIONS, DESIGN)
    design = np.vstack([columns(cohort.train, False) for cohort in COHORTS.values()])
    assert everywhere(lambda _: fitted.stacked()) == pytest.approx(pooled_step(design, np.array([0, 1.0])), abs=1e-6)
    design = np.column_stack([design, np.arange(6000) < 3000])
    assert everywhere(fitted.at_site) == pytest.approx(pooled_step(design, np.array([0, 1.0, 0])), abs=1e-6)
    assert fitted.with_traits["external"] == fitted.with_traits["a"]


@pytest.mark.parametrize(("every_model", "tolerance"), [(SITES, 0.02), (("a",), 0.15)])
def test_sums_on_every_model_give_nearly_the_pooled_step(unpenalised, every_model, tolerance):
    fitted = meta.fit(STACK, exact_sums(COHORTS, every_model), case_mix.CaseMix(), OPTIONS, DESIGN)
    pooled = pooled_step(np.vstack([columns(c.train, True) for c in COHORTS.values()]), np.array([0, *STACK.shares]))
    assert (
        np.std(everywhere(lambda _: fitted.stacked()) - pooled)
        < tolerance
        < np.std(everywhere(lambda _: STACK.blend(STACK.shares)) - pooled)
    )


def test_without_usable_sums_the_model_is_the_weighted_average():
    misshapen = {"a": api.ScoreSumsOutput(patients=20, gradient=np.ones(3), hessian=np.eye(3))}
    fitted = meta.fit(STACK, misshapen, case_mix.CaseMix(), OPTIONS, DESIGN)
    assert not fitted.informed and fitted.stacked().weights == pytest.approx(STACK.shares)


def test_an_external_site_gets_the_fit_without_outcome_rates():
    sums, rated = exact_sums(COHORTS, ()), OPTIONS.replace(outcome_rates=True)
    without, with_rates = (meta.fit(STACK, sums, case_mix.CaseMix(), options, DESIGN) for options in (OPTIONS, rated))
    assert with_rates.with_traits["external"] == without.with_traits["external"]
    assert with_rates.with_traits["b"] != without.with_traits["b"] and meta.RATE in with_rates.trait_effects


def mix_of(cohorts):
    replies = {
        site: api.AnalysisReply(
            outputs={s: examine(d, cohort)[0] for s, d in case_mix.drafts(cohort, PREDICTORS).items()}
        )
        for site, cohort in cohorts.items()
    }
    return case_mix.CaseMix.of(DESIGN, replies, PREDICTORS)


def test_case_mix_terms_have_the_means_that_the_counts_imply():
    values = patients(2000)
    values["marker"][:500], values["stage"][:300] = np.nan, 3
    cohorts = {"a": make_cohort(STUDY, values), "b": COHORTS["b"]}
    terms = mix_of(cohorts).terms(DESIGN, ["b", "a"])
    effects = np.random.default_rng(0).normal(size=terms.means.shape[1])
    means = [terms.forest(effects).raw(cohorts[site].train).mean() for site in ("b", "a")]
    assert means == pytest.approx(terms.means @ effects, abs=1e-3)


def test_case_mix_finds_an_effect_that_shows_only_between_sites():
    cohorts = {}
    for number, site in enumerate(SITES):
        values = patients(2000, number) | {"sex": np.full(2000, number == 0)}
        values["death"] |= values["sex"] & (np.random.default_rng(9).random(2000) < 0.3)
        cohorts[site] = make_cohort(STUDY, values)
    model = meta.fit(STACK, exact_sums(cohorts, ()), mix_of(cohorts), OPTIONS, DESIGN).stacked()
    for cohort in cohorts.values():
        assert api.sigmoid(model.raw(cohort.train)).mean() == pytest.approx(
            cohort.train.codes("death").mean(), abs=0.03
        )


def test_a_small_site_clips_its_scores_until_they_pass():
    values = patients(50)
    values["age"][0] = 95
    stack = STACK.replace(forests=(forest_of(*AGE_TREES, *MARKER_TREES, ("age", 72, 0.0, 9.0)), *FORESTS[1:]))
    site = api.Site("d", make_cohort(STUDY, values), 2, None, np.random.default_rng(0))
    (draft,) = meta.drafts(stack, "death", site, None)
    assert not examine(draft, site.cohort)[1] and examine(draft.replace(bounds=(-9.0, 9.0)), site.cohort)[1]


def test_adapting_is_the_penalised_logistic_fit_and_can_prefer_the_sites_own_model():
    stack = STACK.replace(meta=Meta(intercept=1.0, weights=[0, 1, 0]))
    site, own = api.Site("a", COHORTS["a"], 3, None, None), api.OutOfFold(members=FORESTS[:1] * api.FOLDS)
    rows, adapted = site.cohort.train, adapting.adapt(stack, "death", site, own)
    network = stack.stacked().raw(rows)
    design = np.column_stack([np.ones(3000), network - network.mean(), own.raw(rows) - network])
    reference = GLM(rows.codes("death"), design, Binomial(), offset=network).fit_regularized(
        alpha=adapting.PRECISIONS / 3000, L1_wt=0
    )
    assert adapted.raw(rows) == pytest.approx(network + design @ reference.params, abs=2e-3)
    assert adapted.weights[0] > 0.6 > adapted.weights[1]
