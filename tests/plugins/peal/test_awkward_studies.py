"""Each gives the right fit, or a message that names the term and the remedy."""

import numpy as np
import pytest

from tests.support.mixed_models import MODEL, VARIABLES, make_method, make_site, play_peal
from wardgate import api


def network(*sizes, **settings):
    rng = np.random.default_rng(3)
    return {f"site {number}": make_site(rng, size, **settings) for number, size in enumerate(sizes)}


def words(played):
    blocks = played.method.present(played.result, {})
    return " ".join(" ".join((getattr(block, "text", ""), *getattr(block, "notes", ()))) for block in blocks)


def assert_right(played):
    assert played.result.converged
    assert played.result.estimates.distance(played.pooled()) <= played.result.error < 0.3


def test_a_singular_fit_names_the_slope():
    tables = network(200, 200, sds=(8, 0), scheduled=True, absent=0)
    for table in tables.values():  # remove each patient's chance slope
        time = table["years"] - 3
        table["y"] -= time * (np.bincount(table["patient"], table["y"] * time) / 20)[table["patient"]]
    played = play_peal(tables, MODEL | {"patient_covariance": "independent"})
    assert_right(played)
    assert played.result.estimates.spreads[1].singular
    assert "is estimated at zero" in words(played) and "removed from `patient_slopes`" in words(played)


def test_collinear_terms_are_named():
    tables = {name: table | {"sex": table["arm"]} for name, table in network(100, 100, 100).items()}
    with pytest.raises(api.Refusal, match=r"sex\[male\] cannot be estimated.*Remove sex from `fixed`"):
        play_peal(tables, MODEL | {"fixed": ["arm", "sex", "years"]})


def test_more_knots_than_times_of_visits():
    with pytest.raises(api.Refusal, match=r"spline\(years\).*use fewer knots"):
        play_peal(network(200, 200, 200, scheduled=True), MODEL | {"fixed": ["years"], "spline": {"knots": [1, 3, 5]}})


def test_a_covariate_that_is_constant_at_one_site():
    tables = network(250, 250, 250)
    tables["site 0"]["arm"] *= 0
    tables["site 1"]["age"][:] = 60
    played = play_peal(tables, MODEL)
    assert len(played.result.contributions) == 3
    assert_right(played)


def test_a_covariate_of_the_site_has_few_degrees_of_freedom():
    tables = network(*[150] * 6, site_sd=6)
    for number, table in enumerate(tables.values()):
        table["sex"][:] = number % 2
    estimates = play_peal(tables, MODEL | {"fixed": ["sex", "years"]}).result.estimates
    assert 3.9 < estimates.fixed[1].df < 5


def test_a_single_site_has_no_site_effect():
    played = play_peal(network(300), MODEL | {"site_slopes": ["years"]})
    assert_right(played)
    assert [spread.level for spread in played.result.estimates.spreads] == ["patient"]
    assert "With one site" in words(played)


def test_patient_numbers_that_repeat_across_sites_are_different_patients():
    assert play_peal(network(100, 120, 30), MODEL).result.estimates.patients == 250


def test_a_tiny_site_counts_in_a_total_and_otherwise_still_gets_its_view():
    options = MODEL | {"spline": {"quantiles": [0.33, 0.67]}}
    played = play_peal(network(500, 500, 24, 5), options)
    assert len(played.result.contributions) == 4 and len(played.result.knots) == 2
    assert all(map(VARIABLES["years"].is_round, played.result.knots))
    played = play_peal(network(500, 5), options)
    assert list(played.result.contributions) == ["site 0"] and "site 1 sat out because" in words(played)
    for site in played.sites.values():
        assert played.method.adapt(played.result, site).blocks
    with pytest.raises(api.Refusal, match=r"No site could contribute.*three sites or more"):
        play_peal(network(6, 6), options)


def test_a_site_slope_of_time_beside_its_spline():
    options = MODEL | {"spline": {"knots": [4]}, "site_slopes": ["years"]}
    assert_right(play_peal(network(*[100] * 5, site_slope_sd=0.5), options))


def test_one_visit_each():
    tables = {name: table | {"patient": np.arange(len(table["y"]))} for name, table in network(50, 50, 50).items()}
    with pytest.raises(api.Refusal, match="changes between visits in too few patients"):
        play_peal(tables, MODEL)


def test_an_outcome_that_the_terms_explain_exactly():
    tables = {name: table | {"y": table["age"] + table["years"]} for name, table in network(100, 100, 100).items()}
    with pytest.raises(api.Refusal, match=r"y hardly varies"):
        play_peal(tables, MODEL)


def test_time_in_calendar_years_gives_the_same_slopes():
    tables = network(300, 300)
    shifted = {name: table | {"years": table["years"] + 2000} for name, table in tables.items()}
    variables = VARIABLES | {"years": api.Number(range=(2000, 2010))}
    ours, theirs = play_peal(shifted, MODEL, variables=variables).result, play_peal(tables, MODEL).result
    for position in (2, 3, 4):
        mine, its = ours.estimates.fixed[position], theirs.estimates.fixed[position]
        assert abs(mine.estimate - its.estimate) <= (ours.error + theirs.error) * its.se


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fixed": ["agee"]}, "fixed: .*Did you mean 'age'"),
        ({"fixed": ["y"]}, "is the outcome"),
        ({"fixed": [["arm", "years"], ["years", "arm"]]}, "named twice"),
        ({"outcome": "arm"}, "is a category"),
        ({"spline": {}}, "either knots or quantiles"),
        ({"spline": {"knots": [5, 12]}}, "strictly between 0 and 10"),
        ({"spline": {"knots": [5]}, "fixed": ["age"]}, "is in no fixed effect"),
    ],
)
def test_mistakes_in_the_options(change, message):
    with pytest.raises(api.Refusal, match=message):
        make_method(MODEL | change).plan()


def test_limits_of_size_are_refused_at_once():
    variables = VARIABLES | dict.fromkeys("abc", api.Category(levels=tuple(f"level {n}" for n in range(200))))
    with pytest.raises(api.Refusal, match=r"fixed: these make .* coefficients, and the limit is 200"):
        make_method(MODEL | {"fixed": ["age", ["a", "b", "c"]]}, variables=variables).plan()
    with pytest.raises(api.Refusal, match=r"patient_slopes: .*Remove a"):
        make_method(MODEL | {"patient_slopes": ["a"]}, variables=variables).plan()
