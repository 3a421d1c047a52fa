"""What every regression-like method shares, as `api.modelling`.

`Terms` turns a list of predictors into columns, with each `Spline` and `Product`, and `build` makes their matrix. A
`Criterion` selects patients. `Fitting` takes a `Glm` from its first totals to its estimates. Another likelihood, such
as Cox's, uses the parts: `draw_table`, `maximise` and `sandwich`. `coefficients`, `tests`, `coefficient_table` and
`forest_plot` report any of them.
"""

from wardgate.modelling.eligibility import check_criterion
from wardgate.modelling.fitting import Fitting, ShutLock
from wardgate.modelling.glm_denoising import COLLINEAR
from wardgate.modelling.glm_diagnostics import UNKNOWN_DISTANCE
from wardgate.modelling.inference import Coefficient, WaldTest, coefficient, coefficients, contrast, tests, wald_test
from wardgate.modelling.optimiser import (
    PRIOR_SD,
    Objective,
    carried,
    floored,
    matching,
    maximise,
    newton,
    noise_in_form,
    sandwich,
    shrunk,
    unexplained,
    without_effect,
)
from wardgate.modelling.pooled import fit_pooled, fit_pooled_cox
from wardgate.modelling.presenting import (
    Line,
    beside_pooled,
    coefficient_table,
    forest_plot,
    label_in_words,
    lines,
    p_equals,
    per_step,
    spell_estimate,
)
from wardgate.modelling.stand_in import StandIn, Variables, check_steepness, draw_table
from wardgate.modelling.subgroups import Subgroups, subgroup_blocks, subgroup_effects, with_interaction
from wardgate.modelling.sums import Sums
from wardgate.modelling.terms import (
    INTERCEPT,
    Knots,
    Predictors,
    Terms,
    as_terms,
    check_predictors,
    factors_in,
    is_level,
    names_in,
)
from wardgate_gate.arrays import sigmoid
from wardgate_gate.cohort.criteria import Criterion
from wardgate_gate.models.columns import Product, Spline, build

__all__ = [
    "COLLINEAR",
    "INTERCEPT",
    "PRIOR_SD",
    "UNKNOWN_DISTANCE",
    "Coefficient",
    "Criterion",
    "Fitting",
    "Knots",
    "Line",
    "Objective",
    "Predictors",
    "Product",
    "ShutLock",
    "Spline",
    "StandIn",
    "Subgroups",
    "Sums",
    "Terms",
    "Variables",
    "WaldTest",
    "as_terms",
    "beside_pooled",
    "build",
    "carried",
    "check_criterion",
    "check_predictors",
    "check_steepness",
    "coefficient",
    "coefficient_table",
    "coefficients",
    "contrast",
    "draw_table",
    "factors_in",
    "fit_pooled",
    "fit_pooled_cox",
    "floored",
    "forest_plot",
    "is_level",
    "label_in_words",
    "lines",
    "matching",
    "maximise",
    "names_in",
    "newton",
    "noise_in_form",
    "p_equals",
    "per_step",
    "sandwich",
    "shrunk",
    "sigmoid",
    "spell_estimate",
    "subgroup_blocks",
    "subgroup_effects",
    "tests",
    "unexplained",
    "wald_test",
    "with_interaction",
    "without_effect",
]
