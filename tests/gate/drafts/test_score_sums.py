import numpy as np
import pytest
from pydantic import ValidationError

from tests.support.cohorts import examine, make_cohort
from tests.support.forests import AGE_TREES, MARKER_TREES, STUDY, forest_of, patients, staircase
from wardgate_gate.statistics.score_sums import ScoreSums
from wardgate_gate.plan import Slot
from wardgate_gate.variables import Category

BY_AGE, BY_MARKER = forest_of(*AGE_TREES), forest_of(*MARKER_TREES)


def sums(*models, level=1, **fields):
    return ScoreSums(
        **{"outcome": "death", "level": level, "models": models, "current": (0.0, *[0.5] * len(models))} | fields
    )


def test_the_sums_are_statsmodels_score_and_hessian_within_one_patients_blur():
    from statsmodels.discrete.discrete_model import Logit

    errors = []
    for seed in range(40):
        cohort = make_cohort(STUDY, patients(600, seed))
        draft = sums(BY_AGE, BY_MARKER, bounds=(-1.0, 1.2), current=(-0.4, 0.9, 0.7 + seed / 1000))
        output, broken = examine(draft, cohort)
        rows = cohort.train
        design = np.column_stack([np.ones(600), *(np.clip(model.raw(rows), -1, 1.2) for model in draft.models)])
        reference = Logit(rows.codes("death"), design)
        basis, scale = np.linalg.qr(design)
        error = np.linalg.solve(scale.T, output.gradient - reference.score(draft.current))
        errors += list(error / np.sqrt((basis**2).sum(axis=1).max()))
        exact = -reference.hessian(draft.current)
        assert not broken and output.patients == 600
        assert np.abs(np.linalg.eigvals(np.linalg.solve(exact, output.hessian)) - 1).max() < 0.1
    assert 0.8 < np.std(errors) < 1.25 and abs(np.mean(errors)) < 0.3


def test_the_blur_cannot_be_rolled_again_and_depends_on_the_patients_keys():
    values, draft = patients(300), sums(BY_AGE)
    first, again, rekeyed = (
        examine(draft, make_cohort(STUDY, values, patient))[0].gradient.tolist()
        for patient in (None, None, np.arange(300))
    )
    assert first == again != rekeyed


def test_patients_classes_and_columns_must_be_enough():
    assert examine(sums(BY_AGE), make_cohort(STUDY, patients(10))) == (None, {"too-few-patients"})
    few_events = patients(300) | {"death": np.arange(300) < 10}
    assert "thin-class" in examine(sums(BY_AGE), make_cohort(STUDY, few_events))[1]
    assert "too-rich" in examine(sums(*[BY_AGE] * 20, current=(0.0,) * 21), make_cohort(STUDY, patients(60)))[1]


def test_clipping_brings_an_outlying_score_within_the_limit():
    values = patients(200)
    values["age"][0] = 95
    model, cohort = forest_of(*AGE_TREES, ("age", 72, 0.0, 5.0)), make_cohort(STUDY, values)
    assert "model-as-query" in examine(sums(model), cohort)[1]
    assert not examine(sums(model, bounds=(-2.0, 2.0)), cohort)[1]


def test_sums_are_checked_together_with_earlier_ones_on_the_same_event():
    values = patients(300)
    values["age"][0] = 95
    variables = STUDY | {"death": Category(levels=("no", "unused", "yes"), ordered=True)}
    cohort = make_cohort(variables, values | {"death": 2 * values["death"]}, outcomes=("death",))
    honest, nudged = sums(BY_AGE, level=2), forest_of(*AGE_TREES, ("age", 72, 0.0, 0.01))
    assert not examine(sums(nudged, level=2), cohort)[1]
    assert "model-as-query" in examine(sums(nudged, level=2), cohort, [honest])[1]
    assert "model-as-query" in examine(sums(nudged, level=1), cohort, [honest])[1]


@pytest.mark.parametrize("current", [(-20.0, 0.0), (-75.0, 60.0), (-12.0, 100.0)], ids=["none", "the top", "a band"])
def test_the_current_model_may_not_put_its_weight_on_a_few(current):
    cohort = make_cohort(STUDY, patients(150))
    fine = forest_of(*staircase("age", range(1, 70), 0.03), *staircase("marker", range(9, 24), 0.011))
    broken = examine(sums(fine, current=current), cohort)[1]
    assert broken == (set() if current[1] == 0 else {"trap-risks"})


@pytest.mark.parametrize("hidden", [False, True], ids=["a score on one category", "the difference of two scores"])
@pytest.mark.parametrize(("deaths", "rules"), [(3, {"thin-cell"}), (30, set())])
def test_scores_that_amount_to_a_table_have_no_thin_cell(hidden, deaths, rules):
    values = patients(400)
    values["death"][values["stage"] == 0] = np.arange(np.sum(values["stage"] == 0)) < deaths
    flag = ("stage", 0, 0.3, 0.0)
    draft = sums(BY_AGE, forest_of(*AGE_TREES, flag)) if hidden else sums(forest_of(flag))
    assert examine(draft, make_cohort(STUDY, values))[1] == rules


def test_only_first_rows_are_summed():
    values = patients(600)
    output, broken = examine(sums(BY_AGE), make_cohort(STUDY, values, np.arange(600) // 2))
    assert not broken and output.patients == 300 and output.hessian[0, 0] < 300 / 4 * 1.05


def test_malformed_drafts_are_refused():
    slot = Slot(kind="score-sums", purpose="a test", variables=tuple(STUDY), size=1)
    assert sums(BY_AGE).fits(slot) and not sums(BY_AGE, BY_AGE).fits(slot)
    assert not sums(forest_of(("death", 0, 0.0, 1.0))).fits(slot)
    for fields in ({"current": (1.0,)}, {"bounds": (1.0, 1.0)}, {"current": (0.0, 1e9)}):
        with pytest.raises(ValidationError):
            sums(BY_AGE, **fields)
