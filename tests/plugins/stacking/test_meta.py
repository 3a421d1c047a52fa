"""The fits from sums, against the same fits on the pooled rows."""

import numpy as np
import pytest
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from tests.attacks.guessing import without_the_gate
from tests.support.cohorts import make_cohort, total
from tests.support.forests import AGE_TREES, MARKER_TREES, PREDICTORS, STUDY, forest_of, patients, staircase
from wardgate import api
from wardgate.api import specialised
from wardgate_stacking import adapting, meta, terms
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Meta, Stack
from wardgate_stacking.step import Derivatives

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


NO_TREES = Stack(level=1, sites=(), forests=(), patients=[], predictors=PREDICTORS)
EVENTS = np.concatenate([cohort.train.codes("death") for cohort in COHORTS.values()])


def fitted(stack, options=OPTIONS, steps=1, seed=None):
    """From the true sums, or with a seed from the real total."""
    stack = stack.replace(current=meta.MetaModel(stack, options, DESIGN).start())
    for _ in range(steps):
        model = meta.MetaModel(stack, options, DESIGN)
        drafts = [model.draft(site, None) for site in SITES]
        if seed is None:
            parts = [without_the_gate(d, [COHORTS[s]], route="total") for d, s in zip(drafts, SITES, strict=True)]
            sent = parts[0].replace(figures=parts[0].figures.replace(values=sum(p.figures.values for p in parts)))
        else:
            sent = total(drafts, [*COHORTS.values()], seed=seed)
        sums = Derivatives(sent.gradient, sent.hessian, *sent.variances, np.array(stack.current))
        if not (stack := model.fit(sums, sent.term_patients.values >= 11, SITES, is_last=False)).current:
            break
    return stack


def everywhere(score):
    return np.concatenate([score(site, cohort.train) for site, cohort in COHORTS.items()])


def pooled_fit(columns):
    return GLM(EVENTS, columns, Binomial()).fit().predict(which="linear")


def plain_terms(_, rows):
    numbers = [rows.values[name] for name in ("age", "marker", "dose", "sex")]
    return np.column_stack([*numbers, np.eye(3)[rows.codes("stage")]])


@pytest.fixture
def unpenalised(monkeypatch):
    for name in ("INTERCEPT", "SLOPE", "WEIGHT", "TRAIT", "LEARNED", "UNLEARNED"):
        monkeypatch.setattr(meta, f"{name}_SCALE", 30.0)


def test_one_exchange_gives_nearly_the_pooled_regression_on_the_scores_and_terms(unpenalised):
    stack = fitted(STACK.replace(predictors=PREDICTORS))
    scores = everywhere(lambda _, rows: np.column_stack([forest.raw(rows) for forest in FORESTS]))
    pooled = pooled_fit(np.column_stack([scores, everywhere(plain_terms)]))
    ours = everywhere(lambda _, rows: stack.stacked().raw(rows))
    assert not stack.current and np.std(ours - pooled) < 0.02 < 0.2 < np.std(scores @ STACK.shares - pooled)
    assert api.modelling.sigmoid(ours).mean() == pytest.approx(EVENTS.mean(), rel=0.003)


def test_without_trees_two_exchanges_give_the_pooled_logistic_regression(unpenalised):
    assert fitted(NO_TREES).current
    stack = fitted(NO_TREES, steps=2)
    ours = everywhere(lambda _, rows: stack.stacked().raw(rows))
    assert not stack.current and ours == pytest.approx(pooled_fit(everywhere(plain_terms)), abs=0.02)


@pytest.mark.parametrize("stack", [STACK.replace(predictors=PREDICTORS), NO_TREES], ids=["trees", "no trees"])
@pytest.mark.parametrize("seed", range(3))
def test_the_noise_and_the_priors_leave_the_risks_close_to_the_pooled_ones(stack, seed):
    model = fitted(stack, steps=4, seed=seed).stacked()
    risks = api.modelling.sigmoid(everywhere(lambda _, rows: model.raw(rows)))
    assert risks.mean() == pytest.approx(EVENTS.mean(), rel=0.01)
    assert np.std(risks - api.modelling.sigmoid(pooled_fit(everywhere(plain_terms)))) < 0.025


def test_traits_are_fitted_beside_the_stacked_score(unpenalised, monkeypatch):
    values = patients(3000, 3000)
    values["death"] |= np.arange(3000) % 10 == 0
    monkeypatch.setitem(COHORTS, "a", make_cohort(STUDY, values))
    stack, events = fitted(STACK), everywhere(lambda _, rows: rows.codes("death"))
    columns = np.c_[np.ones(6000), everywhere(lambda _, rows: stack.stacked().raw(rows)), np.arange(6000) < 3000]
    pooled = GLM(events, columns, Binomial()).fit().params
    assert pooled[2] > 0.2 and stack.trait_effects["teaching"] == pytest.approx(pooled[2], abs=0.02)
    assert everywhere(lambda site, rows: stack.at_site(site).raw(rows)) == pytest.approx(columns @ pooled, abs=0.04)
    assert stack.with_traits["external"] == stack.with_traits["a"]


def test_an_external_site_gets_the_fit_without_outcome_rates():
    without, with_rates = (fitted(STACK, OPTIONS.replace(outcome_rates=rates)) for rates in (False, True))
    assert with_rates.with_traits["external"] == pytest.approx(without.with_traits["external"], abs=1e-3)
    assert with_rates.with_traits["b"] != without.with_traits["b"] and meta.RATE in with_rates.trait_effects


def test_of_many_predictors_those_that_the_trees_did_not_learn_and_the_leading_get_terms(monkeypatch):
    assert terms.choose_predictors(FORESTS, OPTIONS, DESIGN) == PREDICTORS
    monkeypatch.setattr(terms, "MAX_LEADING", 1)
    assert terms.choose_predictors(FORESTS, OPTIONS, DESIGN) == ("sex", "stage", "age")  # no tree tells stage I from II
    assert terms.choose_predictors(FORESTS, OPTIONS.replace(case_mix=()), DESIGN) == ()


def test_adapting_is_the_penalised_logistic_fit_and_can_prefer_the_sites_own_model():
    stack = STACK.replace(meta=Meta(intercept=1.0, weights=[0, 1, 0]))
    site, own = (
        api.Site("a", COHORTS["a"], 3, None, None),
        specialised.OutOfFold(members=FORESTS[:1] * specialised.FOLDS),
    )
    rows, adapted = site.cohort.train, adapting.adapt(stack, "death", site, own)
    network = stack.stacked().raw(rows)
    design = np.column_stack([np.ones(3000), network - network.mean(), own.raw(rows) - network])
    reference = GLM(rows.codes("death"), design, Binomial(), offset=network).fit_regularized(
        alpha=adapting.PRECISIONS / 3000, L1_wt=0
    )
    assert adapted.raw(rows) == pytest.approx(network + design @ reference.params, abs=2e-3)
    assert adapted.weights[0] > 0.6 > adapted.weights[1]
