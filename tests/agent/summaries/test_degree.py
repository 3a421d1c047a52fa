import numpy as np
import pytest
from scipy import stats

from tests.support.cohorts import make_cohort
from tests.support.summaries import cohorts_of, paper_degree, released, scipy_degree, scipy_test
from wardgate.api import Category, Number, summaries

VARIABLES = {
    "age": Number(range=(0, 120)),
    "weight": Number(range=(0, 250)),
    "sex": Category(levels=("f", "m")),
    "stage": Category(levels=("1", "2", "3", "4"), ordered=True),
}


def patients(n, shift, seed):
    rng = np.random.default_rng(seed)
    return {
        "age": rng.normal(60 + 5 * shift, 9, n),
        "weight": rng.normal(80 + shift, 12, n),
        "sex": rng.random(n) < 0.5 + 0.03 * shift,
        "stage": rng.binomial(3, 0.4 + 0.1 * shift, n),
    }


def first_pair(cohorts):
    return summaries.between(released(cohorts), np.array([0]), np.array([1]))


def test_ungated_statistics_equal_scipys():
    cohorts = cohorts_of(VARIABLES, {"a": patients(900, 0, 0), "b": patients(700, 1, 1), "c": patients(800, 2, 2)})
    summary = summaries.of_rows({site: cohort.train for site, cohort in cohorts.items()})
    rest = {name: np.concatenate([cohorts[site].train.values[name] for site in "bc"]) for name in VARIABLES}
    pair = summaries.between(summary, np.array([0]), np.array([1]))
    for contrast, other in ((pair, cohorts["b"]), (summaries.from_rest(summary), make_cohort(VARIABLES, rest))):
        expected = [scipy_test(cohorts["a"], other, name) for name in VARIABLES]
        found = np.array([contrast.statistic[:, 0], contrast.p[:, 0], contrast.effect[:, 0]]).T
        np.testing.assert_allclose(found, expected, rtol=1e-8)
        assert contrast.degree[0] == pytest.approx(paper_degree(expected, [True, True, False, False]))
        assert 0 < contrast.degree[0] < 1


def test_degrees_at_sites_of_a_thousand_are_near_those_on_the_raw_rows():
    errors = []
    for seed in range(30):
        cohorts = cohorts_of(VARIABLES, {"a": patients(1000, 0, seed), "b": patients(1000, seed / 15, 100 + seed)})
        errors.append(
            abs(summaries.degree_matrix(released(cohorts, seed=seed))[0, 1] - scipy_degree(*cohorts.values()))
        )
    assert np.median(errors) < 0.01


def test_halves_of_a_site_are_alike_and_a_mixture_falls_between():
    own, other = patients(3000, 0, 0), patients(1500, 1, 1)
    sites = {
        "half": {name: values[:1500] for name, values in own.items()},
        "other half": {name: values[1500:] for name, values in own.items()},
        "mixture": {name: np.append(own[name][1500:2250], other[name][:750]) for name in own},
        "other": other,
    }
    degrees = summaries.degrees_from(released(cohorts_of(VARIABLES, sites)), "half")
    assert 0 == degrees["half"] == degrees["other half"] < degrees["mixture"] <= degrees["other"]


@pytest.mark.filterwarnings("error")
def test_a_feature_that_a_site_lacks_does_not_count_as_equal():
    one, other = patients(500, 0, 0), patients(500, 3, 1)
    one |= {"weight": np.full(500, np.nan), "sex": np.full(500, 2)}
    cohorts = cohorts_of(VARIABLES, {"a": one, "b": other})
    for contrast in (first_pair(cohorts), summaries.from_rest(released(cohorts))):
        assert np.isnan(contrast.p[:, 0]).tolist() == [False, True, True, False]
        assert contrast.degree[0] == 1 and contrast.compared[0] == 2


@pytest.mark.filterwarnings("error")
def test_constants_in_held_rows_give_finite_degrees():
    sites = {"a": [0.1] * 200, "b": [0.1] * 300, "c": [5.0] * 300}
    cohorts = cohorts_of({"age": VARIABLES["age"]}, {site: {"age": ages} for site, ages in sites.items()})
    summary = summaries.of_rows({site: cohort.train for site, cohort in cohorts.items()})
    assert summaries.degree_matrix(summary)[0].tolist() == [0, 0, 1]


@pytest.mark.parametrize("counts", [([95, 5], [40, 60]), ([97, 3], [2, 98]), ([60, 4, 3], [20, 25, 22])])
def test_a_level_that_one_site_hides_still_shows_a_difference(counts):
    variables = {"x": Category(levels=tuple("abc"[: len(counts[0])]))}
    contrast = first_pair(
        cohorts_of(variables, {str(at): {"x": np.repeat(range(len(row)), row)} for at, row in enumerate(counts)})
    )
    assert contrast.p[0, 0] < 1e-4
    assert contrast.effect[0, 0] == pytest.approx(stats.contingency.association(counts), abs=0.1)


def test_a_site_that_shows_no_level_has_no_degree():
    sites = {"a": {"sex": np.arange(200) % 2}, "b": {"sex": np.arange(20) % 2}, "c": {"sex": np.arange(300) % 2}}
    variables = {"sex": VARIABLES["sex"], "age": VARIABLES["age"]}
    summary = released(cohorts_of(variables, {s: v | {"age": v["sex"] + 50.0} for s, v in sites.items()}))
    assert summary.sites == ("a", "b", "c")
    assert summaries.degrees_from(summary.only(["sex"]), "a") == {"a": 0, "c": 0}
