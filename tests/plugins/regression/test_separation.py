"""A large level in which nobody has the outcome."""

import numpy as np
import pytest
import statsmodels.api as sm

from tests.support.regressions import VARIABLES, cohorts_of, run
from wardgate import api

SIZE = 1500


def fitted(share, **options):
    rng = np.random.default_rng(0)
    stage, treated = rng.choice(3, SIZE, p=[(1 - share) / 2] * 2 + [share]), rng.integers(2, size=SIZE)
    visits = rng.poisson(np.exp(0.5 - 0.4 * treated) * (stage < 2))
    values = {"stage": stage, "treated": treated, "visits": visits, "death": 1 * (visits > 1)}
    cohorts = cohorts_of(values | {"site": np.arange(SIZE) // 300}, {name: VARIABLES[name] for name in values})
    return run(cohorts, accept=True, predictors=["treated", "stage"], **options)[1].result, values


@pytest.mark.parametrize("family", ["logistic", "poisson"])
@pytest.mark.parametrize(("share", "site"), [(0.5, "none"), (0.25, "fixed"), (0.25, "random")])
def test_it_is_named_where_it_would_spoil_the_other_terms(family, share, site):
    with pytest.raises(api.Refusal, match="patients with stage = III have the same"):
        fitted(share, family=family, site=site)


def test_otherwise_the_other_terms_are_those_of_the_other_patients():
    result, values = fitted(0.25)
    kept = values["stage"] < 2
    columns = np.column_stack([np.ones(SIZE), values["treated"], values["stage"]])[kept]
    pooled = sm.Logit(values["death"][kept], columns).fit(disp=0)
    assert result.coefficients[1].estimate == pytest.approx(pooled.params[1], abs=0.5 * pooled.bse[1])
    assert "stage[III]" in result.thin
