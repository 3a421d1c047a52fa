import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.support.cohorts import make_cohort, masked_parts, total
from wardgate_gate.models.columns import Level, One, Value
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.totals import fixed_point
from wardgate_gate.totals.lock import PRIME
from wardgate_gate.totals.masks import MAX_NEIGHBOURS, neighbours
from wardgate_gate.totals.opening import DoesNotAddUp, open_total
from wardgate_gate.trust.roster import WORDS
from wardgate_gate.variables import Category, Number

VARIABLES = {"sex": Category(levels=("F", "M")), "age": Number(range=(0, 100))}
SEX, AGE = Counts(variables=("sex",)), Moments(variable="age")


def network(sizes, seed=0):
    rng = np.random.default_rng(seed)
    values = [{"sex": np.arange(n) % 2, "age": rng.uniform(0, 100, n)} for n in sizes]
    return [make_cohort(VARIABLES, one) for one in values]


def parts_of(draft, cohorts, **options):
    members, items = masked_parts(draft, cohorts, **options)
    return members, {name: item.output.sums for name, item in items.items()}


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 1, 2, 7, 40]), max_size=20), st.randoms())
def test_any_members_in_any_order_of_arrival_give_the_true_total(sizes, random):
    cohorts = network([30, 30, 30, *sizes])
    random.shuffle(cohorts)
    members, parts = parts_of(AGE, cohorts)
    arrived = dict(random.sample(sorted(parts.items()), len(parts)))
    ages = np.concatenate([cohort.train.values["age"] for cohort in cohorts])
    figures = open_total(members, arrived)
    assert set(figures.states) == {"exact"}
    assert figures.values[:3] == pytest.approx([len(ages), 0, (ages / 50 - 1).sum()], abs=1e-6)


def test_hundreds_of_small_hospitals_all_count():
    sizes = np.random.default_rng(0).geometric(0.1, 466)
    table = total(SEX, network(sizes)).table
    assert table.exact.all()
    assert table.values.tolist() == [((sizes + 1) // 2).sum(), (sizes // 2).sum(), 0]


@given(st.integers(3, 1024), st.floats(-1, 1))
def test_sums_within_their_share_of_the_range_cannot_overflow(members, share):
    value = np.round(np.array([share * 0.999999 * 2.0**63 / members]))
    added = fixed_point.encode(value, members).repeat(members).sum(keepdims=True)
    assert fixed_point.decode(added) == pytest.approx(value * members)


@pytest.mark.parametrize("value", [2.0**63 / 3, -(2.0**63) / 3, np.inf, np.nan])
def test_a_larger_sum_is_refused_at_the_site(value):
    with pytest.raises(ValueError, match="too large"):
        fixed_point.encode(np.array([value]), 3)


@given(st.integers(3, 200))
def test_neighbours_are_mutual_and_do_not_grow_with_the_roster(size):
    names = [f"{n:03}" for n in range(size)]
    ring = {name: neighbours(names, name) for name in names}
    assert {len(others) for others in ring.values()} == {min(size - 1, MAX_NEIGHBOURS)}
    assert all(name in ring[other] for name in names for other in ring[name])


def test_a_masked_reply_is_uniform():
    cohorts = network([40, 40, 40])
    parts = [parts_of(Counts(variables=("age", "sex")), cohorts, seed=seed)[1]["site 0001"] for seed in range(60)]
    octets = np.frombuffer(b"".join(part.words for part in parts), np.uint8).reshape(-1, 8)
    assert min(stats.chisquare(np.bincount(column, minlength=256)).pvalue for column in octets.T) > 1e-3
    elements = np.frombuffer(b"".join(part.elements for part in parts), "<u4")
    assert stats.kstest(elements / PRIME, "uniform").pvalue > 1e-3


@pytest.mark.parametrize(("sizes", "opens"), [((500, 5, 5), False), ((500, 6, 5), True), ((7, 7, 7), False)])
def test_nothing_opens_unless_the_network_has_twice_k_patients(sizes, opens):
    assert (total(SEX, network(sizes)) is not None) == opens


def test_nothing_is_exact_unless_three_sites_have_patients():
    assert "exact" not in total(SEX, network([100, 100, 0])).figures.states
    assert total(SEX, network([100, 100, 1])).exact


def test_a_repeat_sends_no_exact_copy_and_no_lock_but_the_networks():
    _, parts = parts_of(SEX, network([40] * 3), repeat=2)
    assert not parts["site 0000"].form.counts and not parts["site 0000"].form.has_exact.any()


@pytest.mark.parametrize("field", ["words", "elements"])
def test_any_changed_byte_is_refused(field):
    members, parts = parts_of(SEX, network([40] * 3))
    data = getattr(parts["site 0002"], field)
    for at in range(0, len(data), max(len(data) // 60, 1)):
        changed = parts["site 0002"].replace(**{field: data[:at] + bytes([data[at] ^ 128]) + data[at + 1 :]})
        with pytest.raises(DoesNotAddUp):
            open_total(members, parts | {"site 0002": changed})


def test_a_part_that_is_absent_or_of_another_form_names_its_site():
    cohorts = network([40] * 4)
    members, parts = parts_of(SEX, cohorts)
    for changed in (
        {"site 0001": parts_of(AGE, cohorts)[1]["site 0001"]},
        {"site 0001": parts["site 0001"].replace(words=b"")},
    ):
        with pytest.raises(DoesNotAddUp) as error:
            open_total(members, parts | changed)
        assert error.value.sites == ["site 0001"]


def test_a_reply_for_thirty_predictors_is_under_a_megabyte():
    variables = {f"n{i}": VARIABLES["age"] for i in range(16)} | {
        f"c{i}": Category(levels=tuple("abc")) for i in range(15)
    }
    rng = np.random.default_rng(0)
    cohorts = [make_cohort(variables, {name: rng.integers(3, size=50) for name in variables})] * 3
    columns = [One(), *(Value(variable=f"n{i}") for i in range(1, 16))]
    columns += [Level(variable=f"c{i}", level=level) for i in range(15) for level in "bc"]
    _, items = masked_parts(CrossProducts(columns=columns, outcome=Value(variable="n0")), cohorts, complete=variables)
    assert len(items["site 0000"].output.to_bytes()) < 300_000


def test_the_roster_codes_words_stand_for_one_byte_each():
    assert len(set(WORDS)) == len(WORDS) == 256
