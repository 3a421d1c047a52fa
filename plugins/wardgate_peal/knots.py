"""Where the spline of time bends."""

from collections.abc import Iterable

import numpy as np

from wardgate.api import Design, Refusal, summaries
from wardgate_peal.options import Options


def usable_knots(candidates: Iterable[float], options: Options, design: Design) -> tuple[float, ...]:
    """Round, so that none can mark one patient's value; distinct, and inside the range."""
    time = design.number(options.time, "time")
    knots = sorted({time.nearest_round(float(knot)) for knot in candidates if np.isfinite(knot)})
    return tuple(knot for knot in knots if time.range[0] < knot < time.range[1])


def planned_knots(options: Options, design: Design) -> tuple[float, ...]:
    """The study's own, or until the histograms are known, its quantiles of the range."""
    if not options.spline:
        return ()
    low, high = design.number(options.time, "time").range
    spread_out = (low + (high - low) * quantile for quantile in options.spline.quantiles)
    return usable_knots(options.spline.knots or spread_out, options, design)


def network_knots(options: Options, design: Design, visits: summaries.Summary) -> tuple[float, ...]:
    if not options.spline or options.spline.knots or not visits.tallies[options.time].counts.any():
        return planned_knots(options, design)
    quantiles = summaries.quantiles(visits.tallies[options.time], options.spline.quantiles).overall
    knots = usable_knots(quantiles, options, design)
    if not knots:
        raise Refusal(
            f"The sites' histograms of {options.time} place no knot inside its range. "
            "Give the spline's knots, or remove the spline."
        )
    return knots
