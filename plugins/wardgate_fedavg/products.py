"""Sums of products of the inputs and the outcome, whose noise follows the patients' spread and not the study's ranges.

A site's summaries say little of a number that fills a sliver of its range. So the coordinator sends its guess at each
centre and scale, and gets bounded sums in those units. Each exchange sharpens the guess for the next.
"""

import numpy as np

from wardgate import api
from wardgate.api import modelling
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.scaling import Scaling

MAX_CELLS = 2**24  # of a site's patients × products
USUAL_CORRELATION = 0.3  # the SD of a prior
MIN_EIGENVALUE = 0.05  # of the correlations, since noise could leave a direction with no spread
# Whatever scales the coordinator sends, no patient's value may overflow: the gate's refusal would tell on them.
_MIN_SCALE, _MAX_STANDARDISED = 1e-12, 1000


class Products(api.Record):
    """What the latest sums show."""

    moments: api.Floats  # the mean of x·x′, for a constant and then the inputs
    outcome_sd: float  # in the units of the model's targets


def _pairs(layout: Layout) -> tuple[api.Array, api.Array]:
    """Of a constant, the inputs and the outcome."""
    left, right = np.triu_indices(len(layout.inputs) + 2)
    return left, right


def slot(layout: Layout, exchanges: tuple[int, ...]) -> api.Slot:
    gaps = sum(isinstance(column, api.Level) and column.level is None for column in layout.inputs)
    return api.Slot(
        kind="open-sums",
        purpose="Sums over the patients, for the averages, spreads and correlations of the model's variables",
        variables=layout.variables,
        exchanges=exchanges,
        required=False,
        total=True,
        shape=_pairs(layout)[0].shape,
        norm=3 + len(layout.inputs) - gaps,  # a little over a usual patient's length
    )


def is_affordable(layout: Layout, summary: api.summaries.Summary) -> bool:
    return bool(summary.sizes.max(initial=0) * len(_pairs(layout)[0]) <= MAX_CELLS)


def draft(layout: Layout, cohort: api.Cohort, scaling: Scaling) -> api.OpenSums:
    """`scaling` is of the inputs and then the outcome. A patient's products depend on no other patient."""
    rows, (left, right) = layout.rows_of(cohort), _pairs(layout)
    centred = np.column_stack([modelling.build(layout.inputs, rows), layout.targets(rows)]) - scaling.centres
    standard = (centred / np.maximum(scaling.scales, _MIN_SCALE)).clip(-_MAX_STANDARDISED, _MAX_STANDARDISED)
    columns, values = np.column_stack([np.ones(len(rows)), standard]), np.zeros((cohort.train.patients, len(left)))
    values[: len(rows)] = columns[:, left] * columns[:, right]
    return api.OpenSums(values=values)


def read(layout: Layout, total: api.OpenSumsOutput, scaling: Scaling, design: api.Array) -> Products:
    """The synthetic patients in `design` give each level's share, and whatever is lost in the noise."""
    patients = max(total.sums.values[0], total.patients / 2, 1)  # those whom the gate scaled down count for less
    second, noise = np.zeros((len(scaling.scales) + 1,) * 2), total.sums.variances[0] / patients**2
    second[_pairs(layout)] = second[_pairs(layout)[::-1]] = total.sums.values / patients
    found = second[1:, 1:] - np.outer(second[0, 1:], second[0, 1:])
    guess = scaling.apply(np.column_stack([design, np.full(len(design), scaling.centres[-1])]))
    is_number = np.array([*(isinstance(column, api.Value) for column in layout.inputs), True])

    means = np.where(is_number, second[0, 1:] / (1 + noise), guess.mean(axis=0))
    # A variance that is lost in its noise must not be taken for a tiny one.
    variances = np.maximum(found.diagonal(), np.sqrt(noise))
    sds = np.sqrt(np.where(is_number, variances, guess.var(axis=0))) + _MIN_SCALE
    sizes, guessed_sds = np.outer(sds, sds), guess.std(axis=0) + _MIN_SCALE
    trust = 1 / (1 + noise / (USUAL_CORRELATION * sizes) ** 2)
    correlations = trust * found / sizes + (1 - trust) * np.cov(guess.T) / np.outer(guessed_sds, guessed_sds)
    np.fill_diagonal(correlations, 1)
    covariances = sizes * modelling.floored(correlations, np.eye(len(sds)), MIN_EIGENVALUE)

    means = np.append(1, scaling.centres + means * scaling.scales)
    moments = np.outer(means, means)
    moments[1:, 1:] += covariances * np.outer(scaling.scales, scaling.scales)
    outcome_sd = float(api.rounded(sds[-1] * scaling.scales[-1], 8))
    return Products(moments=api.rounded(moments[:-1, :-1], 10), outcome_sd=outcome_sd)
