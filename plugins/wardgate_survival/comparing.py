"""In a rehearsal: the curves beside Kaplan and Meier's, on all the eligible rows of all sites."""

from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_survival.baseline import is_analysed
from wardgate_survival.messages import Result
from wardgate_survival.options import Options

_MAX_DISTANCE = 0.05  # a larger difference from the pooled curve is material
_MIN_AT_RISK = 30


def compare(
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
