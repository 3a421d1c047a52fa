import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.support.cohorts import make_cohort, make_extract
from tests.support.summaries import cohorts_of, run_steps
from wardgate.api import Category, Design, Number, Refusal
from wardgate.reading.extract import read_by_site
from wardgate.rehearsal.network import play
from wardgate.report.html import render_report
from wardgate.study.file import load_study
from wardgate.study.schema import Study
from wardgate_describe import Describe, Options

VARIABLES = {
    "age": Number(range=(0, 120), unit="years", label="Age"),
    "score": Number(range=(0, 4)),
    "sex": Category(levels=("f", "m"), label="Sex"),
    "stage": Category(levels=("1", "2", "3", "4"), ordered=True),
}


def patients(n, seed):
    rng = np.random.default_rng(seed)
    stage, score = rng.binomial(3, 0.4, n), rng.binomial(4, 0.3, n).astype(float)
    return {"age": rng.normal(60, 10, n).round(), "score": score, "sex": rng.integers(0, 2, n), "stage": stage}


def rehearse(host, extracts, options=(), **extra):
    variables = {name: variable.model_dump() for name, variable in VARIABLES.items()}
    analyses = {"table": {"method": "describe", **dict(options)}}
    rehearsal = play(Study(title="A table", variables=variables, analyses=analyses, **extra), extracts, host=host)
    return rehearsal, rehearsal.results.analyses["table"]


def described(cohorts, **options):
    """The entry of results.json, and the tables."""
    method, result = run_steps(Describe, cohorts, **options)
    entry = json.loads(json.dumps(method.summarise(result), allow_nan=False))
    blocks = method.present(result, {})
    assert not any("nan" in block.model_dump_json() for block in blocks)
    return entry, [block for block in blocks if block.kind == "table" and "Flow" not in block.title]


def split(values, sites):
    return cohorts_of(VARIABLES, {str(at): {n: v[at::sites] for n, v in values.items()} for at in range(sites)})


def rows_under(table, heading):
    start = table.rows.index((heading,)) + 1
    end = next((at for at in range(start, len(table.rows)) if len(table.rows[at]) == 1), None)
    return {row[0]: row[1:] for row in table.rows[start:end]}


def test_the_flow_and_the_overall_column_count_every_site_exactly(host):
    sizes = {"<north>": 600, "south": 400, "tiny": 8, "outside": 100}
    sites = {site: patients(n, n) for site, n in sizes.items()}
    rehearsal, result = rehearse(
        host,
        {site: make_extract(VARIABLES, values) for site, values in sites.items()},
        split={"test": 0.3},
        sites={"evaluate_only": ["outside"]},
        eligibility=[{"variable": "age", "at_least": 50}],
    )
    assert "tiny" in result.contributors and result.exchanges == 2
    age, sex = (
        np.concatenate([one.train.values[name] for one in rehearsal.cohorts.values()]) for name in ("age", "sex")
    )
    entry = result.entry()
    assert entry["patients"]["variables"]["sex"]["overall"]["levels"]["m"]["n"] == sex.sum()
    assert [count["n"] for count in entry["patients"]["variables"]["sex"]["sites"]["tiny"]["counts"]] == [None] * 3
    young = sum(np.count_nonzero(values["age"] < 50) for values in sites.values())
    flow = entry["flow"]
    assert (flow["extracted"], flow["excluded"][0]["n"]) == ({"n": 1108, "exact": True}, young)
    assert {part: count["n"] for part, count in flow["parts"].items()} == {
        "train": len(age),
        "test": 1108 - young - len(age),
    }
    table = next(block for block in result.blocks if block.kind == "table" and "Overall" in block.columns)
    assert f"Table 1. {table.title}<" in render_report(rehearsal.results)
    assert rows_under(table, "Sex")["m"] == (f"{sex.sum()} ({sex.mean():.1%})",)
    assert rows_under(table, "Age, years")["Mean (SD)"] == (f"{age.mean():.1f} ({age.std(ddof=1):.1f})",)
    assert "<north>" not in render_report(rehearsal.results)


def test_two_sites_need_one_exchange_even_by_group(host):
    sites = {site: patients(500, seed) for seed, site in enumerate("ab")}
    _, result = rehearse(host, {site: make_extract(VARIABLES, values) for site, values in sites.items()}, {"by": "sex"})
    frame = pd.concat(map(pd.DataFrame, sites.values()))
    assert result.exchanges == 1
    age, stage = (result.summary["patients"]["variables"][name]["groups"]["m"] for name in ("age", "stage"))
    men = frame[frame.sex == 1]
    assert age["mean"] == pytest.approx(men.age.mean(), abs=4 * age["mean_noise_sd"])
    assert age["median"]["estimate"] == pytest.approx(men.age.median(), abs=1.5)
    assert stage["levels"]["2"]["n"] == pytest.approx((men.stage == 1).sum(), abs=10)
    assert not stage["levels"]["2"]["exact"]


def test_the_thirteen_centres_of_a_rare_disease_all_count(host, shared):
    study = load_study(shared / "studies" / "cgd.toml")
    study = study.replace(analyses={"table1": study.analyses["table1"]})
    result = play(study, read_by_site(shared / "data" / "cgd.csv", study, "center"), host=host).results.analyses[
        "table1"
    ]
    frame = pd.read_csv(shared / "data" / "cgd.csv")
    parts = [frame, frame[frame.treat == "placebo"], frame[frame.treat != "placebo"]]
    table = next(block for block in result.blocks if block.kind == "table")
    assert len(result.contributors) == 13 and result.exchanges == 2 and "visits" not in result.summary
    women = [part.sex == "female" for part in parts]
    assert rows_under(table, "sex")["female"][:3] == tuple(f"{its.sum()} ({its.mean():.1%})" for its in women)
    means = tuple(f"{part.age.mean():.1f} ({part.age.std():.1f})" for part in parts)
    assert rows_under(table, "age, years")["Mean (SD)"][:3] == means


def test_groups_have_the_differences_and_tests_of_the_pooled_rows():
    values = patients(1200, 0)
    values["age"] += 2 * values["sex"]
    values["age"][:60] = np.nan
    entry, (table, _) = described(split(values, 30), by="sex", tests=True)
    frame, variables = pd.DataFrame(values), entry["patients"]["variables"]
    women, men = (frame.age[frame.sex == code].dropna() for code in (0, 1))
    assert table.columns == ("", "Overall", "Sex: f", "Sex: m", "SMD", "p")
    assert rows_under(table, "Age, years")["Missing"][0] == "60 (5.0%)" and "Missing" not in rows_under(table, "score")
    assert variables["age"]["smd"] == pytest.approx(
        (men.mean() - women.mean()) / np.sqrt((men.var() + women.var()) / 2), rel=1e-3
    )
    assert variables["age"]["group_test"]["p"] == pytest.approx(
        stats.ttest_ind(women, men, equal_var=False).pvalue, rel=0.01
    )
    counts = pd.crosstab(frame.sex, frame.stage).to_numpy()
    assert [
        [level["n"] for level in variables["stage"]["groups"][sex]["levels"].values()] for sex in "fm"
    ] == counts.tolist()
    assert variables["stage"]["group_test"]["p"] == pytest.approx(stats.chi2_contingency(counts).pvalue)
    indicators = [pd.get_dummies(frame.stage[frame.sex == code]).to_numpy(float)[:, 1:] for code in (0, 1)]
    gap, covariance = (
        np.subtract(*(its.mean(axis=0) for its in indicators)),
        sum(np.cov(its.T, ddof=0) for its in indicators) / 2,
    )
    assert variables["stage"]["smd"] == pytest.approx(np.sqrt(gap @ np.linalg.solve(covariance, gap)))
    assert not any(mark in cell for row in table.rows for cell in row for mark in ("≈", " to ", "<11"))


@pytest.mark.parametrize("seed", range(5))
def test_a_thin_level_is_never_a_number_and_marks_the_count_that_takes_its_noise(seed):
    values = patients(600, seed) | {
        "stage": np.random.default_rng(0).permutation(np.repeat(range(4), [300, 200, 90, 10]))
    }
    entry, (table, _) = described(split(values, 6), seed=seed, variables=("stage",))
    levels = entry["patients"]["variables"]["stage"]["overall"]["levels"]
    assert (levels["2"]["n"], levels["3"]["n"], levels["4"]["n"]) == (200, 90, None)
    cells = rows_under(table, "stage")
    assert cells["4"] == ("<11",) and cells["1"][0].startswith("≈") and "at one hospital" in " ".join(table.notes)


def test_a_score_with_rare_values_is_printed_true():
    ecog = np.random.default_rng(0).permutation(np.repeat([0.0, 1, 2, 3, 4], [80, 180, 130, 7, 3]))
    entry, (table, _) = described(split(patients(400, 0) | {"score": ecog}, 4), variables=("score",))
    assert rows_under(table, "score") == {
        "Mean (SD)": (f"{ecog.mean():.2f} ({ecog.std(ddof=1):.2f})",),
        "Median [Q1, Q3]*": ("1 [1, 2]",),
    }
    score = entry["patients"]["variables"]["score"]
    for site, figures in score["sites"].items():
        assert figures["mean"] == pytest.approx(ecog[int(site) :: 4].mean(), abs=0.15)
    assert score["test"]["p"] > 0.05


def pressures(rng):
    """Most are recorded to the nearest ten."""
    values = rng.normal(160, 28, 4000).clip(60, 300)
    return np.where(rng.random(4000) < 0.7, values.round(-1), values.round())


@pytest.mark.parametrize(
    ("variable", "draw", "first_edges"),
    [
        (Number(range=(18, 100)), lambda rng: rng.normal(60, 11, 4000).clip(18, 100).round(), (15, 20, 25)),
        (Number(range=(-4, 8)), lambda rng: rng.gamma(3, 0.5, 4000).clip(0, 8), (-4, -3, -2)),
        (Number(range=(60, 300)), pressures, (60, 75, 90)),
        (Number(range=(0, 4)), lambda rng: rng.binomial(4, 0.4, 4000) * 1.0, (-0.5, 0.5, 1.5)),
        (Number(range=(0, 99), grid=(33, 66)), lambda rng: rng.beta(2, 3, 4000) * 99, (0, 33, 66)),
    ],
)
def test_a_histogram_has_true_heights_on_round_edges_unless_values_heap_on_them(variable, draw, first_edges):
    values = draw(np.random.default_rng(0))
    cohorts = cohorts_of({"x": variable}, {str(site): {"x": values[site::4]} for site in range(4)})
    method, result = run_steps(Describe, cohorts)
    panel = next(block for block in method.present(result, {}) if block.kind == "figure").panels[0]
    (bars,) = panel.marks
    assert bars.x[:3] == first_edges and panel.y_label == "% of patients"
    assert bars.y == pytest.approx(100 * np.histogram(values, bars.x)[0] / len(values), abs=1.5)


def test_an_sd_that_is_mostly_noise_is_not_shown():
    entry, _ = described(cohorts_of(VARIABLES, {"small": patients(40, 0), "large": patients(2000, 1)}))
    sites = entry["patients"]["variables"]["age"]["sites"]
    assert sites["small"]["sd"] is None and sites["small"]["mean"] == pytest.approx(60, abs=10)
    assert sites["large"]["sd"] == pytest.approx(10, abs=0.6)


@pytest.mark.parametrize("visits", [3, 40])
def test_repeated_rows_give_a_table_of_patients_and_one_of_visits(visits):
    sites = [patients(100 * visits, seed) for seed in range(3)]
    cohorts = {str(at): make_cohort(VARIABLES, its, np.arange(100 * visits) // visits) for at, its in enumerate(sites)}
    ages = np.concatenate([values["age"] for values in sites])
    entry, tables = described(cohorts, by="sex", tests=True, variables=("age",))
    assert [table.rows[0][:2] for table in tables[::2]] == [("Patients", "300"), ("Visits", f"{len(ages):,}")]
    for unit, its in (("patients", ages[::visits]), ("visits", ages)):
        assert entry[unit]["variables"]["age"]["overall"]["mean"] == pytest.approx(its.mean())
    assert "p" in tables[0].columns and "p" not in tables[2].columns
    noisy, _ = described(cohorts, repeat=2, variables=("age",))
    assert noisy["visits"]["n"]["overall"] == pytest.approx(len(ages), rel=0.1)


def test_sites_that_could_not_form_totals_still_give_the_groups():
    values = patients(1500, 0)
    entry, _ = described(split(values, 3), has_members=False, by="sex")
    assert entry["patients"]["n"]["groups"]["m"] == pytest.approx(values["sex"].sum(), abs=12)


@pytest.mark.filterwarnings("error")
@settings(max_examples=30)
@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(1, 2), st.sampled_from([None, "sex", "stage"]))
def test_any_network_gives_a_table_with_no_small_count(seed, sites, visits, by):
    rng, cohorts = np.random.default_rng(seed), {}
    for site in range(sites):
        n = visits * int(rng.integers(1 if site > 1 else 30, 90))
        values = {"age": rng.lognormal(0, 2, n).clip(0, 120), "score": rng.binomial(4, rng.random() ** 3, n) * 1.0}
        values |= {
            name: rng.choice(size, n, p=rng.dirichlet([0.5] * size)) for name, size in (("sex", 3), ("stage", 5))
        }
        values["age"][rng.random(n) < rng.random()] = np.nan
        cohorts[str(site)] = make_cohort(VARIABLES, values, np.arange(n) // visits if visits > 1 else None)
    entry, _ = described(cohorts, seed=seed, by=by, tests=bool(by))

    def counts(node):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(value, dict | list):
                yield from counts(value)
            elif key in ("n", "at_least", "counted", "overall") and isinstance(value, int):
                yield value

    assert not [count for count in counts(entry) if count and count < 11]


def test_the_table_of_visits_can_keep_to_the_variables_that_change():
    design = Design(variables=VARIABLES, sites=("a",), repeated=True)
    slots = Describe(Options(visit_variables=("score",)), design).plan().slots
    assert {slot.variables for name, slot in slots.items() if name.startswith("visit")} == {("score",)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": ("agee",)}, "Did you mean 'age'"),
        ({"variables": ()}, "the list is empty"),
        ({"visit_variables": ("age",)}, "each row is one patient"),
        ({"by": "age"}, "Choose a category"),
        ({"by": "sex", "variables": ("sex",)}, "nothing to describe"),
        ({"tests": True}, "Name a category in by"),
    ],
)
def test_mistaken_options_are_refused(options, message):
    with pytest.raises(Refusal, match=message):
        Describe(Options(**options), Design(variables=VARIABLES, sites=("a",))).plan()
