"""A study that is written to point at someone whom the coordinator knows. Here the gate alone must stop it."""

import numpy as np
import pytest

from tests.attacks.guessing import MAX_EXACT, assert_fails, released, without_the_gate
from tests.support.cohorts import examine, make_cohort, roomy_slot
from wardgate_gate.models.columns import Level, One, Spline, Value
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.statistics.open_sums import OpenSums
from wardgate_gate.statistics.variances import Variances
from wardgate_gate.variables import Category, Number

AGE, YES, SIZE = 47.3112, Category(levels=("no", "yes")), 120
ROUTES = pytest.mark.parametrize("route", ["site", "total"])
DRAWS = {"site": 600, "total": 200}


def worlds(variables, columns, sites=3):
    """The network where the first patient of the first site is HIV-negative, and where they are positive."""

    def site(number, status):
        rng = np.random.default_rng(number)
        age, hiv = rng.uniform(20, 80, SIZE), rng.integers(2, size=SIZE)
        is_target = (np.arange(SIZE) == 0) & (number == 0)
        age[is_target], hiv[is_target] = AGE, status
        return make_cohort(variables | {"hiv": YES}, columns(age, hiv, is_target) | {"hiv": hiv})

    return [[site(number, status) for number in range(sites)] for status in (0, 1)]


def mount(route, draft, networks, read, slot=None, **options):
    seen = networks if route == "total" else [network[:1] for network in networks]
    truths = [read(without_the_gate(draft, network, slot)) for network in seen]
    assert_fails(
        lambda world, seed: read(released(route, draft, seen[world], seed, slot, **options)), truths, DRAWS[route]
    )


def same_locks(draft, networks, **options):
    first, second = (released("total", draft, network, 0, **options).figures for network in networks)
    return (first.closed, first.states) == (second.closed, second.states)


@ROUTES
def test_a_hairline_bin_at_their_exact_age(route):
    networks = worlds({"age": Number(range=(0, 100), grid=(AGE, AGE + 1e-6))}, lambda age, *_: {"age": age})
    mount(route, Counts(variables=("age", "hiv")), networks, lambda output: output.table.values[1, 1])


@ROUTES
def test_two_histograms_whose_cuts_differ_by_them(route):
    variables = {"age": Number(range=(0, 100), grid=(AGE,))}
    networks = worlds(variables, lambda age, *_: {"age": age})
    mount(route, Counts(variables=("age", "hiv")), networks, lambda output: output.table.values[1, 1])


@ROUTES
def test_a_hairline_band_at_their_exact_age(route):
    bands = {"band": Category(levels=("younger", "them", "older"))}
    networks = worlds(bands, lambda age, *_: {"band": np.sign(age - AGE) + 1})
    draft = Counts(variables=("band", "hiv"))
    mount(route, draft, networks, lambda output: output.table.values[1, 1])
    assert same_locks(draft, networks)


@ROUTES
def test_a_missing_code_at_their_exact_age(route):
    networks = worlds({"age": Number(range=(0, 100))}, lambda age, _, target: {"age": np.where(target, np.nan, age)})
    draft = Moments(variable="age", by="hiv")
    mount(route, draft, networks, lambda output: output.counts.values[1, 1])
    assert same_locks(draft, networks)


def test_one_column_read_twice_with_and_without_them():
    variables = dict.fromkeys(("age", "again"), Number(range=(0, 100)))
    networks = worlds(variables, lambda age, _, target: {"age": age, "again": np.where(target, np.nan, age)})
    drafts, related = (
        [Moments(variable=name, by="hiv") for name in variables],
        {"age": {"again": ()}, "again": {"age": ()}},
    )

    def difference(outputs):
        first, second = (output.mean.values[1] * output.counts.values[1, 0] for output in outputs)
        return first - second

    truths = [difference(without_the_gate(draft, network) for draft in drafts) for network in networks]
    assert truths == pytest.approx([0, AGE])

    def read(world, seed):
        return difference(released("total", draft, networks[world], seed, overlaps=related) for draft in drafts)

    assert_fails(read, truths, 120)


def test_a_knot_at_their_exact_age_is_refused():
    (network, _), knots = worlds({"age": Number(range=(0, 100))}, lambda age, *_: {"age": age}), (AGE,)
    draft = CrossProducts(columns=(Spline(variable="age", knots=knots, index=0),), outcome=Value(variable="age"))
    with pytest.raises(ValueError, match=r"multiples of 0\.5"):
        examine(draft, network[0])


@ROUTES
@pytest.mark.parametrize("kind", ["moments", "cross-products"])
def test_a_number_that_is_a_spike_on_their_record(route, kind):
    networks = worlds({"spike": Number(range=(0, 1))}, lambda _, hiv, target: {"spike": 1.0 * hiv * target})
    if kind == "moments":
        draft, read = Moments(variable="spike"), lambda output: output.figures.values[2]
    else:
        draft = CrossProducts(columns=(One(),), outcome=Value(variable="spike"))
        read = lambda output: output.matrices[0, 0, 1]  # noqa: E731
    mount(route, draft, networks, read)


@ROUTES
def test_a_models_term_for_them_alone(route):
    variables = {"them": YES, "load": Number(range=(0, 1))}
    networks = worlds(variables, lambda age, hiv, target: {"them": target, "load": np.where(target, hiv, age / 100)})
    draft = CrossProducts(columns=(One(), Level(variable="them", level="yes")), outcome=Value(variable="load"))
    mount(route, draft, networks, lambda output: output.matrices[0, 1, 2])


@ROUTES
def test_a_plugins_sum_of_y_and_its_sum_under_a_cut(route):
    networks = worlds({"age": Number(range=(0, 100))}, lambda age, *_: {"age": age})

    def draft(cohort):
        y, age = cohort.train.values["hiv"], cohort.train.values["age"]
        return OpenSums(values=np.column_stack([y * (age <= AGE), y * (age < AGE)]))

    def read(world, seed):
        drafts = [draft(cohort) for cohort in networks[world]]
        slot = roomy_slot(drafts[0], bounds=((0, 1), (0, 1)))
        sums = released(route, drafts if route == "total" else drafts[0], networks[world], seed, slot).sums
        assert not sums.hidden.any()
        return sums.values[0] - sums.values[1]

    truths = [-np.diff(draft(network[0]).values.sum(axis=0))[0] for network in networks]
    assert_fails(read, truths, DRAWS[route])


def test_rows_as_the_entries_of_an_open_sum():
    cohort = worlds({"age": Number(range=(0, 100))}, lambda age, *_: {"age": age})[0][0]
    hiv = cohort.train.values["hiv"]
    draft = OpenSums(values=np.diag(hiv))
    slot = roomy_slot(draft, norm=1, shape=(SIZE,))
    assert (without_the_gate(draft, [cohort], slot).sums.values == hiv).all()
    sums = [released("site", draft, [cohort], seed, slot).sums for seed in range(10)]
    assert not sums[0].hidden.any() and np.mean([(one.values > 0.5) == hiv for one in sums]) < 0.65


def test_subtracting_related_columns_at_one_hospital():
    scanned, infarct = np.arange(100) < 42, np.arange(100) < 40
    cohort = make_cohort({"scanned": YES, "infarct": YES}, {"scanned": scanned, "infarct": infarct})
    drafts = [Counts(variables=(name,)) for name in ("scanned", "infarct")]
    assert -np.diff([without_the_gate(draft, [cohort]).counts[1] for draft in drafts]) == 2
    counts = np.array([[examine(draft, cohort, seed=seed)[0].counts[1] for draft in drafts] for seed in range(300)])
    assert counts.min() > 11 and np.mean(-np.diff(counts) == 2) < MAX_EXACT / 2


def test_one_score_in_two_units_solved_for_a_rare_value():
    variables = {"score": Number(range=(0, 2)), "percent": Number(range=(0, 200))}
    score = np.repeat([0, 1, 2], [60, 57, 3])
    cohort = make_cohort(variables, {"score": score, "percent": 100 * score})

    def twos(outputs):
        """On the scale of −1 to 1, a 2 is (t + t²) / 2."""
        return round(np.mean([output.figures.values[2:].sum() / 2 for output in outputs]))

    drafts = [Moments(variable=name) for name in variables]
    assert twos(without_the_gate(draft, [cohort]) for draft in drafts) == 3
    by_site = [twos(released("site", draft, [cohort], seed) for draft in drafts) for seed in range(300)]
    assert np.mean(np.equal(by_site, 3)) <= MAX_EXACT + 0.03
    network = [cohort, *[make_cohort(variables, {"score": score % 2, "percent": score % 2 * 100})] * 2]
    assert not released("total", drafts[0], network, 0).mean.exact.any()


def test_one_mans_visits_are_not_counted_as_people():
    patient = np.append(np.zeros(40), np.arange(1, 101))
    cohort = make_cohort({"dialysis": YES}, {"dialysis": patient == 0}, patient)
    draft = Counts(variables=("dialysis",), unit="rows", max_rows=64)
    assert without_the_gate(draft, [cohort]).counts[1] == 40
    assert examine(draft, cohort)[0].table.hidden.tolist() == [False, True, True]
    in_total = released("total", draft, [cohort] * 3, 0)
    assert not in_total.table.exact[1] and in_total.small[1]


def test_a_variance_of_a_spike_on_their_record():
    """It would be zero in one world and not in the other, so it stays at the site in both."""
    networks = worlds({"spike": Number(range=(0, 1))}, lambda _, hiv, target: {"spike": 1.0 * hiv * target})
    variances = [cohorts[0].train.values["spike"].var() for cohorts in networks]
    assert variances[0] == 0 < variances[1]
    for variance, cohorts in zip(variances, networks, strict=True):
        assert examine(Variances(outcome="spike", values=[variance]), cohorts[0]) == (None, {"too-few-patients"})


def test_one_odd_visit_in_the_residual_variance():
    """Patients differ five times as much as their visits, so a visit that is 3 SDs out dominates that variance."""
    patient, drafts = np.repeat(np.arange(60), 4), []
    for jump in (0, 15):
        rng = np.random.default_rng(0)
        outcomes = 100 + np.append(0, rng.normal(0, 5, 59))[patient] + rng.normal(size=240)
        outcomes[0] += jump
        residual = outcomes.reshape(60, 4).var(axis=1, ddof=1).mean()
        cohort = make_cohort({"y": Number(range=(0, 200))}, {"y": outcomes}, patient)
        drafts.append((Variances(outcome="y", values=[residual]), cohort))
    truths = [np.log(draft.values[0]) for draft, _ in drafts]
    assert_fails(lambda world, seed: np.log(examine(*drafts[world], seed=seed)[0].values[0]), truths, 200)
