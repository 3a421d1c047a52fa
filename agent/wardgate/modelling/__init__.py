"""What every regression-like method shares, as `api.modelling`.

`Terms` turns a list of predictors into columns. `Fitting` takes a `Glm` from its first totals to its estimates. Another
likelihood, such as Cox's, uses the parts: `draw_table`, `maximise` and `covariance`. `coefficients`, `tests`,
`coefficient_table` and `forest_plot` report any of them.
"""

from wardgate.modelling.eligibility import check_criterion
from wardgate.modelling.fitting import Fitting
from wardgate.modelling.inference import Coefficient, WaldTest, coefficient, coefficients, tests, wald_test
from wardgate.modelling.optimiser import Objective, covariance, floored, matching, maximise, shrunk
from wardgate.modelling.pooled import fit_pooled
from wardgate.modelling.presenting import Line, coefficient_table, forest_plot, lines, spell_estimate, spell_p
from wardgate.modelling.stand_in import StandIn, draw_table
from wardgate.modelling.sums import Sums
from wardgate.modelling.terms import INTERCEPT, Knots, Predictors, Terms, check_predictors

__all__ = [
    "INTERCEPT",
    "Coefficient",
    "Fitting",
    "Knots",
    "Line",
    "Objective",
    "Predictors",
    "StandIn",
    "Sums",
    "Terms",
    "WaldTest",
    "check_criterion",
    "check_predictors",
    "coefficient",
    "coefficient_table",
    "coefficients",
    "covariance",
    "draw_table",
    "fit_pooled",
    "floored",
    "forest_plot",
    "lines",
    "matching",
    "maximise",
    "shrunk",
    "spell_estimate",
    "spell_p",
    "tests",
    "wald_test",
]
