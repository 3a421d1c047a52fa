"""Attacks that still work through the gate. Delete an entry with its fault, and its test is then collected."""

from wardgate_gate.statistics.cox import Cox
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.network import Weights
from wardgate_gate.statistics.regression import Regression
from wardgate_gate.statistics.variances import Variances

_EMPTY_CELL = "the lock on two levels opens for an empty cell, which shows where a thin level's patient is"
_OWN_SHARE = "its noise follows the furthest patient's share, so a guess about them is right over 70% of the time"
_CROSSINGS = {(Cox, "total"): _EMPTY_CELL, (Regression, "total"): _EMPTY_CELL}

# A test in test_every_kind.py → (kind, route) → why it fails.
NOT_STOPPED = {
    "test_a_hairline_bin": _CROSSINGS,
    "test_a_missing_code": {(Variances, "site"): _OWN_SHARE},
    "test_a_second_study_with_one_more_patient": {(Variances, "site"): _OWN_SHARE},
    "test_a_steep_poisson_model": {(Weights, "site"): "its noise covers a residual of 1, and a mean has no bound"},
    "test_everyone_minus_two_bands": _CROSSINGS,
    "test_two_models_that_differ_for_one": _CROSSINGS,
    "test_visits_counted_as_people": {
        **_CROSSINGS,
        (CrossProducts, "total"): _EMPTY_CELL,
        (Variances, "site"): _OWN_SHARE,
    },
}
