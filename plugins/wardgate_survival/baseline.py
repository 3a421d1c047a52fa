"""The baseline hazard: a start for a shared one, and the network's own for the model file."""

from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate_survival.fitting import Fit
from wardgate_survival.life_table import LifeTable
from wardgate_survival.messages import RiskTask

MAX_BANDS = 8
_EVENTS_A_KNOT = 50


def event_quantiles(
    table: LifeTable, time: api.Number, parts: int, cause: int | slice = slice(None)
) -> tuple[float, ...]:
    """Round times, inside follow-up, that divide the events about equally."""
    events = np.atleast_2d(table.events[cause]).sum(axis=0)
    cumulative = np.maximum.accumulate(np.append(0, np.cumsum(events)))
    times = np.interp(cumulative[-1] * np.arange(1, parts) / parts, cumulative, table.edges)
    return tuple(sorted({at for at in map(time.nearest_round, times) if time.range[0] < at < table.edges[-1]}))


def _exposure(table: LifeTable) -> api.Array:
    return np.maximum(table.at_risk - table.events.sum(axis=0) / 2, 0) * np.diff(table.edges)


def sharing_baseline(fit: Fit, table: LifeTable, name: str, time: api.Number, k: int) -> Fit:
    """The stratified fit so far, with a spline of the log hazard that starts from the life table's."""
    cause, bins = fit.model.cause - 1, table.followed(k)
    knots = event_quantiles(table, time, int(min(table.events[cause].sum() // _EVENTS_A_KNOT, 4)) + 1, cause)
    splines = [api.Spline(variable=name, knots=knots, index=index) for index in range(len(knots) + 1)]
    middles = np.maximum((table.edges[1:] + table.edges[:-1])[bins] / 2, time.range[0])
    design = api.build([api.One(), *splines], api.Rows.of({name: time}, {name: middles}))
    events, exposure = table.events[cause, bins], _exposure(table)[bins]
    rate = max(events.sum(), 1) / max(exposure.sum(), 1e-9)
    # One Newton step from a constant hazard, held back a little.
    found = np.linalg.solve(
        design.T * (rate * exposure) @ design + np.eye(design.shape[1]), (events - rate * exposure) @ design
    )
    found[0] += np.log(rate) - fit.means @ fit.model.coefficients + fit.spread**2 / 2
    coefficients = api.rounded([found[0], *fit.model.coefficients[1:], *found[1:]])
    model = fit.model.replace(
        columns=(*fit.model.columns, *splines), coefficients=coefficients, shared=True, middle=None
    )
    return Fit(model=model, means=fit.means, spread=fit.spread)


def _network(fit: Fit, size: int, asked_spread: float) -> api.Network:
    """The log relative hazard, placed so that the relative hazard averages about 1 among those at risk."""
    weights = fit.model.coefficients[1:size]
    bias = asked_spread**2 / 2 - fit.means[1:size] @ weights
    layer = api.Layer(weights=weights[None], bias=api.rounded([bias]))
    return api.Network(inputs=fit.model.columns[1:size], layers=(layer,))


def risk_task(fits: Sequence[Fit], size: int, table: LifeTable, time: api.Number, k: int) -> RiskTask:
    """Breslow's baseline needs the mean relative hazard of those at risk. More patients allow finer sums."""
    events, followed = table.events.sum(), table.followed(k)
    until = table.edges[followed.stop] if followed else table.edges[-1]
    inner = event_quantiles(table, time, int(np.clip(events // 100, 1, MAX_BANDS)))
    ends = {float(table.edges[np.abs(table.edges - at).argmin()]) for at in inner}
    bands = (0, *sorted(at for at in ends if 0 < at < until), until)
    spreads = [round(min(fit.spread, 3), 3) for fit in fits]
    largest = min(np.exp(max(spreads) * np.clip(np.log10(max(events, 1)), 2, 4)), max(table.patients / 50, 3))
    return RiskTask(
        models=tuple(_network(fit, size, spread) for fit, spread in zip(fits, spreads, strict=True)),
        spreads=tuple(spreads),
        bands=bands,
        scale=round(max(largest - 1, 1) * np.sqrt((len(bands) - 1) * len(fits)), 3),
    )


def risk_values(task: RiskTask, follow_up: api.FollowUp, rows: api.Rows) -> api.Array:
    """For each patient: their relative hazard less 1, times the share of each band that they were at risk for."""
    counted = ~np.any([rows.lacks(name) for name in follow_up.uses], axis=0)
    for criterion in follow_up.only:
        counted &= criterion.met_by(rows)
    enters, leaves, _ = follow_up.of(own := rows.take(counted))
    bands, values = np.array(task.bands), np.zeros((len(rows), len(task.models), MAX_BANDS))
    seen = (
        np.clip(leaves[:, None], bands[:-1], bands[1:]) - np.clip(enters[:, None], bands[:-1], bands[1:])
    ) / np.diff(bands)
    for cause, model in enumerate(task.models):
        values[counted, cause, : len(bands) - 1] = seen * np.expm1(np.minimum(model.raw(own), 30))[:, None]
    return values.reshape(len(rows), len(task.models) * MAX_BANDS) / task.scale


def predictor(
    fits: Sequence[Fit],
    size: int,
    task: RiskTask,
    sums: api.Array,
    table: LifeTable,
    follow_up: api.FollowUp,
    by: float,
    k: int,
) -> api.Predictor | None:
    """The baseline is the whole network's, so a risk is that of an average site."""
    if not (bins := table.followed(k)) or bins.start:
        return None
    edges, exposure, bands = table.edges[: bins.stop + 1], _exposure(table)[bins], np.array(task.bands)
    middles = (edges[1:] + edges[:-1]) / 2
    band = np.minimum(np.searchsorted(bands, middles) - 1, len(bands) - 2)
    seen = np.maximum(np.bincount(band, exposure, len(bands) - 1), 1e-9)
    centres = np.maximum.accumulate(np.bincount(band, exposure * middles, len(seen)) / seen)
    means = 1 + sums.reshape(len(fits), -1)[:, : len(seen)] * task.scale * np.diff(bands) / seen
    risks = table.events[:, bins] / table.at_risk[bins]
    any_cause = np.clip(risks.sum(axis=0), -0.9, 0.99)
    hazards = risks * np.divide(-np.log1p(-any_cause), any_cause, out=np.ones(len(bins)), where=any_cause != 0)
    hazards /= [np.interp(middles, centres, np.maximum(mean, 0.1)) for mean in means]
    cumulative = np.pad(np.cumsum(hazards, axis=1), ((0, 0), (1, 0)))
    # Noise can make it fall, so it is put midway between the nearest rising curves above and below.
    rising = (
        np.maximum.accumulate(cumulative, axis=1) + np.minimum.accumulate(cumulative[:, ::-1], axis=1)[:, ::-1]
    ) / 2
    rising[:, 0] = 0
    baseline = api.Baseline(
        time=follow_up.time, times=edges, hazards=api.rounded(np.maximum(rising, 0), 9), by=min(by, edges[-1])
    )
    models = tuple(_network(fit, size, spread) for fit, spread in zip(fits, task.spreads, strict=True))
    inputs = frozenset[str]().union(*(model.uses for model in models))
    return api.Predictor(
        outcome=follow_up.event, link="log", models=models, baseline=baseline, complete=tuple(sorted(inputs))
    )
