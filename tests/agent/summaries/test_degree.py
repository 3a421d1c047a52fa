from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from tests.support.cohorts import make_cohort
from tests.support.summaries import cohorts_of, paper_degree, public_cohorts, released, scipy_test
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


@pytest.mark.parametrize(("name", "column"), [("heart", "site"), ("stroke", "COUNTRY")])
def test_released_statistics_agree_with_scipy_up_to_the_gates_rounding(shared, name, column):
    cohorts = public_cohorts(shared, name, column)
    cohorts = dict([item for item in cohorts.items() if item[1].train.patients >= 60][:7])
    summary = released(cohorts)
    every = [cohorts[site] for site in summary.sites]
    first, second = np.array(list(combinations(range(len(every)), 2))).T
    contrast = summaries.between(summary, first, second)
    errors, withheld = [], 0
    for pair, (one, other) in enumerate(zip(first, second, strict=True)):
        tests = [scipy_test(every[one], every[other], feature) for feature in summary.tallies]
        for row, tally in enumerate(summary.tallies.values()):
            found = contrast.statistic[row, pair], contrast.p[row, pair], contrast.effect[row, pair]
            if tests[row] and contrast.is_number[row] and not tally.n[[one, other]].all():
                tests[row], withheld = None, withheld + 1
            if (expected := tests[row]) is None:
                assert not contrast.significant[row, pair]
            elif contrast.is_number[row]:
                assert found[0] == pytest.approx(expected[0], rel=0.03, abs=0.15)
                assert found[2] == pytest.approx(expected[2], rel=0.03, abs=0.02)
            else:
                assert found == pytest.approx(expected)
        errors.append(abs(contrast.degree[pair] - paper_degree(tests, contrast.is_number)))
    assert np.median(errors) < 0.002 and withheld <= len(first)
    np.testing.assert_allclose(summaries.degree_matrix(summary)[first, second], contrast.degree)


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
def test_constant_and_absent_features_give_finite_degrees():
    one, other = patients(200, 0, 0), patients(300, 0, 0)
    one |= {"age": np.full(200, 0.1), "sex": np.zeros(200), "weight": np.full(200, np.nan), "stage": np.full(200, 4)}
    other |= {"age": np.full(300, 0.1), "sex": np.zeros(300)}
    cohorts = cohorts_of(VARIABLES, {"a": one, "b": other})
    for contrast in (first_pair(cohorts), summaries.from_rest(released(cohorts))):
        np.testing.assert_array_equal(contrast.p[:, 0], [1, np.nan, 1, np.nan])
        assert contrast.degree[0] == 0 and contrast.compared[0] == 2
    differing = first_pair(cohorts_of(VARIABLES, {"a": one, "b": other | {"age": np.full(300, 5.0)}}))
    assert differing.degree[0] == 1 / 4
    assert differing.effect[0, 0] == pytest.approx(-4.9 / np.repeat([0.1, 5], [200, 300]).std(ddof=1))


def test_sites_are_compared_on_the_levels_that_both_kept_apart():
    variables = {"stage": Category(levels=tuple("12345"), ordered=True)}
    counts = {"a": [5, 40, 30, 20, 20], "b": [20, 20, 60, 50, 3]}
    cohorts = cohorts_of(variables, {site: {"stage": np.repeat(range(5), row)} for site, row in counts.items()})
    table = [[45, 30, 40], [40, 60, 53]]
    for contrast in (first_pair(cohorts), summaries.from_rest(released(cohorts))):
        assert contrast.p[0, 0] == pytest.approx(stats.chi2_contingency(table).pvalue)
        assert contrast.effect[0, 0] == pytest.approx(stats.contingency.association(table))


def test_a_large_site_that_merged_everything_is_not_among_the_rest():
    counts = {"a": [80, 20], "b": [40, 60], "merged": [95, 5]}
    sites = {site: {"sex": np.repeat([0, 1], row)} for site, row in counts.items()}
    summary = released(cohorts_of({"sex": VARIABLES["sex"]}, sites))
    rest, expected = summaries.from_rest(summary), stats.chi2_contingency([[80, 20], [40, 60]], correction=False)
    np.testing.assert_allclose(rest.p[0], [expected.pvalue, expected.pvalue, np.nan])
    assert np.isnan(summaries.degree_matrix(summary)[0, 2])
