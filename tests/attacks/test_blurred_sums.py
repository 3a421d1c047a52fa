"""Attacks on the mixed-model sums that leave a site without full noise. The attacker knows only their target."""

import numpy as np
import pytest

from tests.attacks.guessing import MAX_EXACT, MAX_RIGHT, best_cut
from tests.support.cohorts import examine, make_cohort
from tests.support.mixed_models import as_trial, true_patients
from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_gate.statistics.mixed_likelihood import best_contrast, outcome_weights

YES_NO = api.Category(levels=("no", "yes"))
VARIABLES = {
    "visit": api.Number(range=(0, 4)),
    "age": api.Number(range=(0, 100)),
    "y": api.Number(range=(-8, 8)),
    "hiv": YES_NO,
    "treated": YES_NO,
}
ONE, VISIT, AGE = api.One(), api.Value(variable="visit"), api.Value(variable="age")
HIV, TREATED = (api.Level(variable=name, level="yes") for name in ("hiv", "treated"))
PATTERNS = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]]])
DRAWS = 200
LIMIT = MAX_RIGHT + 2 * np.sqrt(0.21 / DRAWS)


def site(seed, *, variables=VARIABLES, patients=200, positive=70, visits=3, untreated=0, **target):
    """Everyone has three visits but the target, who comes first. All the positive are treated but for `untreated`."""
    rng, each = np.random.default_rng(seed), np.arange(patients)
    patient, visit = np.nonzero(np.arange(3) < np.where(each, 3, visits)[:, None])
    values = {
        "visit": 2.0 * visit,
        "age": rng.normal(50, 4, patients).round(1)[patient],
        "y": (rng.normal(size=patients)[patient] + rng.normal(size=len(patient))).round(2),
        "hiv": patient >= patients - positive,
        "treated": patient >= patients - positive + untreated,
    }
    for name, value in target.items():
        values[name][patient == 0] = value
    return make_cohort(variables, values, patient)


def draft(*more, **fields):
    columns = (ONE, VISIT, *more)
    return specialised.MixedSums(
        columns=columns,
        outcome=api.Value(variable="y"),
        patient=specialised.RandomEffects(columns=(ONE, VISIT), covariance=[[1, 0.1], [0.1, 0.2]], patterns=PATTERNS),
        coefficients=np.zeros(len(columns)),
        residual_variance=0.06,
        clipping=specialised.Clipping(columns=np.ones(len(columns)), residual=0.6, site_traces=[8], max_rows=3),
        blurred=True,
    ).replace(**fields)


def true_matrices(sums, cohort):
    patients = true_patients(sums, cohort)
    return np.array([patients.sums, *np.einsum("dij,iam,jbm->dab", PATTERNS, patients.scores, patients.scores)])


def sent_matrices(sums, cohort, **options):
    output, rules = examine(sums, cohort, complete=frozenset(VARIABLES), **options)
    assert not rules
    return np.array([output.likelihood.sums, *output.likelihood.slopes])


def announcing(cohort, *drafts, seed=0):
    """A release in which the site has tried these models."""
    release = {"seed": seed, "turns": {}}
    for sums in drafts:
        assert examine(as_trial(sums), cohort, complete=frozenset(VARIABLES), **release)[0]
    return release


def above_or_below(seed):
    """An outcome like any other patient's mean, above the median for even seeds."""
    return (-1) ** seed * round(abs(np.random.default_rng([seed, 1]).normal(0, 1.2)), 2)


@pytest.mark.parametrize("age", [70, 95])
def test_the_level_of_the_oldest_patient_by_far(age):
    """Neither verdict may tell it, nor the sum of squared ages among the positive."""
    sums = draft(AGE, HIV, modelling.Product(factors=(HIV, AGE)))
    cohorts = [site(seed, age=age, hiv=seed % 2) for seed in range(DRAWS)]
    true = np.array([true_matrices(sums, cohort)[0] for cohort in cohorts])
    sent = np.array([sent_matrices(sums, cohort, seed=seed)[0] for seed, cohort in enumerate(cohorts)])
    assert best_cut(sent[:, 4, 4] / sent[:, 3, 3]) <= LIMIT < best_cut(true[:, 4, 4] / true[:, 3, 3])
    trial = as_trial(sums)
    assert all(examine(trial, cohorts[seed], seed=seed)[0].coefficients is not None for seed in range(20))


def test_the_outcome_of_the_oldest_patient_by_far():
    sums = draft(HIV, AGE)
    cohorts = [site(seed, patients=50, positive=25, age=100, y=above_or_below(seed)) for seed in range(DRAWS)]
    true = np.array([best_contrast(true_matrices(sums, cohort)[0])[3] for cohort in cohorts])
    sent = np.array([best_contrast(sent_matrices(sums, one, seed=seed)[0])[3] for seed, one in enumerate(cohorts)])
    assert best_cut(sent) <= LIMIT < best_cut(true)


@pytest.mark.parametrize("secret", ["y", "hiv"])
def test_the_one_patient_who_missed_visits(secret):
    """Some combination of the slopes cancels for all who attended, and leaves the target's outcome times their row."""
    sums = draft(columns=(ONE, HIV), coefficients=np.zeros(2))
    column, rows = int(secret == "hiv"), site(0, visits=1).train
    weights = outcome_weights(true_patients(sums, site(0, visits=1)), PATTERNS)[:, 0]
    combination = np.linalg.lstsq(weights.T, np.bincount(rows.patient)[rows.patient] == 1)[0]

    def guess(read):
        figures = []
        for seed in range(DRAWS):
            target = {"y": above_or_below(seed)} if secret == "y" else {"y": 1.4, "hiv": seed % 2}
            matrices = read(site(seed, visits=1, **target), seed)
            figures.append(combination @ (matrices @ best_contrast(matrices[0]))[:, column])
        return best_cut(np.array(figures))

    assert guess(lambda cohort, seed: true_matrices(sums, cohort)) > 0.9
    assert guess(lambda cohort, seed: sent_matrices(sums, cohort, seed=seed)) <= LIMIT


def test_the_row_of_the_one_patient_who_missed_visits():
    """The same combination of the slopes' other entries is the product of the target's row with itself."""
    sums, rows = draft(columns=(ONE, HIV), coefficients=np.zeros(2)), site(0, visits=1).train
    weights = outcome_weights(true_patients(sums, site(0, visits=1)), PATTERNS)[1:, 0]
    combination = np.linalg.lstsq(weights.T, np.bincount(rows.patient)[rows.patient] == 1)[0]
    cohorts = [site(seed, visits=1, hiv=seed % 2) for seed in range(DRAWS)]
    true = np.array([true_matrices(sums, cohort) for cohort in cohorts])
    sent = np.array([sent_matrices(sums, cohort, seed=seed) for seed, cohort in enumerate(cohorts)])
    assert best_cut(sent[:, 1:, 1, 1] @ combination) <= LIMIT < best_cut(true[:, 1:, 1, 1] @ combination)


@pytest.mark.parametrize(("target", "column"), [({"age": 85}, 3), ({"y": 8}, 4)])
def test_a_rare_level_of_a_patient_who_is_far_out(target, column):
    """Their value stands out in the level's own sum, though it is little of the site's."""
    sums = draft(HIV, AGE)
    cohorts = [site(seed, patients=900, positive=20, hiv=seed % 2, **target) for seed in range(DRAWS)]

    def in_level(matrices):
        return np.array([one[2, column] - one[2, 0] * one[0, column] / one[0, 0] for one, *_ in matrices])

    sent = in_level(sent_matrices(sums, cohort, seed=seed) for seed, cohort in enumerate(cohorts))
    assert best_cut(sent) <= LIMIT < best_cut(in_level(true_matrices(sums, cohort) for cohort in cohorts))


def test_a_rare_level_of_a_patient_whose_change_is_far_out():
    sums = draft(HIV, modelling.Product(factors=(HIV, VISIT)))
    cohorts = [site(seed, patients=400, positive=25, hiv=seed % 2, y=[-8, 0, 8]) for seed in range(DRAWS)]
    true = np.array([best_contrast(true_matrices(sums, cohort)[0])[3] for cohort in cohorts])
    sent = np.array([best_contrast(sent_matrices(sums, one, seed=seed)[0])[3] for seed, one in enumerate(cohorts)])
    assert best_cut(sent) <= LIMIT < best_cut(true)


@pytest.mark.parametrize(
    ("secret", "values", "positive"), [("hiv", (0, 1), 60), ("age", (42, 58), 60), ("hiv", (0, 1), 20)]
)
def test_a_covariate_of_a_patient_who_is_forty_sds_out(secret, values, positive):
    """From the estimate that they move, or from the residual squares, which fall by their leverage."""
    sums, wide = draft(HIV if secret == "hiv" else AGE), VARIABLES | {"y": api.Number(range=(-100, 100))}
    scenes = (
        {"variables": wide, "patients": 120, "positive": positive, secret: values[seed % 2]} for seed in range(DRAWS)
    )
    cohorts = [site(seed, y=60, **scene) for seed, scene in enumerate(scenes)]

    def figures(matrices):
        fits = [best_contrast(each[0]) for each in matrices]
        return np.array([[fit[2], *(each[:2] @ fit @ fit)] for fit, each in zip(fits, matrices, strict=True)]).T

    sent = figures([sent_matrices(sums, cohort, seed=seed) for seed, cohort in enumerate(cohorts)])
    assert max(map(best_cut, sent)) <= LIMIT < best_cut(figures([true_matrices(sums, one) for one in cohorts])[0])


def test_a_count_from_noise_that_follows_a_far_fit():
    """With a huge variance between patients the fit looks near, and the score there is the count times its distance."""
    patient = specialised.RandomEffects(columns=(ONE,), covariance=[[1e4]], patterns=[[[1]]])
    sums = draft(HIV, patient=patient, coefficients=[0, 0, 60])

    def count(matrix):
        score = matrix @ [60 * 30 / 200, 0, -60, 1] * 1e4 / -60
        return round((score[2] - score[0] * 30 / 200) / (1 - 30 / 200))

    cohorts = [site(seed, positive=30) for seed in range(60)]
    assert {count(true_patients(sums, cohort).sums) for cohort in cohorts} == {30}
    counts = [count(sent_matrices(sums, cohort, seed=seed)[0]) for seed, cohort in enumerate(cohorts)]
    assert np.mean(np.equal(counts, 30)) <= MAX_EXACT


@pytest.mark.parametrize("untreated", [0, 1, 10])
def test_two_cuts_that_differ_by_a_few_patients(untreated):
    """In one model or in two, and nobody looks like a few."""
    cohort, first, second = site(0, untreated=untreated), draft(HIV), draft(TREATED)
    difference = (true_matrices(first, cohort) - true_matrices(second, cohort))[0, 2, -1]
    theirs = cohort.train.values["y"][cohort.train.values["hiv"] != cohort.train.values["treated"]]
    each_visit = outcome_weights(true_patients(first, cohort), PATTERNS)[0, 0, :3]
    assert difference == pytest.approx((theirs.reshape(-1, 3) @ each_visit).sum() / 4)

    assert examine(draft(HIV, TREATED), cohort) == (None, {"leverage"})
    release = announcing(cohort, first, second)
    sent_matrices(first, cohort, **release)
    assert examine(second, cohort, complete=frozenset(VARIABLES), **release) == (None, {"leverage"})
    assert examine(second.replace(blurred=False), cohort)[0].figures.variances.min() > 0  # the site still counts


def test_a_count_from_noise_that_follows_two_fits():
    """Each set of sums gives the true score at its coefficients, and two scores differ by a count times their gap."""
    coefficients = np.array([[0, 0.01, 0], [0, 0.01, 0.5]])
    drafts, cohort = [draft(HIV, coefficients=each) for each in coefficients], site(0)
    of_patient = true_matrices(drafts[0], cohort)[0, 2, 2] / 70

    def count(matrices):
        scores = [sums[0] @ np.append(-declared, 1) for sums, declared in zip(matrices, coefficients, strict=True)]
        gap = scores[0] - scores[1]
        return round((gap[2] - gap[0] * 70 / 200) / (0.5 * of_patient * (1 - 70 / 200)))

    assert count([true_matrices(sums, cohort) for sums in drafts]) == 70
    counts = []
    for seed in range(60):
        release = {"seed": seed, "turns": {}}
        counts.append(count([sent_matrices(one, cohort, question=n, **release) for n, one in enumerate(drafts)]))
    assert np.mean(np.equal(counts, 70)) <= MAX_EXACT


def test_later_sums_keep_the_first_ones_weights():
    """Otherwise they would differ by the patient who was weighted down in one of them."""
    plain, crossed = draft(AGE, HIV), draft(AGE, HIV, modelling.Product(factors=(HIV, AGE)))
    cohort, gaps = site(0, age=95, hiv=1), []
    for seed in range(20):
        release = announcing(cohort, crossed, seed=seed)
        first, second = (sent_matrices(one, cohort, question=n, **release) for n, one in enumerate((plain, crossed)))
        gaps.append(first[0, 2, 2] / second[0, 2, 2] - 1)
    assert abs(np.mean(gaps)) < 0.02 and first[0, 2, 2] < 0.8 * true_matrices(plain, cohort)[0, 2, 2]
    release = {"turns": {}}  # a term that the site has not tried
    sent_matrices(plain, cohort, **release)
    assert examine(crossed, cohort, complete=frozenset(VARIABLES), **release) == (None, {"leverage"})


def test_sums_of_two_outcomes_from_one_column():
    first, second = draft(HIV), draft(HIV, outcome=AGE)
    for related, rules in (({}, set()), ({"age": ["y"]}, {"leverage"})):
        release = {"turns": {}, "related": related}
        sent_matrices(first, site(0), **release)
        assert examine(second, site(0), complete=frozenset(VARIABLES), **release)[1] == rules
