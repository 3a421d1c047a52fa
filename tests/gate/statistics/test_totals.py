"""Totals against pandas and statsmodels, on all the rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.support.cohorts import examine, make_cohort, total
from wardgate_gate.cohort.criteria import Split
from wardgate_gate.models.columns import Level, One, Product, Value
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.variables import Category, Number

VARIABLES = {
    "arm": Category(levels=("control", "treated")),
    "stage": Category(levels=("rare", "early", "late")),
    "age": Number(range=(0, 100)),
    "y": Number(range=(-50, 50)),
}
LARGEST = {"stage": 1}


def table(rare=40, lacking_age=0):
    rng, size = np.random.default_rng(0), 900
    rows = pd.DataFrame({"site": rng.integers(12, size=size), "arm": rng.integers(2, size=size)})
    rows["stage"] = np.repeat([0, 1, 2], [rare, 600 - rare, 300])
    rows["age"] = rng.normal(60, 12, size).clip(0, 100).round()
    rows["y"] = (0.2 * rows.age + 2 * rows.arm - rows.stage + rng.normal(0, 4, size)).round(1)
    rows.loc[rows.index[size - lacking_age :], "age"] = np.nan
    return rows


def sites(rows, **options):
    return [make_cohort(VARIABLES, dict(own[list(VARIABLES)]), **options) for _, own in rows.groupby("site")]


def test_a_table_by_group_is_exact():
    rows = table()
    found = total(Counts(variables=("stage", "arm")), sites(rows), largest=LARGEST)
    assert found.table.exact.all() and not found.small.any()
    assert found.counts[:3, :2].tolist() == pd.crosstab(rows.stage, rows.arm).to_numpy().tolist()


def test_a_thin_level_is_noisy_and_balanced_in_the_largest():
    found = total(Counts(variables=("stage",)), sites(table(rare=9)), largest=LARGEST)
    assert found.table.exact.tolist() == [False, False, True, True]
    assert (found.counts.sum(), found.counts[2], found.small.tolist()) == (900, 300, [True, False, False, False])


def test_a_count_under_k_is_printed_so_whatever_its_noise():
    cohorts = sites(table(rare=10))
    found = [total(Counts(variables=("stage",)), cohorts, largest=LARGEST, seed=seed) for seed in range(25)]
    assert max(one.counts[0] for one in found) > 11 and all(one.small[0] for one in found)


def test_naming_a_thin_level_as_the_largest_opens_nothing_more():
    found = total(Counts(variables=("stage",)), sites(table(rare=3)), largest={"stage": 0})
    assert not found.table.exact.any()


@pytest.mark.parametrize("lacking", [0, 60])
def test_means_and_sds_by_group_equal_pandas(lacking):
    rows = table(lacking_age=lacking)
    found, ages = total(Moments(variable="age", by="arm"), sites(rows)), rows.groupby("arm").age
    assert found.mean.values[:2] == pytest.approx(ages.mean(), abs=1e-6)
    assert np.sqrt(found.variance.values[:2]) == pytest.approx(ages.std(), abs=2e-3)
    assert found.counts.values[:2, 1].tolist() == (ages.size() - ages.count()).tolist()
    assert found.mean.hidden.tolist() == [False, False, True]


def test_a_few_incomplete_cases_keep_the_table_from_being_exact_beside_the_models():
    draft = Counts(variables=("arm",))
    exact = [total(draft, sites(table(lacking_age=n)), complete=["age"]).exact for n in (0, 3, 60)]
    assert exact == [True, False, True]


def test_a_model_on_other_patients_than_the_studys_complete_cases_is_never_exact():
    draft = CrossProducts(columns=(Value(variable="age"),), outcome=Value(variable="y"))
    assert [total(draft, sites(table(lacking_age=n)), complete=["y"]).exact for n in (0, 60)] == [True, False]


def test_cross_products_give_the_pooled_fit_whichever_level_is_largest():
    rows = table(lacking_age=60)
    treated, age = Level(variable="arm", level="treated"), Value(variable="age", centred=False)
    stages = [Level(variable="stage", level=level) for level in ("early", "late")]
    draft = CrossProducts(
        columns=(One(), *stages, treated, age, Product(factors=(treated, age))), outcome=Value(variable="y")
    )
    found = total(draft, sites(rows), largest={"stage": 1, "arm": 1}, complete=VARIABLES)
    sums, pooled = found.matrices[0], smf.ols("y ~ C(stage) + arm * age", rows).fit()
    estimates = np.linalg.solve(sums[:-1, :-1], sums[:-1, -1]) * [25, 25, 25, 25, 1, 1]
    assert found.exact and found.patients == pooled.nobs
    assert np.abs((estimates - pooled.params) / pooled.bse).max() < 0.01


def test_the_flow_starts_from_everyone():
    cohorts = sites(table(), split=Split(test=0.3))
    found = total(Flow(), cohorts)
    assert found.table.values[[0, 2]].tolist() == [
        sum(c.parts[part].patients for c in cohorts) for part in ("train", "test")
    ]
    assert found.small.tolist() == [False, True, False]


def test_visits_are_counted_exactly_in_a_total_and_bounded_by_site():
    visits = np.repeat(np.arange(200), np.append(np.full(199, 3), 500))
    values = {name: np.zeros(len(visits)) for name in VARIABLES} | {"arm": visits % 2}
    cohort, draft = make_cohort(VARIABLES, values, visits), Counts(variables=("arm",), unit="rows")
    assert total(draft, [cohort] * 3).counts.tolist() == [900, 3 * 797, 0]
    by_site, _ = examine(draft, cohort)
    assert by_site.max_rows == 4 and by_site.counts[1] == pytest.approx(301, abs=30)


def test_a_score_with_rare_values_is_not_recoded():
    scores = np.repeat([0, 1, 2, 3, 4], [250, 400, 335, 9, 6])
    found, _ = examine(Moments(variable="ecog"), make_cohort({"ecog": Number(range=(0, 4))}, {"ecog": scores}))
    assert (found.mean.values[0], found.variance.values[0] ** 0.5) == pytest.approx(
        (scores.mean(), scores.std()), abs=0.02
    )


def test_a_histogram_by_site_shows_neither_its_minimum_nor_its_maximum():
    ages = np.random.default_rng(0).uniform(30, 70, 150)
    found, _ = examine(Counts(variables=("age",)), make_cohort({"age": VARIABLES["age"]}, {"age": ages}))
    first, *_, last, _ = found.groups[0]
    codes = VARIABLES["age"].encode(ages)
    assert (first[0], last[-1]) == (0, 31) and all(np.isin(codes, group).sum() > 5 for group in (first, last))
    assert found.counts.sum() == pytest.approx(150, abs=25)
