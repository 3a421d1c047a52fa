"""In a rehearsal: the curves and hazard ratios beside those of the pooled rows."""

from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_survival.baseline import is_analysed
from wardgate_survival.cox_rounds import MAX_WEIGHT, CoxModels
from wardgate_survival.messages import Model, Result
from wardgate_survival.options import Options

_MAX_DISTANCE = 0.05  # a larger difference from the pooled curve is material
_MIN_AT_RISK = 30


def compare(
    cox: CoxModels, follow_up: specialised.FollowUp, result: Result, sites: Sequence[api.Site]
) -> api.Comparison:
    curves = _compare_curves(cox.options, follow_up, result, [site.cohort.train.first for site in sites])
    blocks, summary = list(curves.blocks), dict(curves.summary)
    firsts = [[part.first for part in site.cohort.parts.values() if len(part)] for site in sites]
    by_site = [[rows.take(is_analysed(follow_up, rows)) for rows in parts] for parts in firsts if parts]
    patients = sum(len(rows) for parts in by_site for rows in parts)
    for model in result.models:
        if model.coefficients:
            lines = modelling.lines(cox.terms[0], model.coefficients, thin=model.thin)
            measure = f"hazard ratio for {model.cause}" if len(result.causes) > 1 else "hazard ratio"
            pooled = _pooled_estimates(cox, follow_up, model, by_site)
            shown, entries = modelling.beside_pooled(
                lines, pooled, measure, patients, [site.cohort for site in sites], ratio=True
            )
            blocks += shown
            summary |= entries  # as for the other keys at the top, the last cause's stand
    return api.Comparison(blocks, summary)


def _pooled_estimates(
    cox: CoxModels, follow_up: specialised.FollowUp, model: Model, by_site: Sequence[Sequence[api.Rows]]
) -> dict[str, float]:
    """Of the terms that the network estimated. A shared baseline is left unspecified, in one stratum."""
    terms, cause = cox.terms[0], cox.causes.index(model.cause) + 1
    free = [terms.labels.index(coefficient.term) for coefficient in model.coefficients]
    propensity = None
    if cox.is_weighted:
        treatment = modelling.fit_pooled(cox.start_treatment().model, by_site)
        propensity = specialised.Propensity(
            treatment=cox.exposure,
            columns=treatment.columns,
            coefficients=treatment.coefficients,
            max_weight=MAX_WEIGHT,
        )

    def arrays(rows: api.Rows) -> tuple[api.Array, ...]:
        enters, leaves, causes = follow_up.of(rows)
        weights = propensity.weights(rows) if propensity else np.ones(len(rows))
        return modelling.build(terms.columns, rows)[:, free], enters, leaves, causes == cause, weights

    strata = [[rows for parts in by_site for rows in parts]] if cox.options.baseline == "shared" else by_site
    coefficients = np.zeros(len(terms.columns))
    networks = np.linalg.solve(terms.to_data[np.ix_(free, free)], [each.estimate for each in model.coefficients])
    coefficients[free] = modelling.fit_pooled_cox(
        [[np.concatenate(pieces) for pieces in zip(*map(arrays, parts), strict=True)] for parts in strata], networks
    )
    estimates = terms.to_data @ coefficients
    return {terms.labels[at]: float(estimates[at]) for at in free}


def _compare_curves(
    options: Options, follow_up: specialised.FollowUp, result: Result, sites: Sequence[api.Rows]
) -> api.Comparison:
    kept = np.concatenate([is_analysed(follow_up, rows) for rows in sites])
    used = [name for name in (options.time, options.event, options.entry, options.by) if name]
    values = {name: np.concatenate([rows.values[name] for rows in sites])[kept] for name in used}
    times = np.array(follow_up.of(api.Rows.of(sites[0].variables, values)))
    distances = {}
    for group, curve in enumerate(result.curves.groups):
        enters, leaves, cause = times[:, values[options.by] == group] if options.by else times
        at, events = np.unique(leaves[(cause > 0) & (leaves > curve.starts_at)], return_counts=True)
        enters, leaves = np.sort(enters), np.sort(leaves)
        survival = np.append(1, np.cumprod(1 - events / (np.searchsorted(enters, at) - np.searchsorted(leaves, at))))
        gaps = [
            abs(point.estimate - survival[np.searchsorted(at, point.time, "right")])
            for point in curve.steps[1:]
            if np.searchsorted(enters, point.time) - np.searchsorted(leaves, point.time) >= _MIN_AT_RISK
        ]
        if gaps:
            distances[curve.label] = float(max(gaps))
    if not distances:
        return api.Comparison()
    text = (
        f"While {_MIN_AT_RISK} or more are at risk, the ends of the steps are within "
        f"{max(distances.values()):.3f} of the Kaplan–Meier curves of the pooled rows."
    )
    block = api.Text(text=text, tone="note")
    if max(distances.values()) > _MAX_DISTANCE:
        block = api.Text(text=text, tone="problem", place="finding")
    return api.Comparison([block], {"distance_from_kaplan_meier": distances})
