"""Where the spline of time bends."""

import numpy as np

from wardgate.api import Array, Design, Refusal, summaries
from wardgate_peal.options import Options


def usable_knots(candidates: Array, options: Options, design: Design) -> tuple[float, ...]:
    """Rounded to a thousandth of the range, distinct, and inside it. Scheduled visits give equal quantiles."""
    low, high = design.number(options.time, "time").range
    decimals = summaries.formatting.decimals_for((high - low) / 1000, 1)
    return tuple(knot for knot in np.unique(candidates.round(decimals)).tolist() if low < knot < high)


def network_knots(options: Options, design: Design, visits: summaries.Summary) -> tuple[float, ...]:
    if not options.spline or options.spline.knots:
        return options.spline.knots if options.spline else ()
    quantiles = summaries.quantiles(visits.tallies[options.time], options.spline.quantiles).overall
    if not (knots := usable_knots(quantiles, options, design)):
        raise Refusal(
            f"The sites' histograms of {options.time} place no knot inside its range. "
            "Give the spline's knots, or remove the spline."
        )
    return knots
