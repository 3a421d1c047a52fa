"""The last steps to a cohort's values. A study declares how a variable is derived; no expression is ever evaluated."""

from collections.abc import Callable

import numpy as np

from wardgate.reading.converting import is_known, range_words, rounded
from wardgate.reading.dates import DAY, as_moments
from wardgate.reading.scanning import Scan
from wardgate.study.spelling import words
from wardgate.study.variables import CategorySpec, DateSpec, NumberSpec
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import in_years

_SECONDS = {"minutes": 60, "hours": 3600}
_DAYS = {"days": 1, "weeks": 7}
_MONTHS = {"months": 1, "years": 12}


def complete(scan: Scan, settle: Callable[[str], None] = lambda name: None) -> None:
    """Give the blanks that remain their meaning, and derive each variable. `settle` sees it before the next uses it."""
    for name, converter in scan.converters.items():
        if converter.blank_rows:
            values = scan.values[name]
            values[scan.among_rows(converter.blank_rows) & ~is_known(values, converter.spec)] = converter.blank_means
    for name, spec in scan.request.variables.items():
        if isinstance(spec, CategorySpec) and spec.bands:
            number = scan.values[spec.bands]
            bands = np.searchsorted(spec.cuts, number, side="right")
            scan.values[name] = np.where(np.isnan(number), spec.missing_code, bands).astype(np.uint8)
        elif isinstance(spec, NumberSpec) and spec.inputs:
            with np.errstate(all="ignore"):
                scan.values[name] = rounded(_derive_number(scan, spec), spec)
            _check_range(scan, name, spec)
        if spec.inputs:
            settle(name)


def cohort_values(scan: Scan) -> dict[str, Array]:
    """With dates in years, and without the variables that only served to derive others."""
    return {
        name: in_years(as_moments(scan.values[name])) if isinstance(spec, DateSpec) else scan.values[name]
        for name, spec in scan.request.variables.items()
        if not spec.input_only
    }


def source_of(scan: Scan, name: str) -> str:
    """The columns that a variable comes from, case-folded, as in "weight/height"."""
    spec = scan.request.variables[name]
    if spec.inputs:
        return ("/" if getattr(spec, "ratio", None) else "-").join(source_of(scan, used) for used in spec.inputs)
    return "_".join(words(scan.converters[name].column if name in scan.converters else scan.request.column(name)))


def _derive_number(scan: Scan, spec: NumberSpec) -> Array:
    """Missing wherever an input is."""
    first, second = (scan.values[name] for name in spec.inputs)
    if spec.ratio:
        ratio = spec.factor * first / second**spec.power
        ratio[np.isnan(ratio) & ~np.isnan(first + second)] = np.inf  # 0 ÷ 0 is reported, as 1 ÷ 0 is
        return ratio
    if not isinstance(scan.request.variables[spec.inputs[0]], DateSpec):
        return first - second
    if spec.unit in _SECONDS:
        offsets = [np.concatenate(scan.converters[n].utc_offsets) if n in scan.converters else 0 for n in spec.inputs]
        return (first - second - (offsets[0] - offsets[1])) / _SECONDS[spec.unit]
    if spec.unit in _DAYS:
        return (first // DAY - second // DAY) / _DAYS[spec.unit]
    return _calendar_difference(first, second, _MONTHS[spec.unit])


def _calendar_difference(later: Array, earlier: Array, months_a_unit: int) -> Array:
    """Whole on each anniversary, so that someone is 18 on their 18th birthday and not a day before."""
    known = ~np.isnan(later + earlier)
    end, start = (as_moments(seconds[known]).astype("M8[D]") for seconds in (later, earlier))
    month = start.astype("M8[M]")
    day = start - month.astype("M8[D]")

    def anniversary(units: Array) -> Array:
        due = month + units * months_a_unit
        return np.minimum(due.astype("M8[D]") + day, (due + 1).astype("M8[D]"))

    whole = (end.astype("M8[M]") - month).astype(np.int64) // months_a_unit
    whole -= anniversary(whole) > end
    last, following = anniversary(whole), anniversary(whole + 1)
    result = np.full(len(later), np.nan)
    result[known] = whole + (end - last) / (following - last)
    return result


def _check_range(scan: Scan, name: str, spec: NumberSpec) -> None:
    values = scan.values[name]
    outside = (values < spec.range[0]) | (values > spec.range[1])
    if outside.any():
        cause = f"{name}, derived from {' and '.join(spec.inputs)}, lies outside its range ({range_words(spec)})"
        scan.report(scan.log.add("out-of-range", name, "", cause), outside, np.round(values[outside], 4))
        values[outside] = np.nan
