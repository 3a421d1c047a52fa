import json

import numpy as np
import pytest

from tests.support.cohorts import make_extract
from tests.support.summaries import cohorts_of, public_cohorts, released, scipy_degree
from wardgate.api import Category, Design, Number
from wardgate.rehearsal.network import play
from wardgate.study.schema import Study
from wardgate_noniid import NonIid, Options
from wardgate_noniid.figures import clustered

VARIABLES = {
    "age": Number(range=(0, 1000), unit="years"),
    "creatinine": Number(range=(0, 2000), unit="mg/dL"),
    "smoker": Category(levels=("no", "yes")),
}


def patients(seed, n=300, age=60, factor=1, smokers=0.15):
    rng = np.random.default_rng(seed)
    creatinine = (factor * rng.lognormal(0, 0.4, n)).round(2)
    return {"age": rng.normal(age, 10, n).round(), "creatinine": creatinine, "smoker": rng.random(n) < smokers}


def shown(summary, others=None):
    variables = {name: tally.variable for name, tally in summary.tallies.items()}
    method = NonIid(Options(), Design(variables=variables, sites=summary.sites))
    entry = json.loads(json.dumps(method.summarise(summary), allow_nan=False))
    return entry, method.present(summary, others or {})


def analyse(*sites, others=None):
    return shown(released(cohorts_of(VARIABLES, dict(zip("ABCDEFG", sites, strict=False)))), others)


def words(blocks):
    return " ".join(block.text for block in blocks if block.kind == "text")


def test_a_study_sends_each_figure_once_and_gives_the_papers_degree(host):
    sites = {"A": patients(0), "B": patients(1, age=70, factor=1.15), "C": patients(2, smokers=0.4)}
    study = Study(
        title="Shift",
        variables={name: variable.model_dump() for name, variable in VARIABLES.items()},
        analyses={"table": {"method": "describe"}, "shift": {"method": "noniid"}},
    )
    rehearsal = play(study, {site: make_extract(VARIABLES, values) for site, values in sites.items()}, host=host)
    result = rehearsal.results.analyses["shift"]
    assert result.exchanges == 1 and result.summary["warnings"] == []
    assert sum(len(reply.outputs) for reply in rehearsal.released["A"][1].content.analyses.values()) == 5
    for one, row in result.summary["degree"].items():
        expected = {other: scipy_degree(rehearsal.cohorts[one], cohort) for other, cohort in rehearsal.cohorts.items()}
        assert row == pytest.approx(expected, abs=0.002)
    assert "B differs from the rest" in words(result.blocks) and "most of all in age" in words(result.blocks)
    bands = next(block for block in result.blocks if block.kind == "table" and "each pair" in block.title)
    assert next(row for row in bands.rows if row[0] == "age")[1].endswith(" ++++ ***")


@pytest.mark.parametrize("others", [1, 2, 4])
def test_another_unit_is_pointed_out_at_the_odd_site_only(others):
    entry, blocks = analyse(patients(9, n=100, factor=88.4), *map(patients, range(others)))
    (warning,) = entry["warnings"]
    assert "Likely unit mismatch: creatinine" in warning and " at A, " in warning and "µmol/L and mg/dL" in warning
    assert (blocks[0].text, blocks[0].tone) == (warning, "problem")


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (patients(9, smokers=0.85), "not swapped"),
        (patients(9, smokers=1), "how that level is coded"),
        (patients(9) | {"age": np.where(np.arange(300) < 15, 999, patients(9)["age"])}, "no code such as 999"),
        (patients(9) | {"age": patients(9)["age"] + 100}, "same measurement and scale"),
    ],
)
def test_a_coding_mistake_is_pointed_out(odd, message):
    (warning,) = analyse(odd, patients(0), patients(1), patients(2))[0]["warnings"]
    assert message in warning and " at A, " in warning


def test_a_different_case_mix_is_no_mismatch():
    assert analyse(patients(9, age=75, factor=2, smokers=0.5), patients(0), patients(1))[0]["warnings"] == []


@pytest.mark.filterwarnings("error")
def test_sites_that_are_alike_or_alone_or_tiny_give_finite_results():
    entry, blocks = analyse(patients(0), patients(0), patients(0))
    assert entry["degree"]["A"] == {"A": 0, "B": 0, "C": 0} and "None differs significantly" in words(blocks)
    entry, blocks = analyse(patients(0))
    assert entry["degree"] == {"A": {"A": 0}} and "Only A" in words(blocks)
    tiny = {"smoker": np.arange(12) % 2}
    entry, blocks = shown(released(cohorts_of({"smoker": VARIABLES["smoker"]}, {"A": tiny, "B": tiny})))
    assert entry["not_compared"] == [["A", "B"]] and "No feature could be compared" in words(blocks)


def test_the_swiss_have_no_cholesterol_to_compare(shared):
    entry, blocks = shown(released(public_cohorts(shared, "heart", "site")))
    assert "cholesterol" not in entry["against_rest"]["switzerland"]["features"]
    assert "switzerland reported no values of cholesterol" in words(blocks) and entry["warnings"] == []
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
