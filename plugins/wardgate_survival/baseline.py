"""The baseline hazard: a start for a shared one, and the network's own for the model file."""

from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_survival.fitting import Fit
from wardgate_survival.life_table import LifeTable
from wardgate_survival.messages import RiskTask, State

MAX_BANDS = 8
MAX_KNOTS = 4
_EVENTS_A_KNOT = 50
_EVENT_TIMES = 101
_FULL_WEIGHT = 0.25  # the expected events with which a patient counts as one, in the gate's locks


def event_quantiles(
    table: LifeTable, time: api.Number, parts: int, cause: int | slice = slice(None)
) -> tuple[float, ...]:
    """Round times, inside follow-up, that divide the events about equally."""
    events = np.atleast_2d(table.events[cause]).sum(axis=0)
    cumulative = np.maximum.accumulate(np.append(0, np.cumsum(events)))
    times = np.interp(cumulative[-1] * np.arange(1, parts) / parts, cumulative, table.edges)
    return tuple(sorted({at for at in map(time.nearest_round, times) if time.range[0] < at < table.edges[-1]}))


def _person_time(table: LifeTable) -> api.Array:
    """The person-time in each bin."""
    return np.maximum(table.at_risk - table.events.sum(axis=0) / 2, 0) * np.diff(table.edges)


def _with_open_pieces(knots: Sequence[float], table: LifeTable, cause: int, k: int) -> tuple[float, ...]:
    """A spline is exact only if those who leave in each piece have k events, and k of them carry weight.

    Those who leave early carry little. Tied times may all lie at a bin's end, so a bin counts in that end's piece.
    """
    events = table.events[cause]
    hazards = events / np.maximum(table.at_risk, k)
    carrying = table.leaving * np.clip((hazards.cumsum() - hazards / 2) / _FULL_WEIGHT, 0, 1)
    kept = [0.0]
    for knot in knots:
        inside = (kept[-1] <= table.edges[1:]) & (table.edges[1:] < knot)
        if events[inside].sum() >= 2 * k and carrying[inside].sum() >= 3 * k:
            kept.append(knot)
    return tuple(kept[1:])


def sharing_baseline(fit: Fit, table: LifeTable, name: str, time: api.Number, k: int) -> Fit:
    """The stratified fit so far, with a spline of the log hazard that starts from the life table's."""
    cause, bins = fit.model.cause - 1, table.followed(k)
    knots = event_quantiles(table, time, int(min(table.events[cause].sum() // _EVENTS_A_KNOT, MAX_KNOTS)) + 1, cause)
    knots = _with_open_pieces(knots, table, cause, k)
    splines = [api.modelling.Spline(variable=name, knots=knots, index=index) for index in range(len(knots) + 1)]
    middles = np.maximum((table.edges[1:] + table.edges[:-1])[bins] / 2, time.range[0])
    design = api.modelling.build([api.One(), *splines], api.Rows.of({name: time}, {name: middles}))
    events, person_time = table.events[cause, bins], _person_time(table)[bins]
    rate = max(events.sum(), 1) / max(person_time.sum(), 1e-9)
    # One Newton step from a constant hazard, held back a little.
    found = np.linalg.solve(
        design.T * (rate * person_time) @ design + np.eye(design.shape[1]), (events - rate * person_time) @ design
    )
    without_slopes = np.concatenate([found[:1] + np.log(rate), 0 * fit.model.coefficients[1:], found[1:]])
    found[0] += np.log(rate) - fit.means @ fit.model.coefficients + fit.spread**2 / 2
    coefficients = api.rounded([found[0], *fit.model.coefficients[1:], *found[1:]])
    so_far = np.append(0, np.maximum(table.events[cause], 0.1).cumsum())
    event_times = np.interp((np.arange(_EVENT_TIMES) + 0.5) / _EVENT_TIMES * so_far[-1], so_far, table.edges)
    model = fit.model.replace(
        columns=(*fit.model.columns, *splines), coefficients=coefficients, shared=True, middle=None
    )
    return Fit(
        collinear=fit.collinear,
        moments=fit.moments,
        event_times=event_times,
        model=model,
        means=fit.means,
        spread=fit.spread,
        references=fit.references,
        used_at=without_slopes,
        ask_at=api.rounded([found[0] + fit.ask_at[0], *fit.ask_at[1:], *found[1:]] if fit.ask_at.size else []),
        forecast=fit.forecast,
        surplus=fit.surplus,
        drift=fit.drift,
    )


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


def is_analysed(follow_up: specialised.FollowUp, rows: api.Rows) -> api.Array:
    """Flags the rows that have every variable, and meet the analysis's own criteria."""
    is_complete = [~rows.lacks(name) for name in follow_up.uses]
    return np.all([*is_complete, *(criterion.met_by(rows) for criterion in follow_up.only)], axis=0)


def risk_values(task: RiskTask, follow_up: specialised.FollowUp, rows: api.Rows) -> api.Array:
    """For each patient: their relative hazard less 1, times the share of each band that they were at risk for."""
    counted = is_analysed(follow_up, rows)
    analysed = rows.take(counted)
    enters, leaves, _ = follow_up.of(analysed)
    bands, values = np.array(task.bands), np.zeros((len(rows), len(task.models), MAX_BANDS))
    seen = (
        np.clip(leaves[:, None], bands[:-1], bands[1:]) - np.clip(enters[:, None], bands[:-1], bands[1:])
    ) / np.diff(bands)
    for cause, model in enumerate(task.models):
        values[counted, cause, : len(bands) - 1] = seen * np.expm1(np.minimum(model.raw(analysed), 30))[:, None]
    return values.reshape(len(rows), len(task.models) * MAX_BANDS) / task.scale


def predictor(
    state: State, fits: Sequence[Fit], table: LifeTable, follow_up: specialised.FollowUp, by: float
) -> api.Predictor | None:
    """From each cause's fit. The baseline is the whole network's, so a risk is that of an average site."""
    task, bins = state.risk, table.followed(state.curves.k)
    if not task or not bins or bins.start:
        return None
    edges, risks = table.edges[: bins.stop + 1], table.events[:, bins] / table.at_risk[bins]
    any_cause = np.clip(risks.sum(axis=0), -0.9, 0.99)
    hazards = risks * np.divide(-np.log1p(-any_cause), any_cause, out=np.ones(len(bins)), where=any_cause != 0)
    hazards /= _mean_relative_hazards(task, api.rounded(state.risk_sums), edges, _person_time(table)[bins])
    cumulative = _rising(np.pad(np.cumsum(hazards, axis=1), ((0, 0), (1, 0))))
    baseline = specialised.Baseline(
        time=follow_up.time, times=edges, hazards=api.rounded(cumulative, 9), by=min(by, edges[-1])
    )
    size = len(task.models[0].inputs) + 1
    models = tuple(_network(fit, size, spread) for fit, spread in zip(fits, task.spreads, strict=True))
    return api.Predictor(
        outcome=follow_up.event, link="log", models=models, baseline=baseline, complete=tuple(sorted(models[0].uses))
    )


def _mean_relative_hazards(task: RiskTask, sums: api.Array, edges: api.Array, person_time: api.Array) -> api.Array:
    """Cause × bin, among those at risk: interpolated between the bands that `risk_values` summed over."""
    bands, middles = np.array(task.bands), (edges[1:] + edges[:-1]) / 2
    band = np.minimum(np.searchsorted(bands, middles) - 1, len(bands) - 2)
    in_band = np.maximum(np.bincount(band, person_time, len(bands) - 1), 1e-9)
    centres = np.maximum.accumulate(np.bincount(band, person_time * middles, len(in_band)) / in_band)
    means = 1 + sums.reshape(len(task.models), -1)[:, : len(in_band)] * task.scale * np.diff(bands) / in_band
    return np.array([np.interp(middles, centres, np.maximum(of_cause, 0.1)) for of_cause in means])


def _rising(cumulative: api.Array) -> api.Array:
    """Noise can make a cumulative hazard fall, so it is put midway between the nearest rising curves around it."""
    above = np.maximum.accumulate(cumulative, axis=1)
    below = np.minimum.accumulate(cumulative[:, ::-1], axis=1)[:, ::-1]
    return np.maximum((above + below) / 2, 0)
