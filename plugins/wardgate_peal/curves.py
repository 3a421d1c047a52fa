"""Predicted courses over time, with 95% bands."""

from collections.abc import Mapping

import numpy as np

from wardgate.api import Array, Line, Number, Panel, Points, Rows, modelling
from wardgate_peal.terms import Terms

POINTS = 41
Z95 = 1.959964


def profile_over(terms: Terms, times: Array, values: Mapping[str, Array | float]) -> Rows:
    """Rows at these times, with the covariates given as constants or for each time."""
    variables, options = terms.design.variables, terms.options
    given = {**values, options.time: times, options.outcome: terms.scale.origin}
    types = {name: float if isinstance(variables[name], Number) else np.uint8 for name in given}
    return Rows.of(variables, {name: np.full(times.shape, value).astype(types[name]) for name, value in given.items()})


def columns_at(terms: Terms, rows: Rows) -> Array:
    """W. In a profile the outcome is at its centre, so that a contrast gives minus the prediction."""
    return modelling.build((*terms.columns, terms.outcome), rows)


def curve(terms: Terms, label: str, times: Array, predicted: Array, variances: Array) -> Line:
    """`predicted` and `variances` are on the scale of W."""
    middle = terms.scale.origin + terms.scale.spread * predicted
    margin = Z95 * terms.scale.spread * np.sqrt(variances.clip(0))
    band = (tuple((middle - margin).tolist()), tuple((middle + margin).tolist()))
    return Line(label=label, x=tuple(times.tolist()), y=tuple(middle.tolist()), band=band)


def mean_curve(terms: Terms, label: str, times: Array, columns: Array, contrast: Array, covariance: Array) -> Line:
    return curve(terms, label, times, -columns @ contrast, ((columns @ covariance) * columns).sum(axis=1))


def axis_label(terms: Terms, name: str) -> str:
    unit = getattr(terms.design.variables[name], "unit", "")
    return f"{terms.design.label(name)}, {unit}" if unit else terms.design.label(name)


def course_panel(terms: Terms, *marks: Line | Points) -> Panel:
    options = terms.options
    return Panel(x_label=axis_label(terms, options.time), y_label=axis_label(terms, options.outcome), marks=marks)
