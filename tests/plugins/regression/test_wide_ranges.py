"""A number whose declared range is hundreds of times its SD."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from tests.support import regressions, survival
from wardgate import api

SIZE = 900
FAMILIES = {"logistic": ("death", sm.families.Binomial()), "poisson": ("visits", sm.families.Poisson())}


def fitted(family, top, slope):
    """The marker's coefficient, and that of the pooled rows with its standard error."""
    rng = np.random.default_rng(0)
    marker = rng.normal(10, 1, SIZE).round(2)
    risks, ends = np.exp(slope * (marker - 10)), rng.uniform(5, 60, SIZE)
    times = 50 * rng.exponential(size=SIZE) / risks
    values = {"site": np.arange(SIZE) // 300, "marker": marker, "months": np.minimum(times, ends).round(2)}
    values |= {"death": 1 * (times <= ends), "visits": rng.poisson(risks)}
    variables = {name: api.Number(range=(0, high)) for name, high in (("marker", top), ("months", 60), ("visits", 30))}
    variables["death"] = api.Category(levels=("no", "yes"))
    if family == "cox":
        _, done, _ = survival.analyse(pd.DataFrame(values), variables=variables, event="death", predictors=["marker"])
        result = done.result.models[0]
        pooled = sm.PHReg(values["months"], marker - 10, values["death"], strata=values["site"], ties="efron").fit()
    else:
        cohorts, (outcome, distribution) = regressions.cohorts_of(values, variables), FAMILIES[family]
        result = regressions.run(cohorts, accept=True, family=family, predictors=["marker"])[1].result
        pooled = sm.GLM(values[outcome], sm.add_constant(marker), family=distribution).fit()
    return result.coefficients[-1], pooled.params[-1], pooled.bse[-1]


@pytest.mark.parametrize("family", [*FAMILIES, "cox"])
def test_the_estimate_is_the_pooled_one_or_the_range_is_named(family):
    found, estimate, error = fitted(family, 300, 0.5)
    assert found.term == "marker" and (found.estimate, found.se) == pytest.approx((estimate, error), abs=0.05 * error)
    with pytest.raises(api.Refusal, match="The range of marker, 0 to 1000, is far wider than its values"):
        fitted(family, 1000, 0.5)
