import numpy as np
import pytest

from tests.support.cohorts import context_of, make_cohort, masked_parts, roomy_slot, total
from tests.support.regressions import OUTCOMES, VARIABLES, cohorts_of, patients, rounds_of, terms_of
from wardgate import api
from wardgate.api import specialised
from wardgate.modelling import Fitting, Sums

COLUMNS = terms_of(("age", "stage", ("age", "sex"), "sex")).columns
FURTHER = {"linear": (-1.0,), "negative-binomial": (0.5,), "ordinal": (1.0, 2.5)}
WEIGHTS = specialised.Propensity(treatment="treated", columns=COLUMNS[:2], coefficients=[0, 3], max_weight=10)


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize(
    "fields",
    [
        {"clusters": "patients"},
        {"clusters": "sites", "max_site_score": 3},
        {"site": "fixed", "clusters": "patients"},
        {"site": "random", "site_variance": 0.5},
        {"weights": WEIGHTS, "clusters": "patients"},
    ],
    ids=lambda fields: " ".join(fields),
)
def test_one_patient_moves_no_block_past_its_sensitivity(family, fields):
    rng, values = np.random.default_rng(0), patients(40, 0)
    model = specialised.Glm(
        family=family,
        outcome=OUTCOMES[family],
        columns=COLUMNS,
        coefficients=rng.normal(0, 0.7, len(COLUMNS)),
        further=FURTHER.get(family, ()),
        cap=4,
        **fields,
    )
    draft, sums = specialised.Regression(models=(model,)), []
    for _ in range(6):
        for name, variable in VARIABLES.items():
            values[name][0] = rng.choice(getattr(variable, "range", None) or (0, len(variable.levels) - 1))
        blocks = draft.blocks(context_of(make_cohort(VARIABLES, values), roomy_slot(draft), route="added"))[1]
        sums.append([block.sums / block.sensitivity for block in blocks])
    for block, each in zip(blocks, zip(*sums, strict=True), strict=True):
        assert np.linalg.norm(np.array(each) - np.array(each)[:, None], axis=2).max() <= 1 + 1e-9, block.name


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize("site", ["fixed", "random"])
def test_nor_do_they_through_a_sites_intercept_at_extreme_values_and_coefficients(family, site):
    rng = np.random.default_rng(1)

    def extreme(name, size=None):
        return rng.choice(getattr(VARIABLES[name], "range", None) or (0, len(VARIABLES[name].levels) - 1), size)

    for trial in range(12):
        size, further = (
            rng.choice([1, 3, 8, 100]),
            {"linear": [rng.uniform(-5, 3)], "negative-binomial": [rng.random()]},
        )
        values = {name: column[:size] for name, column in patients(100, trial).items()}
        for name in rng.choice(list(VARIABLES), 6):
            values[name][:] = extreme(name, rng.choice([1, size]))
        model = specialised.Glm(
            family=family,
            outcome=OUTCOMES[family],
            columns=COLUMNS,
            coefficients=rng.normal(0, rng.choice([0.1, 1, 5]), len(COLUMNS)),
            further=tuple(further.get(family, FURTHER.get(family, ()))),
            cap=10 ** rng.uniform(-1, 1.5),
            site=site,
            site_variance=10 ** rng.uniform(-3, 2),
            clusters=None if site == "random" else ("patients", "sites")[trial % 2],
        )
        draft, sums = specialised.Regression(models=(model,)), []
        for _ in range(4):
            for name in VARIABLES:
                values[name][0] = extreme(name)
            context = context_of(make_cohort(VARIABLES, values), roomy_slot(draft), route="total", members=3)
            sums.append([block.sums / block.sensitivity for block in draft.blocks(context)[1]])
        for each in map(np.array, zip(*sums, strict=True)):
            assert np.linalg.norm(each - each[:, None], axis=2).max() <= 1 + 1e-9


def test_a_prediction_model_keeps_patients_who_lack_a_predictor():
    values = patients(3000, 1)
    values["age"][::7], values["sex"][::9] = np.nan, 2
    columns = (*terms_of(("age", "sex")).columns, *(api.Level(variable=name, level=None) for name in ("age", "sex")))
    fitting = Fitting.start(VARIABLES, "logistic", "death", columns)
    fitted = rounds_of(fitting, cohorts_of(values), 2, draft={"patients": "with outcome"})[-1]
    design = api.modelling.build(columns, api.Rows.of(VARIABLES, values))
    score = (values["death"] - api.modelling.sigmoid(design @ fitted.model.coefficients)) @ design
    assert fitted.exact
    assert np.abs(fitted.covariance @ score / np.sqrt(fitted.covariance.diagonal())).max() < 0.02


def test_x_y_is_exact_and_a_thin_part_is_noised_once():
    values = patients(1000, 2, stages=(0.5, 0.48, 0.02))
    draft = specialised.Regression(
        models=(Fitting.start(VARIABLES, "logistic", "death", terms_of(("stage",)).columns).asked,)
    )
    first, again = (Sums(total(draft, cohorts_of(values), question=question)) for question in "ab")
    assert first.observed.exact.tolist() == [True, True, False]
    assert first.observed.values[:2].tolist() == [values["death"].sum(), values["death"][values["stage"] == 1].sum()]
    assert first.observed.values[2] == again.observed.values[2]
    assert (first.expected.values != again.expected.values).all()


def test_a_reply_for_thirty_predictors_is_under_a_megabyte():
    rng, two = np.random.default_rng(0), api.Category(levels=("no", "yes"))
    variables = {f"predictor_{at}": two if at % 2 else api.Number(range=(0, 1)) for at in range(30)} | {"death": two}
    cohorts = [make_cohort(variables, {name: rng.integers(2, size=30) for name in variables})] * 3
    names = list(variables)[:30]
    models = [
        Fitting.start(variables, "logistic", "death", terms_of(its, variables=variables).columns).model
        for its in (names, *([name] for name in names))
    ]
    draft = specialised.Regression(models=tuple(model.replace(clusters="patients") for model in models))
    item = next(iter(masked_parts(draft, cohorts, complete=variables)[1].values()))
    assert len(item.output.to_bytes()) < 1_000_000
