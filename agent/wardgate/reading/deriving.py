"""Variables that the study derives from others. It declares how; no expression is ever evaluated."""

from collections.abc import Mapping

import numpy as np

from wardgate.reading.converting import describe_range, rounded
from wardgate.reading.dates import DAY, as_moments
from wardgate.reading.problems import ProblemLog
from wardgate.study.variables import CategorySpec, DateSpec, NumberSpec, Spec
from wardgate_gate.arrays import Array

_SECONDS = {"minutes": 60, "hours": 3600}
_DAYS = {"days": 1, "weeks": 7}
_MONTHS = {"months": 1, "years": 12}


def derive(name: str, variables: Mapping[str, Spec], values: Mapping[str, Array], ahead: Mapping[str, Array]) -> Array:
    """Missing wherever an input is."""
    spec = variables[name]
    if isinstance(spec, CategorySpec):
        number = values[spec.inputs[0]]
        bands = np.searchsorted(spec.cuts, number, side="right")
        return np.where(np.isnan(number), spec.missing_code, bands).astype(np.uint8)
    assert isinstance(spec, NumberSpec)
    first, second = (values[variable] for variable in spec.inputs)
    with np.errstate(all="ignore"):
        if spec.ratio:
            result = spec.factor * first / second**spec.power
            result[np.isnan(result) & ~np.isnan(first + second)] = np.inf  # 0 ÷ 0 is reported, as 1 ÷ 0 is
        elif not isinstance(variables[spec.inputs[0]], DateSpec):
            result = first - second
        elif spec.unit in _SECONDS:
            shift = ahead.get(spec.inputs[0], 0) - ahead.get(spec.inputs[1], 0)
            result = (first - second - shift) / _SECONDS[spec.unit]
        elif spec.unit in _DAYS:
            result = (first // DAY - second // DAY) / _DAYS[spec.unit]
        else:
            result = _calendar_difference(first, second, _MONTHS[spec.unit])
        return rounded(result, spec)


def _calendar_difference(later: Array, earlier: Array, months_a_unit: int) -> Array:
    """Whole on each anniversary, so that someone is 18 on their 18th birthday and not a day before."""
    known = ~np.isnan(later + earlier)
    end, start = (as_moments(seconds[known]).astype("M8[D]") for seconds in (later, earlier))
    month = start.astype("M8[M]")
    day = start - month.astype("M8[D]")

    def anniversary(units: Array) -> Array:
        its = month + units * months_a_unit
        return np.minimum(its.astype("M8[D]") + day, (its + 1).astype("M8[D]"))

    whole = (end.astype("M8[M]") - month).astype(np.int64) // months_a_unit
    whole -= anniversary(whole) > end
    last, following = anniversary(whole), anniversary(whole + 1)
    result = np.full(len(later), np.nan)
    result[known] = whole + (end - last) / (following - last)
    return result


def check_range(name: str, spec: NumberSpec, values: Array, rows: Array, log: ProblemLog) -> Array | None:
    """Make what lies outside the range missing, and give the rows to leave out, if that is the analyst's choice."""
    if not (outside := (values < spec.range[0]) | (values > spec.range[1])).any():
        return None
    cause = f"{name}, derived from {' and '.join(spec.inputs)}, lies outside its range ({describe_range(spec)})"
    problem = log.add("out-of-range", name, "", cause)
    problem.include_rows(rows[outside], np.round(values[outside], 4))
    values[outside] = np.nan
    return outside if problem.action == "drop" else None
