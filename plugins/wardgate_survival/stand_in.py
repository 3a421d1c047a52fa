"""Synthetic rows like a Cox model's patients, whose likelihood supplies what the totals' two derivatives lack."""

from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate.api import modelling
from wardgate_survival.sums import NOISE_SDS, Sums


def moments_of(sums: Sums, score: api.Array) -> api.Array:
    """The mean of x·x′ among those at risk, in the model's columns. Under noise, or for no score, among the events."""
    events, given = sums.total_events, sums.information
    min_share, is_usable = min(1 / events, 0.1), sums.score.exact | (sums.is_level & sums.score.exact.any())
    means = (sums.events.values - np.where(is_usable, score, 0)) / events
    means = np.where(sums.is_level, np.clip(means, min_share, 1 - min_share), means)
    means[0] = 1
    # A noisy correlation is believed only as far as it is plausible.
    sizes = np.maximum(given.values.diagonal(), 1)
    moments = modelling.shrunk(given, np.diag(sizes), 2 * sizes) / events + np.outer(means, means)
    min_squares = means**2 + np.sqrt(given.variances.diagonal()) / events
    moments[(sums.categories == sums.categories[:, None]) & (sums.categories != "") & ~given.exact] = 0  # never meet
    np.fill_diagonal(moments, np.where(sums.is_level, means, np.maximum(moments.diagonal(), min_squares)))
    moments[0] = moments[:, 0] = means
    return np.asarray(sums.change_with_constant.T @ moments @ sums.change_with_constant)


def stratified(
    variables: modelling.Variables, columns: Sequence[api.Column], sums: Sums, score: api.Array
) -> tuple[api.Array, api.Array]:
    """Rows like those at risk, in the gate's columns, and their weights."""
    table = modelling.draw_table(variables, columns, moments_of(sums, score), _min_share(sums))
    return modelling.build(sums.columns, table.rows), table.weights


def shared(
    variables: modelling.Variables, columns: Sequence[api.Column], sums: Sums, moments: api.Array, times: api.Array
) -> tuple[api.Array, api.Array]:
    """Rows like the events, from a stratified round's `moments` and the events' `times`, and their weights.

    A full likelihood's own sums would spoil the table, by their noise and by their splines of time.
    """
    size, given = len(moments), sums.in_own_columns(sums.information.values)
    noise, events = np.sqrt(sums.change.T**2 @ sums.information.variances.diagonal()), max(given[0, 0], 1)
    variances = ((given.diagonal() - NOISE_SDS * noise) / events - (given[0] / events) ** 2)[:size]
    is_number = [not modelling.is_level(column) for column in columns[:size]]
    between_sites = np.maximum(variances - (moments.diagonal() - moments[0] ** 2), 0) * is_number
    table = modelling.draw_table(variables, columns[:size], moments + np.diag(between_sites), _min_share(sums))
    (time,) = columns[-1].uses
    rows = table.rows.with_values({time: np.resize(times, len(table.rows))})
    return modelling.build(sums.columns, rows), table.weights


def _min_share(sums: Sums) -> float:
    return min(sums.k / sums.total_events, 0.1)
