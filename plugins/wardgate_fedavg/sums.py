"""A regression's sums, shared with the regression method. They fit a regression, and describe any model's inputs."""

from typing import Literal

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.synthetic import ROWS, WIDE, Synthetic, draw, width

MIN_NOISY_PATIENTS = 200  # for each column


def start(layout: Layout) -> modelling.Fitting:
    """Any family's first sums give X′X, which is all that a network needs of them."""
    options, columns = layout.options, (api.One(), *layout.inputs)
    family: Literal["logistic", "poisson", "linear"] = "linear"
    if isinstance(layout.outcome, api.Category):
        family = "logistic"
    elif options.model == "poisson":
        family = "poisson"
    fitting = modelling.Fitting.start(layout.design.variables, family, options.outcome, columns)
    # This keeps the noise of a tiny level out of the other sums, which helps predictions too.
    return fitting.replace(ridge=options.ridge or 0, for_inference=True)


def draft(layout: Layout, asked: specialised.Glm) -> specialised.Regression:
    """The site takes only the numbers from the task, so that the model is the one that it accepted."""
    model = start(layout).model.replace(coefficients=asked.coefficients, further=asked.further, cap=asked.cap)
    return specialised.Regression(models=(model,), patients="with outcome")


def first_fit(layout: Layout, sums: modelling.Sums, sites: int, summary: api.summaries.Summary) -> modelling.Fitting:
    """From the first total. An input with too few patients behind it keeps a weight of zero.

    Where that is a category's first level, the other levels add up to the intercept and the fit would follow the noise.
    So the commonest level becomes the reference.
    """
    variables = layout.design.variables
    fitting = start(layout).advance(variables, sums, sites)
    if is_too_noisy(layout, fitting, summary):
        assert fitting.first
        first = fitting.first.replace(moments=_shrunk_moments(layout, fitting, sums, summary))
        return fitting.replace(first=first, unlearned=())
    synthetic = Synthetic.from_moments(layout, fitting, sums.k)
    # A fitting's first column is the intercept, so each input's is one further on.
    commonest = layout.commonest_levels(synthetic.thin_references, fitting.moments[0, 1:])
    references = tuple(position + 1 for position in commonest.values())
    held = (np.flatnonzero(~synthetic.supported) + 1).tolist()
    unfitted = start(layout).replace(references=references)
    if references or held:
        fitting = unfitted.advance(variables, sums, sites, held)
    # Inputs that repeat others, as flags for "missing" often do, would spoil the stand-in table and cost an exchange.
    if fitting.collinear:
        fitting = unfitted.advance(variables, sums, sites, [*held, *fitting.collinear])
    return fitting


def is_too_noisy(layout: Layout, fitting: modelling.Fitting | None, summary: api.summaries.Summary) -> bool:
    """A repeat's totals are never exact, and their noise grows with each number's range.

    In a small study, or with a wide range, the sites' own fits then come closer to the pooled one.
    """
    if fitting is None or not fitting.noisy:
        return False
    widest = max(WIDE, *(width(layout, summary, name) for name in layout.variables))
    return fitting.size < MIN_NOISY_PATIENTS * len(fitting.model.columns) * (widest / WIDE) ** 2


def _shrunk_moments(
    layout: Layout, fitting: modelling.Fitting, sums: modelling.Sums, summary: api.summaries.Summary
) -> api.Array:
    """The inputs' moments, drawn toward those of independent predictors as far as they are noise."""
    independent = np.column_stack([np.ones(ROWS), draw(layout, summary, ROWS)])
    sent, columns = len(sums.columns), len(fitting.model.columns)
    squares, information = sums.change[:sent, :columns] ** 2, sums.information
    variances = squares.T @ information.variances[:sent, :sent] @ squares / information.values[0, 0] ** 2
    never = np.zeros(variances.shape, bool)
    sizes = np.append(1, independent.var(axis=0)[1:])
    return modelling.shrunk(
        api.Estimate(fitting.moments, variances, never, never), independent.T @ independent / ROWS, sizes
    )
