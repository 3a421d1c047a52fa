"""A regression's sums, shared with the regression method. They fit a regression, and describe any model's inputs."""

import numpy as np

from wardgate import api
from wardgate.api import modelling
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.synthetic import Synthetic


def start(layout: Layout) -> modelling.Fitting:
    """Any family's first sums give X′X, which is all that a network needs of them."""
    options, columns = layout.options, (api.One(), *layout.inputs)
    if isinstance(layout.outcome, api.Category):
        fitting = modelling.Fitting.start(layout.design.variables, "logistic", options.outcome, columns)
    elif options.model == "poisson":
        fitting = modelling.Fitting.start(layout.design.variables, "poisson", options.outcome, columns)
    else:
        fitting = modelling.Fitting.start(layout.design.variables, "linear", options.outcome, columns)
    return fitting.replace(ridge=options.ridge or 0)


def draft(layout: Layout, asked: api.Glm) -> api.Regression:
    """The site takes only the numbers from the task, so that the model is the one that it accepted."""
    model = start(layout).model.replace(coefficients=asked.coefficients, further=asked.further, cap=asked.cap)
    return api.Regression(models=(model,), patients="with outcome")


def advance(layout: Layout, fitting: modelling.Fitting, total: api.RegressionOutput, sites: int) -> modelling.Fitting:
    """An input with too few patients behind it keeps a weight of zero."""
    variables, sums = layout.design.variables, modelling.Sums(total)
    advanced = fitting.advance(variables, sums, sites)
    if fitting.rounds:
        return advanced
    unsupported = np.flatnonzero(~Synthetic.from_moments(layout, advanced, sums.k).supported) + 1
    return fitting.advance(variables, sums, sites, unsupported.tolist()) if unsupported.size else advanced


def weights_of(fitting: modelling.Fitting) -> api.Array:
    """A network's bias comes last."""
    return np.roll(fitting.model.coefficients, -1)
