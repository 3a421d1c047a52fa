import lightgbm
import numpy as np
import pytest

from tests.support.cohorts import examine, make_cohort, roomy_slot
from tests.support.forests import AGE_TREES, MARKER_TREES, PREDICTORS, STUDY, forest_of, patients
from wardgate_gate.models.forest import LEAF
from wardgate_gate.statistics.forest import Trees
from wardgate_stacking.coding import Coding

COHORT = make_cohort(STUDY, patients(600))


def trees(*nested, **fields):
    return Trees(outcome="death", level=1, forest=forest_of(*nested), **fields)


@pytest.mark.parametrize("among", [np.ones(600, bool), np.arange(600) % 5 > 0])
def test_leaves_without_noise_are_those_of_lightgbm(among):
    rows, coding = COHORT.train, Coding(COHORT.train, PREDICTORS)
    events = rows.codes("death") == 1
    data = lightgbm.Dataset(coding.matrix(rows)[among], events[among], init_score=np.full(among.sum(), -0.5))
    settings = {"objective": "binary", "max_depth": 3, "learning_rate": 0.2, "lambda_l2": 5, "verbosity": -1}
    reference = coding.forest(lightgbm.train(settings, data, 20).model_to_string(), -0.5)
    fitted = reference.replace(value=0 * reference.value).with_fitted_leaves(rows, events, 0.2, 5, among=among)
    assert fitted.value == pytest.approx(reference.value, abs=0.008)


def test_a_leaf_states_its_events_with_the_noise_of_a_count():
    """Thirty trees that share two leaves converge on their rates, and the noise does not average away."""
    draft, women = trees(*[("sex", 0, 0.0, 0.0)] * 30, learning_rate=0.3, l2=0), COHORT.train.codes("sex") == 0
    events = np.count_nonzero(COHORT.train.codes("death")[women])
    scores = [examine(draft, COHORT, seed=seed)[0].forest.raw(COHORT.train)[women][0] for seed in range(150)]
    errors, rate = women.sum() / (1 + np.exp(-np.array(scores))) - events, events / women.sum()
    assert abs(errors.mean()) < 0.4 and errors.std() > 0.9 * 2 * np.hypot(rate, 1 - rate)


def test_the_same_question_gets_the_same_trees_and_a_repeat_gets_others():
    draft = trees(*AGE_TREES, *MARKER_TREES)
    first, again, later = (examine(draft, COHORT, repeat=repeat)[0].to_bytes() for repeat in (1, 1, 2))
    assert first == again != later


@pytest.mark.parametrize("seed", range(5))
def test_no_leaf_has_under_k_patients_and_the_splits_are_limited(seed):
    rng, cohort = np.random.default_rng(seed), make_cohort(STUDY, patients(150, seed))

    def split(name, cuts, left, right):
        return name, int(rng.integers(cuts)), left, right

    nested = [split("age", 80, split("marker", 32, 0.0, 0.0), split("dose", 32, 0.0, 0.0)) for _ in range(200)]
    output, rules = examine(trees(*nested), cohort, seed=seed)
    assert not rules and output.forest.sizes(cohort.train).min() >= 11
    assert output.patients // 3 - 3 < np.count_nonzero(output.forest.feature != LEAF) <= output.patients // 3


@pytest.mark.parametrize("deaths", [0, 10, 590, 600])
def test_a_site_with_under_k_in_a_class_sends_nothing(deaths):
    cohort = make_cohort(STUDY, patients(600) | {"death": np.arange(600) < deaths})
    assert examine(trees(*AGE_TREES), cohort) == (None, {"too-few-patients"})


def test_trees_that_get_every_patient_right_are_held():
    values = patients(600)
    cohort = make_cohort(STUDY, values | {"death": values["age"] >= 60})
    assert examine(trees(*AGE_TREES), cohort)[1] == {"memorised"}


def test_trees_keep_to_their_slot_and_never_read_the_outcome():
    draft = trees(("age", 40, ("sex", 0, 0.0, 0.0), 0.0), *MARKER_TREES)
    assert draft.fits(roomy_slot(draft, size=8, shape=(3,)))
    assert not draft.fits(roomy_slot(draft, size=7)) and not draft.fits(roomy_slot(draft, shape=(2,)))
    assert not trees(("death", 0, 0.0, 1.0)).fits(roomy_slot(draft))
