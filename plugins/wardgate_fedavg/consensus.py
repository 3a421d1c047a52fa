"""The default for regressions: sites fit exactly, and each weight is averaged by how firmly each site knows it.

Site s sends its weights wₛ, its loss's gradient gₛ there, and an outline Mₛ of its curvature. The coordinator
minimises the sum of the quadratics gₛ′(w − wₛ) + ½(w − wₛ)′Mₛ(w − wₛ). In the next round the site fits again near
that result, with a control variate that cancels its own pull away from it. This is Peaceman–Rachford splitting.
Whatever the outlines miss, the rounds can only come to rest where Σ gₛ = 0, which is the pooled fit.
"""

from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate_fedavg import newton
from wardgate_fedavg.layout import Layout

# Precisions of normal priors, on a level's weight or on one standard deviation of a number.
FIRST_FIT = 2.0
FINE_TUNING = 50.0
FINE_TUNING_INTERCEPT = 4.0
FAINT = 1e-3
LEAST_EIGENVALUE = 0.1


def metric(curvature: api.Curvature, layout: Layout) -> api.Array:
    """The curvature that the outline stands for, as a matrix over all the weights."""
    count, outputs = len(layout.inputs), layout.outputs
    names = np.array([column.variable for column in layout.inputs])
    is_level = np.array([isinstance(column, api.Level) for column in layout.inputs])
    exclusive = (names[:, None] == names) & np.outer(is_level, is_level)
    between = np.zeros((count, count))
    between.flat[curvature.pairs] = curvature.correlations
    matrix = np.zeros((outputs, count + 1, outputs, count + 1))
    for output, (means, variances) in enumerate(zip(curvature.means, curvature.variances, strict=True)):
        spread = np.sqrt(variances)
        odds = np.divide(means, spread, out=np.zeros(count), where=spread > 0)
        correlation = np.where(exclusive, -np.outer(odds, odds), between + between.T)
        np.fill_diagonal(correlation, 1)
        values, vectors = np.linalg.eigh(correlation)
        vectors *= spread[:, None]
        block = np.outer(centre := np.append(means, 1), centre)
        block[:-1, :-1] += vectors * np.maximum(values, LEAST_EIGENVALUE) @ vectors.T
        matrix[output, :, output] = curvature.totals[output] * block
    if outputs > 1:  # only the differences between classes matter
        matrix -= matrix.mean(axis=0, keepdims=True)
        matrix -= matrix.mean(axis=2, keepdims=True)
        matrix *= outputs / (outputs - 1)
    return matrix.reshape(layout.size, -1)


def prior(layout: Layout, variances: api.Array, weights: float, intercept: float) -> api.Array:
    """A number's weight is penalised for each standard deviation, so that the study's choice of scale is harmless."""
    is_level = [isinstance(column, api.Level) for column in layout.inputs]
    scales = np.where(is_level | (variances < 1e-12), 1, variances)
    return np.diag(np.tile(np.append(weights * scales + 1e-9, intercept), layout.outputs))


def fit_at_site(
    sample: api.Sample, layout: Layout, shared: api.Array, previous: api.Array | None, inputs: api.Array
) -> api.Array:
    """`previous` is what this site found when it last trained."""
    free = np.tile(np.append(inputs, True), layout.outputs)
    if previous is None:
        pull = prior(layout, sample.design.var(axis=0), FIRST_FIT, FAINT)
        return newton.minimise(sample, shared, pull, np.zeros(layout.size), free)
    before = api.Response(sample, layout.blank.with_flat(previous))
    pull = metric(api.Curvature.of(before, inputs), layout)
    tilt = -(before.gradient + pull @ (shared - previous))
    return newton.minimise(sample, shared, pull + prior(layout, sample.design.var(axis=0), FAINT, FAINT), tilt, free)


def fine_tune(sample: api.Sample, layout: Layout, shared: api.Array) -> api.Array:
    """The site's own level of risk, and its own effects as far as its patients insist on them."""
    pull = prior(layout, sample.design.var(axis=0), FINE_TUNING, FINE_TUNING_INTERCEPT)
    return newton.minimise(sample, shared, pull, np.zeros(layout.size), np.ones(layout.size, bool))


def agree(
    layout: Layout, sent: Sequence[api.WeightsOutput], shares: Sequence[api.Array]
) -> tuple[list[api.Array], api.Array]:
    """The weights for each way to multiply the sites' losses in `shares`, and the summed curvature of the first."""
    totals, targets = np.zeros((len(shares), layout.size, layout.size)), np.zeros((len(shares), layout.size))
    for output, its_shares in zip(sent, np.transpose(shares), strict=True):
        assert output.curvature
        assert output.gradient is not None
        matrix = metric(output.curvature, layout)
        totals += its_shares[:, None, None] * matrix
        targets += its_shares[:, None] * (matrix @ output.flat - output.gradient)
    moments = totals[0, : (width := len(layout.inputs) + 1), :width] / totals[0, width - 1, width - 1]
    ridge = prior(layout, (np.diag(moments) - moments[-1] ** 2)[:-1], layout.options.ridge or 0, 1e-6)
    tables = np.linalg.solve(totals + ridge, targets[:, :, None]).reshape(len(shares), layout.outputs, width)
    if layout.outputs > 1:  # adding the same to every class changes no prediction
        tables -= tables.mean(axis=1, keepdims=True)
    return [table.ravel() for table in tables], totals[0]


def change(layout: Layout, curvature: api.Array, before: api.Array, after: api.Array) -> float:
    """The root mean square change in the patients' linear predictors, as a share of their spread."""
    is_intercept = layout.penalised == 0
    level = (curvature @ after)[is_intercept]
    spread = after @ curvature @ after - level @ np.linalg.pinv(curvature[is_intercept][:, is_intercept], 1e-9) @ level
    return float(np.sqrt(max((after - before) @ curvature @ (after - before), 0) / max(spread, 1e-12)))
