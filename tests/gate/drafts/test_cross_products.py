import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag, orth

from tests.support.cohorts import examine, make_cohort
from tests.support.mixed_models import VARIABLES, make_site
from wardgate_gate.statistics import cross_products_span
from wardgate_gate.statistics.cross_products import CrossProducts, Residuals, Weighting, _Sums
from wardgate_gate.models.columns import Level, One, Product, Spline, Value, build
from wardgate_gate.models.splines import natural_spline
from wardgate_gate.plan import Slot
from wardgate_gate.variables import Category, Number

Y, YEARS, AGE = (Value(variable=name) for name in ("y", "years", "age"))
TREATED = Level(variable="arm", level="treated")
COLUMNS, RANDOM = (One(), YEARS, AGE, TREATED), (One(), YEARS)


def visits(patients=150, seed=0, **changes):
    table = make_site(np.random.default_rng(seed), patients) | changes
    return make_cohort(VARIABLES, table, table["patient"], inferential=("years", "age", "arm", "y"), outcomes=("y",))


def symmetric(rng, patients, size=2):
    half = rng.normal(size=(patients, size, size))
    return half + half.swapaxes(1, 2)


def dense(rows, weighting):
    random = np.split(build(RANDOM, rows), rows.starts[1:])
    blocks = (z @ c @ z.T for z, c in zip(random, weighting.weights, strict=True))
    return weighting.plain * np.eye(len(rows)) + block_diag(*blocks)


def sums(**parts):
    return CrossProducts(**{"columns": COLUMNS, "outcome": Y, "random": RANDOM, **parts})


def test_the_default_is_the_plain_cross_product_rounded():
    cohort = visits()
    output, broken = examine(CrossProducts(columns=COLUMNS, outcome=Y), cohort)
    design = build((*COLUMNS, Y), cohort.train)
    assert not broken and (output.patients, output.rows) == (150, len(design))
    assert output.matrices[0, 0, 0] == len(design)
    np.testing.assert_allclose(output.matrices[0], design.T @ design, atol=1e-4)
    assert (output.matrices == output.matrices.round(7)).all()


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_weighted_sums_equal_dense_algebra(seed):
    rng, cohort = np.random.default_rng(seed), visits(60, seed)
    rows, beta = cohort.train, rng.normal(size=4)
    weighting, totals = Weighting(plain=0.5, weights=symmetric(rng, rows.patients)), rng.random((rows.patients, 2))
    draft = sums(
        weightings=(weighting,), totals=totals, residuals=Residuals(coefficients=beta, weightings=(weighting,))
    )
    output, _ = examine(draft, cohort)
    design = build((*COLUMNS, Y), rows)
    expected, contrast = design.T @ dense(rows, weighting) @ design, np.append(-beta, 1)
    np.testing.assert_allclose(output.matrices[0], expected, atol=1e-6 * np.abs(expected).max())
    np.testing.assert_allclose(output.totals, [*totals.sum(axis=0), contrast @ expected @ contrast], 1e-4, 1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_leverage_equals_that_of_the_dense_linear_and_quadratic_forms(seed):
    rng, cohort = np.random.default_rng(seed), visits(30, seed)
    rows, beta = cohort.train, rng.normal(size=4)
    first, second = (Weighting(plain=plain, weights=symmetric(rng, rows.patients)) for plain in (1, 0))
    draft = sums(weightings=(first,), residuals=Residuals(coefficients=beta, weightings=(second,)))
    basis, owners = _Sums(draft, cohort, [], []).exposure()

    x, y = build(COLUMNS, rows), build([Y], rows)[:, 0]
    fitted = x @ np.linalg.lstsq(x, y)[0]
    same_patient = rows.patient[:, None] == rows.patient
    first_visit = np.diff(rows.patient, prepend=-1)
    columns = [np.append(one, np.zeros(same_patient.sum())) for one in (*(dense(rows, first) @ x).T, first_visit)]
    for weighting, shift in ((first, fitted), (second, fitted - x @ beta)):
        form = dense(rows, weighting)
        columns.append(np.append(2 * form @ shift, np.sqrt(2) * (y - fitted).std() * form[same_patient]))
    owner = np.append(rows.patient, rows.patient[np.nonzero(same_patient)[0]])
    expected = np.bincount(owner, (orth(np.transpose(columns)) ** 2).sum(axis=1))
    np.testing.assert_allclose(owners.per_patient((basis**2).sum(axis=1)), expected, atol=1e-8)


def only(patients, weights):
    """Weights on the patients' sums of rows."""
    return Weighting(plain=0, weights=np.broadcast_to(weights, patients)[:, None, None])


def test_a_weight_far_above_the_others_reveals_its_patient():
    weights = np.where(np.arange(150) == 7, 1e6, 1)
    draft = sums(random=(One(),), weightings=(only(150, weights),))
    assert "reveals-patient" in examine(draft, visits())[1]
    assert np.flatnonzero(draft.singles_out(visits())).tolist() == [7]


def test_omitted_patients_cannot_be_had_as_a_difference():
    everyone, nearly = only(150, 1.0), only(150, np.arange(150) >= 3)
    assert not examine(sums(random=(One(),), weightings=(nearly,)), visits())[1]
    assert examine(sums(random=(One(),), weightings=(everyone, nearly)), visits())[1]


def test_a_large_site_is_spared_no_finding_by_the_shortcut():
    """Ten patients carry a whole sum, each far under half of it, and have nothing in common."""
    cohort = visits(1200)
    counts = np.bincount(cohort.train.patient)
    weights = np.where(np.arange(1200) < 10, 1 / np.sqrt(counts), 0)
    draft = CrossProducts(columns=(One(),), outcome=Y, weightings=(only(1200, weights / np.sqrt(counts)),))
    assert examine(draft, cohort)[1] == {"isolates-group"}
    assert _Sums(sums(), cohort, [], []).exposure() is None


def test_a_difference_just_above_the_rounding_still_counts():
    nudged = np.where(np.arange(150) == 7, 1 + cross_products_span.PRECISION, 1)
    draft = sums(random=(One(),), weightings=(only(150, 1.0), only(150, nudged)))
    assert "reveals-patient" in examine(draft, visits())[1]


def test_squared_residuals_can_single_out_a_patient_too():
    residuals = Residuals(coefficients=np.zeros(4), weightings=(only(150, 1.0), only(150, np.arange(150) != 7)))
    assert "reveals-patient" in examine(sums(random=(One(),), residuals=residuals), visits())[1]


def test_residuals_around_absurd_coefficients_count_as_linear_sums():
    """Two totals that differ only in their coefficients differ by a linear sum, which here is one patient's."""
    cohort = visits()
    ages = build([AGE], cohort.train.first)[:, 0]
    weights = np.where(np.arange(150) == np.abs(ages).argmax(), 1.0, 0)
    # Everyone weighs in the squares, but only those of a middling age, where the column is nearly 0.
    weighting = only(150, weights + (np.abs(ages) < 0.06))

    def around(slope):
        residuals = Residuals(coefficients=[0, slope], weightings=(weighting,))
        return examine(CrossProducts(columns=(One(), AGE), outcome=Y, residuals=residuals), cohort)[1]

    assert not around(0) and around(1e4) & {"isolates-patient", "reveals-patient"}


def test_a_total_must_come_from_many_patients():
    assert examine(sums(totals=(np.arange(150) < 10)[:, None]), visits())[1] == {"narrow-total"}
    assert examine(sums(totals=np.append([1e4, 1e4], np.ones(148))[:, None]), visits())[1] == {"narrow-total"}


def three_way(counts, kind):
    cells = np.repeat(np.arange(8), counts)
    variables = dict.fromkeys("abc", kind) | {"y": Number(range=(-9, 9))}
    values = {
        "a": cells // 4,
        "b": cells // 2 % 2,
        "c": cells % 2,
        "y": np.random.default_rng(0).normal(size=len(cells)),
    }
    return make_cohort(variables, values, inferential=tuple(variables), outcomes=("y",))


def test_a_product_of_indicators_implies_three_way_cells():
    cohort = three_way([30] * 7 + [4], Category(levels=("no", "yes")))
    a, b, c = (Level(variable=name, level="yes") for name in "abc")
    assert not examine(CrossProducts(columns=(One(), a, b, c), outcome=Y), cohort)[1]
    assert "thin-cell" in examine(CrossProducts(columns=(One(), Product(factors=(a, b)), c), outcome=Y), cohort)[1]


def test_a_number_with_two_values_is_an_indicator():
    cohort = three_way([30] * 6 + [2, 2], Number(range=(0, 1)))
    columns = (One(), Value(variable="a"), Value(variable="b"))
    assert examine(CrossProducts(columns=columns, outcome=Y), cohort)[1] == {"thin-cell"}


def test_knots_beyond_all_but_a_few_patients_are_stopped():
    rng = np.random.default_rng(0)
    variables = {"t": Number(range=(0, 10)), "y": Number(range=(-9, 9))}
    times = np.append(rng.uniform(0, 7, 195), rng.uniform(8.5, 10, 5))
    cohort = make_cohort(variables, {"t": times, "y": rng.normal(size=200)})

    def broken(knots, indices):
        columns = (One(), *(Spline(variable="t", knots=knots, index=index) for index in indices))
        return examine(CrossProducts(columns=columns, outcome=Y), cohort)[1]

    assert not broken((2.0, 4.0), range(3))
    assert broken((7.5, 8.0, 8.5), range(4)) & {"reveals-patient", "isolates-patient", "isolates-group"}


def test_a_column_that_is_zero_for_all_but_a_few():
    table = make_site(np.random.default_rng(0), 150)
    dose = np.where((table["arm"] == 0) | (table["patient"] < 8), table["years"], 0)
    column = Product(factors=(TREATED, Value(variable="years", centred=False)))
    assert "thin-column" in examine(CrossProducts(columns=(One(), column), outcome=Y), visits(years=dose))[1]


def test_a_cohort_with_missing_covariates_was_not_prepared_for_it():
    table = make_site(np.random.default_rng(0), 150)
    table["age"][table["patient"] < 20] = np.nan
    assert examine(sums(), make_cohort(VARIABLES, table, table["patient"]))[1] == {"unprepared"}


def test_limits_of_size():
    assert examine(sums(), visits(10))[1] == {"too-few-patients"}
    wide = sums(columns=tuple(Spline(variable="years", knots=tuple(range(1, 10)), index=i) for i in range(10)))
    assert "too-rich" in examine(wide, visits(30))[1]
    draft = sums(totals=np.ones((150, 1)), residuals=Residuals(coefficients=np.zeros(4), weightings=(Weighting(),)))
    slot = Slot(kind="cross-products", purpose="a test", variables=tuple(VARIABLES), shape=(4, 2))
    assert (
        draft.fits(slot) and not draft.fits(slot.replace(shape=(4, 1))) and not draft.fits(slot.replace(shape=(3, 2)))
    )


@pytest.mark.parametrize(
    "parts",
    [
        {"weightings": (Weighting(weights=np.ones((149, 2, 2))),)},
        {"weightings": (Weighting(weights=np.triu(np.ones((150, 2, 2)))),)},
        {"columns": (One(), Y)},
        {"residuals": Residuals(coefficients=[1.0], weightings=(Weighting(),))},
    ],
)
def test_malformed_drafts_cannot_be_checked(parts):
    with pytest.raises(ValueError):
        examine(sums(**parts), visits())


@pytest.mark.parametrize("knots", [(), (5.0,), (4.0, 8.0, 13.0)])
def test_each_spline_column_is_a_natural_spline(knots):
    nodes, times = np.array([0, *knots, 30]), np.linspace(0, 30, 61)
    at_nodes = natural_spline(nodes, knots, (0, 30))
    expected = CubicSpline(nodes, at_nodes, bc_type="natural")(times)
    np.testing.assert_allclose(natural_spline(times, knots, (0, 30)), expected, atol=1e-12)
    assert np.linalg.matrix_rank(at_nodes) == len(knots) + 1 and not at_nodes[0].any()
