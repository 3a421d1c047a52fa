from itertools import combinations

import numpy as np
import pytest
from pydantic import ValidationError
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from tests.attacks.guessing import without_the_gate
from tests.support.cohorts import context_of, examine, make_cohort, roomy_slot, total
from tests.support.forests import AGE_TREES, MARKER_TREES, STUDY, forest_of, patients
from wardgate_gate.models.columns import Level, Value, build
from wardgate_gate.statistics.score_sums import ScoreSums

MODELS = (forest_of(*AGE_TREES), forest_of(*MARKER_TREES))
TERMS = (Value(variable="dose"), Level(variable="dose", level=None))
TERMS += tuple(Level(variable="stage", level=level) for level in ("I", "II", "III"))
DRAFT = ScoreSums(
    outcome="death", level=1, models=MODELS, terms=TERMS, bounds=(-3, 3), current=(-0.5, 0.9, 0.8, 0.1, 0, 0, 0, 0.3)
)
COHORTS = [make_cohort(STUDY, patients(size, size)) for size in (300, 200, 6, 1, 0)]


def test_the_sums_of_all_sites_are_statsmodels_score_and_information():
    parts = [cohort.train for cohort in COHORTS]
    design = np.vstack([np.c_[np.ones(len(r)), MODELS[0].raw(r), MODELS[1].raw(r), build(TERMS, r)] for r in parts])
    model = GLM(np.concatenate([rows.codes("death") for rows in parts]), design, Binomial())
    sums = without_the_gate(DRAFT, COHORTS, route="total")
    assert sums.gradient == pytest.approx(model.score(np.array(DRAFT.current)))
    assert sums.hessian == pytest.approx(-model.hessian(np.array(DRAFT.current)))
    assert sums.patients == 507 and sums.term_patients.values.tolist() == [507, 0, *design[:, -3:].sum(axis=0)]


def test_a_total_is_never_exact_and_has_the_noise_that_it_states():
    true, errors = without_the_gate(DRAFT, COHORTS, route="total").figures.values, []
    for seed in range(20):
        figures = total(DRAFT, COHORTS, seed=seed).figures
        assert set(figures.states) == {"noisy"}
        errors.append((figures.values - true) / np.sqrt(figures.variances))
    assert np.std(errors) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("max_norm", [None, 2.0])
def test_no_patient_moves_a_block_by_more_than_its_sensitivity(max_norm):
    steep = (forest_of(("age", 40, -99.0, 99.0)), forest_of(("marker", 16, -99.0, 99.0)))
    terms = (Value(variable="dose", centred=False), *TERMS[1:])
    rng = np.random.default_rng(0)
    for current in (np.zeros(8), rng.normal(size=8), np.eye(8)[1] * 9):
        draft = DRAFT.replace(models=steep, terms=terms, max_norm=max_norm, current=tuple(current.tolist()))
        extremes = {"age": [20, 100], "marker": [-4, 4], "dose": [-4, 4, np.nan], "sex": [0], "stage": [0, 2, 3]}
        people = [{name: [rng.choice(its)] for name, its in (extremes | {"death": [0, 1]}).items()} for _ in range(30)]
        cohorts = [COHORTS[-1], *(make_cohort(STUDY, person) for person in people)]
        found = [draft.blocks(context_of(cohort, roomy_slot(draft), route="total"))[1] for cohort in cohorts]
        for first, second in combinations(found, 2):
            assert (
                max(np.linalg.norm((a.sums - b.sums) / a.sensitivity) for a, b in zip(first, second, strict=True)) <= 1
            )


def test_by_site_a_thin_level_is_noise_alone_and_a_thin_class_hides_every_sum():
    values = patients(300) | {"stage": np.where(np.arange(300) < 5, 2, 0)}
    thin = without_the_gate(DRAFT, [make_cohort(STUDY, values)], route="site")
    assert not thin.gradient[-1] and not thin.hessian[-1].any() and not thin.term_patients.values[-1]
    output, _ = examine(DRAFT, make_cohort(STUDY, values | {"death": np.arange(300) < 10}))
    assert output.figures.states[0] == "noisy" and set(output.figures.states[1:]) == {"hidden"}


def test_sums_keep_to_their_slot_and_never_read_the_outcome():
    assert DRAFT.fits(roomy_slot(DRAFT, size=2, shape=(5,)))
    assert not DRAFT.fits(roomy_slot(DRAFT, size=1)) and not DRAFT.fits(roomy_slot(DRAFT, shape=()))
    assert not DRAFT.replace(terms=(*TERMS[:4], Level(variable="death", level="yes"))).fits(roomy_slot(DRAFT))
    assert not DRAFT.replace(models=(MODELS[0], forest_of(("death", 0, 0.0, 1.0)))).fits(roomy_slot(DRAFT))


@pytest.mark.parametrize("terms", [(*TERMS[:4], TERMS[3]), (*TERMS[1:], TERMS[0])])
def test_a_term_cannot_be_asked_for_twice_or_apart_from_its_variable(terms):
    with pytest.raises(ValidationError, match="side by side"):
        DRAFT.replace(terms=terms)
