import numpy as np
import pytest

from tests.support.cohorts import examine, make_cohort
from tests.support.forests import AGE_TREES, MARKER_TREES, STUDY, forest_of, patients
from wardgate_gate.statistics.forest import Trees
from wardgate_gate.plan import Slot

SOUND = [*AGE_TREES, *MARKER_TREES, ("stage", 2, 0.2, ("sex", 0, -0.1, -0.12))]


def check(trees, values=None, base=-0.5, **cohort):
    draft = Trees(outcome="death", level=1, forest=forest_of(*trees, base=base))
    return examine(draft, make_cohort(STUDY, values or patients(400), **cohort))


def test_what_leaves_is_rounded_and_tells_nothing_by_its_order_or_unused_fields():
    output, broken = check([*SOUND, ("dose", 16, 0.01234, -0.001)])
    assert not broken and output.patients == 400
    assert output.forest.value.tolist() == output.forest.value.round(2).tolist()
    given = forest_of(("dose", 16, 0.0149, 0.001), 0.25, *SOUND[::-1], base=-0.75)
    leaves = given.feature < 0
    riding = given.replace(
        features=(*given.features, "marker"), cut=given.cut + 77 * leaves, value=given.value + 5 * ~leaves
    )
    again, _ = examine(Trees(outcome="death", level=1, forest=riding), make_cohort(STUDY, patients(400)))
    assert again.to_bytes() == output.to_bytes()


@pytest.mark.parametrize(
    ("oldest", "rules"), [(11, set()), (10, {"thin-leaf"}), (1, {"patient-leaf"}), (0, {"patient-leaf"})]
)
def test_each_leaf_holds_k_patients(oldest, rules):
    values = patients(400)
    values["age"][:oldest] = 95
    assert check([*SOUND, ("age", 72, 0.0, 0.05)], values)[1] == rules


def test_only_each_patients_first_row_is_counted():
    values, patient = patients(800), np.arange(800) // 2
    values["age"][1:60:2], values["age"][:6:2] = 95, 95
    output, broken = check([*SOUND, ("age", 72, 0.0, 0.05)], values, patient=patient)
    assert (output.patients, broken) == (400, {"thin-leaf"})
    values["death"][::2] = np.arange(400) < 5
    assert "thin-class" in check([], values, base=-4.4, patient=patient)[1]


def test_the_count_does_not_tell_how_few_patients_never_have_the_outcome():
    values = patients(808)
    values["death"][:6], values["death"][100:160:2] = 2, 2
    assert check(SOUND, values, patient=np.arange(808) // 2)[1] == {"thin-cell"}
    output, broken = check(SOUND, values, patient=np.arange(808) // 2, outcomes=("death",))
    assert (output.patients, broken) == (401, set())


def test_a_site_with_too_few_patients_or_events_is_stopped():
    assert check([], patients(10)) == (None, {"too-few-patients"})
    assert check([], patients(400) | {"death": np.arange(400) < 10}, base=-3.7)[1] >= {"thin-class"}


@pytest.mark.parametrize(
    "smuggled", [[("sex", 0, 3.7, 3.7)], [("sex", 0, 73.0, 0.0), ("sex", 0, -73.0, 0.0)], [73.0, -73.0]]
)
def test_leaf_values_must_be_a_fit(smuggled):
    assert check([*SOUND, *smuggled])[1] == {"no-fit"}


def test_a_first_tree_may_not_state_a_thin_count_of_events():
    values = patients(400)
    values["age"][:30], values["death"][:30] = 95, np.arange(30) < 27
    assert check([("age", 72, 0.0, 2.0), *SOUND], values)[1] == {"unshrunk-leaf"}
    assert not check([("age", 72, 0.0, 0.25), *SOUND], values)[1]


def test_trees_on_one_number_or_two_categories_are_checked_as_a_table():
    values = patients(400)
    assert check(AGE_TREES, values)[1] == {"thin-cell"}
    assert not check([("age", 35, -0.1, 0.1)], values)[1]
    values["death"][values["stage"] == 0] = np.arange(np.sum(values["stage"] == 0)) < 3
    assert check([("stage", 0, -0.1, 0.1)], values, base=-0.9)[1] == {"thin-cell"}


def test_the_slot_bounds_the_trees_and_each_ones_leaves():
    slot = Slot(kind="forest", purpose="a test", variables=tuple(STUDY), size=2, shape=(2,))

    def fits(*trees):
        return Trees(outcome="death", level=1, forest=forest_of(*trees)).fits(slot)

    assert fits(*SOUND[:2]) and not fits(*SOUND[:3]) and not fits(0.0, SOUND[-1]) and not fits(("death", 0, 0.0, 0.1))
