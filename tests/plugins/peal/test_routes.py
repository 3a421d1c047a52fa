"""By site, in totals and under full noise, against lme4's stored fits to all the rows of synthetic networks."""

import json

import numpy as np
import pytest

from tests.plugins.peal.write_reference import REFERENCE, tables_of
from tests.support.cohorts import make_extract
from tests.support.mixed_models import MODEL, VARIABLES, GatedSite, make_method, make_site, play_peal
from wardgate import api

LME4 = json.loads(REFERENCE.read_text(encoding="utf-8"))


def distance(estimates, name):
    ours, theirs = np.array([[one.estimate, one.se] for one in estimates.fixed]).T, LME4[name]
    return np.max(np.abs(ours - [theirs["estimate"], theirs["se"]]) / theirs["se"])


@pytest.mark.parametrize(
    ("name", "route", "exchanges", "within"),
    [
        ("two large sites", "by site", 2, 0.01),
        ("four clinics", "in a total", 2, 0.05),
        ("thirty small sites", "in a total", 4, 0.05),
        ("small sites, one of a single patient", "in a total", 4, 0.05),
    ],
)
def test_against_lme4(name, route, exchanges, within):
    tables = tables_of(name)
    played = play_peal(tables, MODEL)
    result = played.result
    assert {site: one.route for site, one in result.contributions.items()} == dict.fromkeys(tables, route)
    assert result.exchanges <= exchanges and distance(result.estimates, name) < within
    assert result.estimates.residual_sd == pytest.approx(LME4[name]["residual_sd"], rel=0.02)
    assert distance(played.pooled(), name) < 0.003
    assert played.method.present(result, {})
    if route == "in a total":
        assert result.estimates.rows == sum(len(table["y"]) for table in tables.values())


def test_a_patient_who_stands_out_costs_a_site_neither_its_route_nor_its_fit():
    rng = np.random.default_rng(0)
    tables = {name: make_site(rng, 600) for name in "ab"}
    for table in tables.values():
        table["age"] = (55 + (table["age"] - 55) / 4).round(1)
    tables["a"]["age"][tables["a"]["patient"] == 0] = 90
    played = play_peal(tables, MODEL)
    assert not played.result.has_full_noise and played.result.estimates.distance(played.pooled()) < 0.15


@pytest.mark.parametrize(("sites", "route"), [("ab", "by site"), ("abc", "in a total")])
def test_a_skewed_covariate_goes_into_a_total_or_is_named(sites, route):
    rng = np.random.default_rng(0)
    tables = {name: make_site(rng, 1000) for name in sites}
    for table in tables.values():
        table["age"] = (18 + 2 * rng.lognormal(0, 1.2, 1000)).clip(max=90).round(1)[table["patient"]]
    played = play_peal(tables, MODEL)
    result = played.result
    assert {one.route for one in result.contributions.values()} == {route}
    assert result.estimates.distance(played.pooled()) <= result.error
    assert ("far out on age" in played.method.present(result, {})[0].text) == (route == "by site")


@pytest.mark.parametrize(("sites", "route"), [("ab", "by site"), ("abc", "in a total")])
def test_a_skewed_outcome_goes_into_a_total_or_is_named(sites, route):
    """Its tail starts far from the range's end, and a thin level is three times as high and as variable."""
    rng = np.random.default_rng(0)
    tables = {name: make_site(rng, 500) for name in sites}
    for table in tables.values():
        table["arm"] = table["patient"] < 25
        table["y"] = (20 + 8 * 3 ** table["arm"] * np.exp((table["y"] - table["y"].mean()) / 20)).clip(max=150).round(1)
    played = play_peal(tables, MODEL)
    result = played.result
    assert {one.route for one in result.contributions.values()} == {route}
    assert result.estimates.distance(played.pooled()) <= max(result.error, 0.1)
    assert ("far out on y" in played.method.present(result, {})[0].text) == (route == "by site")


@pytest.mark.parametrize("more", [{}, {"spline": {"quantiles": [0.33, 0.66]}}, {"fixed": [*MODEL["fixed"], "sex"]}])
def test_large_sites_keep_their_effects_and_two_exchanges_in_a_total(more):
    rng = np.random.default_rng(0)
    tables = {name: make_site(rng, 500) for name in "abcd"}
    tables["a"]["sex"][:] = 0
    played = play_peal(tables, MODEL | more)
    result, pooled = played.result, played.pooled()
    assert result.exchanges == 2 and not any(reply.outputs["sums"].likelihood for reply in played.replies[1].values())
    for ours, exact in zip(result.estimates.site_effects, pooled.site_effects, strict=True):
        noise = np.sqrt(max(ours.se**2 - exact.se**2, 0))
        assert abs(ours.estimate - exact.estimate) < 0.3 * exact.se + 3 * noise
        assert ours.se == pytest.approx(exact.se, rel=0.15)


def test_an_outcome_that_never_changes_between_visits_is_refused():
    rng = np.random.default_rng(0)
    tables = {name: make_site(rng, 300) for name in "ab"}
    for table in tables.values():
        table["y"] = rng.normal(50, 8, 300).round(1)[table["patient"]]
    with pytest.raises(api.Refusal, match="y changes between visits in too few patients"):
        play_peal(tables, MODEL)


def test_a_model_that_is_added_on_other_complete_cases_still_goes_into_a_total():
    """Its figures by site have more noise, but the release is still the first."""
    table = make_site(np.random.default_rng(0), 300)
    first, second = (make_method(MODEL | more) for more in ({}, {"fixed": [*MODEL["fixed"], "sex"]}))
    site = GatedSite("a", make_extract(VARIABLES, table, table["patient"]), first.plan(), 0, 1)
    before = site.reply(first, first.start().task, 1, None, "first").outputs["trial"]
    site.plan = second.plan()
    after = site.reply(second, second.start().task, 1, None, "second").outputs["trial"]
    own_before, own_after = (output.figures.at_noisy_sizes.variances[0] for output in (before, after))
    assert after.repeat == 1 and own_after == pytest.approx(2 * own_before)


def test_a_second_model_on_knots_at_quantiles_is_covered_by_the_first_ones_weights():
    rng, spline = np.random.default_rng(0), {"spline": {"quantiles": [0.5]}}
    tables = {name: make_site(rng, 800) for name in "ab"}
    first, second = (make_method(MODEL | spline | more, tables) for more in ({"fixed": ["arm", "years", "age"]}, {}))
    site = GatedSite("a", make_extract(VARIABLES, tables["a"], tables["a"]["patient"]), second.plan(), 0, 1)
    for step, knots in ((1, first.start().task.knots), (2, (3.5,))):
        for name, method in (("first", first), ("second", second)):
            reply = site.reply(method, method.start().task.replace(knots=knots), step, None, name)
    assert knots != first.start().task.knots and reply.outputs["sums"].likelihood


def test_a_thin_level_drops_nobody_and_is_not_estimated():
    tables = tables_of("thirty small sites")
    for number, table in enumerate(tables.values()):
        table["sex"] = (table["patient"] == 0) * (number < 4)
    played = play_peal(tables, MODEL | {"fixed": [*MODEL["fixed"], "sex"]})
    estimates = played.result.estimates
    assert estimates.unknown == ("sex[male]",) and estimates.rows == sum(len(one["y"]) for one in tables.values())
    assert played.method.summarise(played.result)["fixed"][4]["estimate"] is None
    assert distance(estimates.replace(fixed=estimates.fixed[:4] + estimates.fixed[5:]), "thirty small sites") < 0.1
    assert "sex: male could not be estimated" in played.method.present(played.result, {})[0].text
    site = played.sites["site 0"]
    for has_level in (True, False):
        patient = site.cohort.train.take(site.cohort.train.values["sex"] == has_level)
        first = played.method.show_patient(played.result, site, patient.take(patient.patient == 0))[0]
        assert ("could not estimate sex[male]" in getattr(first, "text", "")) == has_level


def test_a_rehearsal_opens_with_a_fit_that_is_beyond_the_tolerance():
    tables = tables_of("four clinics")
    for tolerance, tone in ((0.1, "plain"), (0.001, "problem")):
        played = play_peal(tables, MODEL | {"tolerance": tolerance})
        assert played.method.compare(played.result, played.sites, {}).blocks[0].tone == tone


@pytest.mark.parametrize(("sizes", "runs"), [((400, 400), 12), ((40,) * 17, 4)])
def test_a_repeats_intervals_include_its_noise(sizes, runs):
    errors = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        played = play_peal(
            {f"site {n}": make_site(rng, size) for n, size in enumerate(sizes)}, MODEL, repeat=2, seed=seed
        )
        assert played.result.has_full_noise and len(played.result.contributions) == len(sizes)
        truth = zip(played.result.estimates.fixed[1:], (2, -1, 0.2, 0.5), strict=True)
        errors += [(one.estimate - true) / one.se for one, true in truth]
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.3
    assert played.method.present(played.result, {}) and played.method.summarise(played.result)["deviance"] is None
