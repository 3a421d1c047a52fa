from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.cohorts import examine, make_cohort
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.moments import Moments, Variances
from wardgate_gate.variables import Category, Number

YES = Category(levels=("no", "yes"))
WIDE = Number(range=(0, 1000))


def table_cohort(table):
    table = np.array(table)
    cells = np.unravel_index(np.repeat(np.arange(table.size), table.ravel()), table.shape)
    names = "abcd"[: table.ndim]
    return make_cohort(dict.fromkeys(names, YES), dict(zip(names, cells, strict=True)))


def test_a_histogram_equals_pandas():
    values = np.random.default_rng(0).uniform(0, 1000, 5000)
    output, broken = examine(Counts(variables=("x",)), make_cohort({"x": WIDE}, {"x": values}))
    expected = pd.cut(values, np.linspace(0, 1000, 33), right=False).value_counts()
    assert not broken and output.counts.tolist() == [*expected, 0]


@pytest.mark.parametrize(("cell", "broken"), [(0, set()), (1, {"thin-cell"}), (10, {"thin-cell"}), (11, set())])
def test_a_two_way_cell_is_zero_or_k(cell, broken):
    assert examine(Counts(variables=("a", "b")), table_cohort([[20, 30], [40, cell]]))[1] == broken


def test_thirty_visits_by_two_people_are_two():
    cohort = make_cohort({"a": YES}, {"a": np.zeros(30)}, patient=np.arange(30) % 2)
    assert examine(Counts(variables=("a",), unit="rows"), cohort) == (None, {"too-few-patients"})


def test_visits_are_rounded_so_that_dropouts_cannot_be_counted():
    cohort = make_cohort({"a": YES}, {"a": [0] * 203 + [1] * 199}, patient=[*range(203), *range(199)])
    assert examine(Counts(variables=("a",), unit="rows"), cohort)[0].counts.tolist() == [200, 200, 0]


@pytest.mark.parametrize(("corner", "broken"), [(0, {"implied-cell"}), (20, set())])
def test_three_tables_may_not_fix_a_thin_cell_between_them(corner, broken):
    cohort = table_cohort([[[corner, corner], [20, 20]], [[20, 20], [3, 20]]])
    earlier = [Counts(variables=("a", "b")), Counts(variables=("b", "c"))]
    assert examine(Counts(variables=("a", "c")), cohort, earlier)[1] == broken


def test_a_long_loop_of_tables_is_held():
    earlier = [Counts(variables=pair) for pair in (("a", "b"), ("b", "c"), ("c", "d"))]
    assert examine(Counts(variables=("a", "d")), table_cohort(np.full((2,) * 4, 5)), earlier)[1] == {"implied-cell"}


def moments_of(values):
    return examine(Moments(variable="x"), make_cohort({"x": WIDE}, {"x": values}))


def test_moments_equal_numpy_up_to_their_rounding():
    values = np.random.default_rng(0).normal(500, 40, 800)
    output, broken = moments_of(values)
    assert not broken and output.n == 800 and output.mean != values.mean()
    assert (output.mean, output.sd) == pytest.approx((values.mean(), values.std(ddof=1)), abs=0.03)


def test_two_outliers_hold_the_moments():
    assert moments_of([*np.linspace(10, 20, 50), 900, 950])[1] == {"dominated"}


def test_a_number_that_only_a_few_have_is_held():
    assert moments_of([0] * 200 + [1] * 5)[1] == {"nearly-constant"}
    assert moments_of([7] * 200)[1] == set()


def test_a_scores_moments_do_not_depend_on_how_rare_its_rare_value_is():
    released = [moments_of(np.repeat([0, 100, 101], [300, 200 - rare, rare])) for rare in (1, 5, 10)]
    assert all(one == (released[0][0], set()) for one in released)
    assert released[0][0].mean == pytest.approx(40, abs=0.05)


def test_moments_are_held_where_hiding_rare_values_would_make_them_wrong():
    assert moments_of(np.repeat([0, 1, 100, 124], [200, 200, 200, 9]))[1] == {"rare-values"}


def test_a_means_size_may_not_count_the_few_who_lack_the_number():
    values = np.arange(120.0)
    values[:12] = np.nan
    cohort = make_cohort({"x": WIDE}, {"x": values})
    stricter = replace(cohort, preparation=cohort.preparation.replace(k=15))
    assert [examine(Moments(variable="x"), one)[1] for one in (cohort, stricter)] == [set(), {"thin-cell"}]


def test_variances_leave_to_two_figures_and_only_from_enough_patients():
    cohort = make_cohort({"x": WIDE}, {"x": np.arange(20)})
    output, broken = examine(Variances(outcome="x", values=[0.012345, 678.9]), cohort)
    assert not broken and output.values.tolist() == [0.012, 680]
    assert examine(Variances(outcome="x", values=np.ones(7)), cohort)[1] == {"too-rich"}
    assert examine(Variances(outcome="x", values=np.ones(20)), cohort)[1] == {"number-per-patient"}
