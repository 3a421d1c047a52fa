import json

import numpy as np
import pytest

from tests.support.cohorts import make_extract
from tests.support.summaries import cohorts_of, public_cohorts, released, run_steps, scipy_degree, scipy_test, site_of
from wardgate.api import Category, Design, Number
from wardgate.rehearsal.network import play
from wardgate.study.schema import Study
from wardgate_noniid import NonIid, Options
from wardgate_noniid.figures import clustered

VARIABLES = {
    "age": Number(range=(0, 120), unit="years"),
    "creatinine": Number(range=(0, 8), unit="mg/dL"),
    "smoker": Category(levels=("no", "yes")),
}
WIDE = VARIABLES | {"age": Number(range=(0, 1000)), "creatinine": Number(range=(0, 500), unit="mg/dL")}


def patients(seed, n=300, age=60, factor=1, smokers=0.15):
    rng = np.random.default_rng(seed)
    creatinine = (factor * rng.lognormal(0, 0.4, n)).round(2)
    return {"age": rng.normal(age, 10, n).round(), "creatinine": creatinine, "smoker": rng.random(n) < smokers}


def shown(summary, others=None):
    variables = {name: tally.variable for name, tally in summary.tallies.items()}
    method = NonIid(Options(), Design(variables=variables, sites=summary.sites))
    entry = json.loads(json.dumps(method.summarise(summary), allow_nan=False))
    entry["warnings"] = method.warnings(summary)
    return entry, method.present(summary, others or {})


def analyse(*sites, others=None, variables=VARIABLES):
    return shown(released(cohorts_of(variables, dict(zip("ABCDEFG", sites, strict=False)))), others)


def words(blocks):
    return " ".join(block.text for block in blocks if block.kind == "text")


def test_a_study_sends_each_figure_once_and_gives_the_papers_degree(host):
    sites = {"A": patients(0), "B": patients(1, age=70, factor=1.3), "C": patients(2, smokers=0.4)}
    study = Study(
        title="Shift",
        variables={name: variable.model_dump() for name, variable in VARIABLES.items()},
        analyses={"table": {"method": "describe"}, "shift": {"method": "noniid"}},
    )
    rehearsal = play(study, {site: make_extract(VARIABLES, values) for site, values in sites.items()}, host=host)
    result = rehearsal.results.analyses["shift"]
    assert result.exchanges == 1 and result.summary["warnings"] == []
    assert sum(len(reply.outputs) for reply in rehearsal.released["A"][1].content.analyses.values()) == 6
    for one, row in result.summary["degree"].items():
        expected = {other: scipy_degree(rehearsal.cohorts[one], cohort) for other, cohort in rehearsal.cohorts.items()}
        assert row == pytest.approx(expected, abs=0.03)
    assert "B differs from the rest" in words(result.blocks) and "most of all in age" in words(result.blocks)
    bands = next(block for block in result.blocks if block.kind == "table" and "each pair" in block.title)
    assert next(row for row in bands.rows if row[0] == "age")[1].endswith(" ++++ ***")


def test_a_warning_reaches_results_json_and_names_a_numbered_site_as_one(host):
    sites = {"1": patients(0), "2": patients(1), "3": patients(2, smokers=0.85)}
    variables = {name: variable.model_dump() for name, variable in VARIABLES.items()}
    study = Study(title="Shift", variables=variables, analyses={"shift": {"method": "noniid"}})
    rehearsal = play(study, {site: make_extract(VARIABLES, values) for site, values in sites.items()}, host=host)
    (warning,) = rehearsal.results.summary()["analyses"]["shift"]["warnings"]
    assert "at Site 3, " in warning and "not swapped" in warning


@pytest.mark.parametrize("others", [1, 2, 4])
def test_another_unit_is_pointed_out_at_the_odd_site_only(others):
    entry, blocks = analyse(patients(9, n=100, factor=88.4), *map(patients, range(others)), variables=WIDE)
    (warning,) = entry["warnings"]
    assert "Likely unit mismatch: creatinine" in warning and " at A, " in warning and "µmol/L and mg/dL" in warning
    assert (blocks[0].text, blocks[0].tone) == (warning, "problem")


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (patients(9, smokers=0.85), "not swapped"),
        (patients(9, smokers=1), "how that level is coded"),
        (patients(9) | {"age": np.where(np.arange(300) < 15, 999, patients(9)["age"])}, "no code such as 999"),
        (patients(9) | {"age": patients(9)["age"] + 170}, "same measurement and scale"),
    ],
)
def test_a_coding_mistake_is_pointed_out(odd, message):
    (warning,) = analyse(odd, *(patients(seed, 2000) for seed in range(3)), variables=WIDE)[0]["warnings"]
    assert message in warning and " at A, " in warning


def test_a_different_case_mix_is_no_mismatch():
    assert analyse(patients(9, age=75, factor=2, smokers=0.5), patients(0), patients(1))[0]["warnings"] == []


@pytest.mark.filterwarnings("error")
def test_sites_that_are_alike_or_alone_or_tiny_give_finite_results():
    entry, blocks = analyse(patients(0), patients(0), patients(0))
    assert entry["degree"]["A"] == {"A": 0, "B": 0, "C": 0} and "None differs significantly" in words(blocks)
    entry, blocks = analyse(patients(0))
    assert entry["degree"] == {"A": {"A": 0}} and "Fewer than two sites" in words(blocks)
    tiny = patients(0, 20) | {"smoker": np.arange(20) % 2}
    entry, blocks = analyse(tiny, tiny, variables=WIDE)
    assert entry["degree"]["A"]["B"] is None and entry["against_rest"]["A"]["degree"] is None
    assert entry["not_compared"] == [["A", "B"]] and "No feature could be compared" in words(blocks)


def test_the_swiss_have_no_cholesterol_to_compare(shared):
    entry, blocks = shown(released(public_cohorts(shared, "heart", "site")))
    assert "cholesterol" not in entry["against_rest"]["switzerland"]["features"]
    assert "switzerland reported few or no values of cholesterol" in words(blocks) and entry["warnings"] == []
    for pair in entry["pairs"]:
        assert 0 < pair["degree"] == pytest.approx(sum(one["contribution"] for one in pair["features"].values()))


def test_degree_is_drawn_against_the_errors_that_sites_released():
    others = {"risk": {"test_auc": {"A": 0.8, "C": 0.7}, "test_error": {"A": 0.1}}, "table": {}}
    entry, blocks = analyse(patients(0), patients(1), patients(2, age=70), others=others)
    ((points,),) = (panel.marks for panel in blocks[-1].panels)
    assert points.names == ("A", "C") and points.y == pytest.approx((0.2, 0.3))
    assert points.x == pytest.approx([entry["against_rest"][site]["degree"] for site in "AC"])


def test_similar_sites_stand_together():
    family = np.array([0, 1, 2, 0, 1, 2, 0])
    order = clustered((family[:, None] != family) * 0.6)
    assert np.count_nonzero(np.diff(family[order])) == 2


@pytest.mark.parametrize("seed", range(20))
def test_noise_alone_raises_no_warning(seed):
    rng = np.random.default_rng(seed)
    sites = (patients(100 * seed + at, int(n)) for at, n in enumerate(rng.integers(15, 300, 7)))
    assert analyse(*sites, variables=WIDE)[0]["warnings"] == []


def test_a_mean_that_is_mostly_noise_does_not_count_as_equal():
    entry, blocks = analyse(patients(0), patients(1, age=95, factor=1.5, smokers=0.5), variables=WIDE)
    assert list(entry["pairs"][0]["features"]) == ["age", "smoker"] and entry["degree"]["A"]["B"] == 1
    assert "means of creatinine are mostly noise" in words(blocks)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("large", [0, 2])
def test_a_small_site_sees_at_home_where_it_stands(large):
    sites = {f"small {at}": patients(at, 9) for at in range(20)} | {f"large {at}": patients(at) for at in range(large)}
    sites |= {"old": patients(50, 8, age=90), "one": patients(51, 1)}
    cohorts = cohorts_of(VARIABLES, sites)
    method, result = run_steps(NonIid, cohorts)
    assert "old" in method.summarise(result)["compared_at_home"]
    assert "22 sites had too few patients" in words(method.present(result, {}))
    blocks = {site: method.adapt(result, site_of(site, cohort)).blocks for site, cohort in cohorts.items()}
    assert "in 1 of 3 features" in words(blocks["old"]) and "in 0 of 1 feature" in words(blocks["one"])
    others = {name: np.concatenate([its[name] for site, its in sites.items() if site != "old"]) for name in VARIABLES}
    _, _, d = scipy_test(cohorts["old"], cohorts_of(VARIABLES, {"rest": others})["rest"], "age")
    means = (f"{values['age'].mean():.0f}" for values in (sites["old"], others))
    assert blocks["old"][1].rows[0][:4] == ("age, years: mean", *means, f"d = {d:.2f}")


def test_one_patient_with_a_rare_level_does_not_set_a_small_site_apart():
    sites = {site: patients(seed, 1500, smokers=0.01) for seed, site in enumerate("ABC")}
    cohorts = cohorts_of(VARIABLES, sites | {"small": patients(3, 3) | {"smoker": np.array([0, 0, 1])}})
    method, result = run_steps(NonIid, cohorts, variables=("smoker",), significance=0.01)
    table = method.adapt(result, site_of("small", cohorts["small"])).blocks[1]
    assert float(table.rows[0][-1]) == pytest.approx(1 - 0.99**3, abs=0.012)


def test_with_two_sites_each_is_set_beside_the_others_figures():
    cohorts = cohorts_of(VARIABLES, {"A": patients(0), "B": patients(1, age=70)})
    method, result = run_steps(NonIid, cohorts)
    _, here, there, *_ = method.adapt(result, site_of("A", cohorts["A"])).blocks[1].rows[0]
    assert (float(here), float(there)) == pytest.approx((60, 70), abs=2)


def test_with_totals_the_rest_includes_the_sites_too_small_to_show():
    sites = {f"small {at}": patients(at, 10, age=80, smokers=0.7) for at in range(30)}
    sites |= {"A": patients(40, 400), "B": patients(41, 400)}
    cohorts = cohorts_of(VARIABLES, sites)
    method, result = run_steps(NonIid, cohorts)
    others = {name: np.concatenate([its[name] for site, its in sites.items() if site != "A"]) for name in VARIABLES}
    rest, found = cohorts_of(VARIABLES, {"rest": others})["rest"], method.summarise(result)["against_rest"]["A"]
    for name, effect in (("age", "d"), ("smoker", "v")):
        assert found["features"][name][effect] == pytest.approx(scipy_test(cohorts["A"], rest, name)[2], abs=0.07)


def test_among_many_small_sites_only_the_one_that_differs_is_named():
    sites = {f"site {at}": patients(at, 30) for at in range(150)} | {"old": patients(150, 60, age=85)}
    entry, blocks = shown(released(cohorts_of(VARIABLES, sites)))
    assert sum(site["degree"] > 0 for site in entry["against_rest"].values() if site["compared"]) > 1
    assert words(blocks).count("differs from the rest") == 1 and "old differs from the rest" in words(blocks)
