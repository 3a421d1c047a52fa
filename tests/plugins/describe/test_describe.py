import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.cohorts import examine, make_cohort, make_extract
from tests.support.summaries import cohorts_of, released
from wardgate.api import Category, Design, Number, Refusal, summaries
from wardgate.rehearsal.network import play
from wardgate.report.html import render_report
from wardgate.study.schema import Study
from wardgate_describe import Describe, Described, Options

VARIABLES = {
    "age": Number(range=(0, 120), unit="years"),
    "score": Number(range=(0, 4)),
    "sex": Category(levels=("f", "m")),
    "stage": Category(levels=("1", "2", "3", "4"), ordered=True),
}


def patients(n, seed):
    rng = np.random.default_rng(seed)
    stage, score = rng.binomial(3, 0.4, n), rng.binomial(4, 0.3, n)
    return {"age": rng.normal(60, 10, n).round(), "score": score, "sex": rng.random(n) < 0.5, "stage": stage}


def run(host, extracts, **extra):
    variables = {name: variable.model_dump() for name, variable in VARIABLES.items()}
    study = Study(title="A table", variables=variables, analyses={"table": {"method": "describe"}}, **extra)
    rehearsal = play(study, extracts, host=host)
    return rehearsal, rehearsal.results.analyses["table"]


def rows_under(table, heading):
    start = table.rows.index((heading,)) + 1
    end = next((at for at in range(start, len(table.rows)) if len(table.rows[at]) == 1), None)
    return {row[0]: row[1:] for row in table.rows[start:end]}


def test_the_table_describes_the_training_part_of_the_sites_that_are_large_enough(host):
    sizes = {"<north>": 600, "south": 400, "tiny": 8, "outside": 100}
    extracts = {site: make_extract(VARIABLES, patients(n, n)) for site, n in sizes.items()}
    rehearsal, result = run(host, extracts, split={"test": 0.3}, sites={"evaluate_only": ["outside"]})
    assert result.contributors == ("<north>", "south") and result.exchanges == 1
    assert "too few patients" in result.left_out["tiny"] and "evaluation only" in result.left_out["outside"]
    age, sex = (
        np.concatenate([rehearsal.cohorts[site].train.values[name] for site in result.contributors])
        for name in ("age", "sex")
    )
    entry = json.loads(json.dumps(result.entry(), allow_nan=False))["patients"]
    overall = entry["variables"]["age"]["overall"]
    assert entry["n"]["overall"] == len(age) < 800
    assert (overall["mean"], overall["sd"]) == pytest.approx((age.mean(), age.std(ddof=1)), abs=0.03)
    assert overall["median"]["estimate"] == pytest.approx(np.median(age), abs=1)
    assert entry["variables"]["sex"]["overall"]["levels"]["m"]["n"] == sex.sum()
    scope, table, *_ = result.blocks
    assert "training part" in scope.text
    assert rows_under(table, "sex")["m"][0] == f"{sex.sum()} ({sex.mean():.1%})"
    assert "<north>" not in render_report(rehearsal.results)


def test_repeated_rows_give_a_table_of_patients_and_one_of_visits(host):
    values = patients(903, 0)
    rehearsal, result = run(host, {"only": make_extract(VARIABLES, values, np.arange(903) // 3)}, patient="id")
    first, visits = (block for block in result.blocks if block.kind == "table")
    assert (first.rows[0], visits.rows[0]) == (("Patients", "301", "301"), ("Visits, about", "900", "900"))
    for unit, ages in (("patients", values["age"][::3]), ("visits", values["age"])):
        assert result.summary[unit]["variables"]["age"]["overall"]["mean"] == pytest.approx(ages.mean(), abs=0.02)
    assert not rehearsal.results.notes


def test_the_table_of_visits_can_keep_to_the_variables_that_change():
    options, design = Options(visit_variables=("score",)), Design(variables=VARIABLES, sites=("a",), repeated=True)
    slots = Describe(options, design).plan().slots
    assert {slot.variables for name, slot in slots.items() if name.startswith("visit")} == {("score",)}
    with pytest.raises(Refusal, match="each row is one patient"):
        Describe(options, design.replace(repeated=False)).plan()


def test_an_overall_mean_says_when_a_site_withheld_its_own():
    rare = patients(100, 1) | {"score": np.repeat([0, 4], [97, 3])}
    summary = released(cohorts_of(VARIABLES, {"a": patients(200, 0), "b": rare}))
    overall, _, withheld, _ = rows_under(summaries.cohort_tables(summary, "")[0], "score")["Mean (SD)"]
    assert overall.endswith("at 1 of 2 sites") and withheld == "withheld"


@settings(max_examples=60)
@given(st.integers(0, 10_000), st.integers(1, 3), st.booleans())
def test_any_site_of_thirty_patients_releases_its_counts_and_is_shown(seed, visits, as_outcome):
    rng, n = np.random.default_rng(seed), 30 * visits
    values = {"age": rng.lognormal(0, 2, n).clip(0, 120), "score": rng.binomial(4, rng.random() ** 3, n).astype(float)}
    values |= {"sex": rng.choice(3, n, p=rng.dirichlet([0.4] * 3)), "stage": rng.choice(5, n, p=rng.dirichlet([1] * 5))}
    values["age"][rng.random(n) < rng.random()] = np.nan
    cohort = make_cohort(VARIABLES, values, np.arange(n) // visits, outcomes=("sex",) * as_outcome)
    method = Describe(Options(), Design(variables=VARIABLES, sites=("a",), repeated=True))
    slots = method.plan().slots
    for slot, draft in summaries.drafts(cohort, VARIABLES).items():
        assert not (slots[slot].required and examine(draft, cohort)[1])
    result = Described(patients=released({"a": cohort}), visits=released({"a": cohort}, "rows"))
    json.dumps(method.summarise(result), allow_nan=False)
    assert not any("nan" in block.model_dump_json() for block in method.present(result, {}))


def test_no_means_size_counts_the_few_whose_first_row_lacks_the_outcome():
    ages = np.random.default_rng(0).normal(60, 10, 200)
    ages[:6:2] = ages[101::2] = np.nan
    cohort = make_cohort({"age": VARIABLES["age"]}, {"age": ages}, np.arange(200) // 2, outcomes=("age",))
    counts, moments = (examine(draft, cohort)[0] for draft in summaries.drafts(cohort, ["age"]).values())
    assert moments.n == counts.counts.sum()


def test_many_sites_get_an_overall_table_and_one_by_site():
    summary = released(cohorts_of(VARIABLES, {f"site {n}": patients(n, n) for n in range(20, 320, 20)}))
    overall, by_site = summaries.cohort_tables(summary, "Patients")
    assert overall.rows[0] == ("Patients", "2,400", "20 to 300 (15)", "")
    assert by_site.columns[1:] == summary.sites
    everyone, sites = summaries.histograms(summary, "Ages")
    assert sum(everyone.panels[1].marks[0].y) == pytest.approx(100, abs=0.01)
    assert len(sites.panels[0].y_ticks) == 12


@pytest.mark.parametrize(("names", "message"), [(("agee",), "Did you mean 'age'"), ((), "the list is empty")])
def test_a_mistaken_list_of_variables_is_refused(names, message):
    with pytest.raises(Refusal, match=message):
        Describe(Options(variables=names), Design(variables=VARIABLES, sites=("a",))).plan()
