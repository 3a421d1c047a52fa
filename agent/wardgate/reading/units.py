"""A likely wrong unit. The conversions here are only ever suggested."""

import re

import numpy as np

from wardgate.reading.converting import Converter, describe_range, is_percentage
from wardgate.reading.problems import ProblemLog
from wardgate.study.spelling import plain, shown
from wardgate.study.variables import NumberSpec
from wardgate_gate.arrays import Array

MIN_NUMBERS = 5
FAR = 3  # scales between the median and the study's centre
# One of the first unit is this many of the second. Molar units depend on the substance, which a name must give away.
_RATIOS = (
    ("lb", "kg", 0.45359237, ""),
    ("kg", "g", 1000, ""),
    ("g", "mg", 1000, ""),
    ("in", "cm", 2.54, ""),
    ("in", "m", 0.0254, ""),
    ("m", "cm", 100, ""),
    ("cm", "mm", 10, ""),
    ("l", "ml", 1000, ""),
    ("kpa", "mmhg", 7.50062, ""),
    ("g/dl", "g/l", 10, ""),
    ("mg/dl", "mg/l", 10, ""),
    ("years", "months", 12, ""),
    ("years", "days", 365.25, ""),
    ("weeks", "days", 7, ""),
    ("days", "hours", 24, ""),
    ("hours", "minutes", 60, ""),
    ("fraction", "%", 100, ""),
    ("mmol/l", "mg/dl", 38.67, "chol|ldl|hdl"),
    ("mmol/l", "mg/dl", 18.016, "gluc"),
    ("mmol/l", "mg/dl", 88.57, "trig"),
    ("mg/dl", "μmol/l", 88.42, "creat"),
    ("mg/dl", "μmol/l", 17.104, "bili"),
)
_TEMPERATURES = {"°c": [("°f", 5 / 9, -160 / 9)], "°f": [("°c", 1.8, 32.0)]}
_SYNONYMS = {"lbs": "lb", "pounds": "lb", "inches": "in", "umol/l": "μmol/l", "c": "°c", "f": "°f", "percent": "%"}


def _unit(text: str) -> str:
    first = next(iter(plain(text).split()), "")
    return _SYNONYMS.get(first, first)


def conversions(name: str, spec: NumberSpec) -> list[tuple[str, float, float]]:
    """Other units for this variable, each with the factor and offset that lead to the study's."""
    unit, about = _unit(spec.unit), plain(f"{name} {spec.column} {spec.description}")
    ratios = [(one, other, ratio) for one, other, ratio, substance in _RATIOS if re.search(substance, about)]
    return [
        *((one, float(ratio), 0.0) for one, other, ratio in ratios if other == unit),
        *((other, 1 / ratio, 0.0) for one, other, ratio in ratios if one == unit),
        *_TEMPERATURES.get(unit, ()),
    ]


def named_conversion(column: str, name: str, spec: NumberSpec) -> tuple[str, float, float] | None:
    """The conversion that a name such as "Weight (lb)" calls for."""
    ending = re.search(r"[(\[_ ]([^()\[\]_ ]+)[)\]]?$", column)
    return next(
        (conversion for conversion in conversions(name, spec) if ending and conversion[0] == _unit(ending[1])), None
    )


def _share_within(numbers: Array, spec: NumberSpec) -> float:
    return float(np.mean((numbers >= spec.range[0]) & (numbers <= spec.range[1])))


def check_unit(converter: Converter, log: ProblemLog) -> None:
    name, spec, match, column = converter.name, converter.spec, converter.match, converter.column
    if not isinstance(spec, NumberSpec):
        return
    given = np.concatenate(converter.sample)
    given = given[~np.isnan(given)]
    numbers = given * match.factor + match.offset
    if is_percentage(spec) and spec.range[1] >= 10 and 0 < np.abs(numbers).max(initial=0) <= 1 and not converter.signed:
        cause = f"Column {shown(column)} may hold fractions: no value is above 1, and {name} is in %."
        log.add("wrong-unit", name, column, cause, "If 0.55 means 55%, multiply by 100.", factor="100")
    if len(given) < MIN_NUMBERS:
        return
    outside = numbers[(numbers < spec.range[0]) | (numbers > spec.range[1])]
    named = named_conversion(column, name, spec) if match.factor == 1 else None
    # One repeated value outside the range is a code for "missing", and no unit.
    if 2 * len(outside) > len(numbers) and np.ptp(outside) > 0:
        kind, why = "wrong-unit", f"most of it lies outside {describe_range(spec)}"
    elif named:
        kind, why = "wrong-unit", f"its name says {named[0]}, and {name} is in {spec.unit}"
    elif spec.center is not None and abs(np.median(numbers) - spec.center) > FAR * spec.spread:
        kind, why = "unusual-values", f"the study expects about {spec.center:g} {spec.unit}".strip()
    else:
        return
    cause = f"Column {shown(column)} may be in another unit: its median is {np.median(numbers):.4g}, but {why}."
    advice, settings = _advice(name, spec, given, named)
    log.add(kind, name, column, cause, advice, **settings)


def _advice(
    name: str, spec: NumberSpec, given: Array, named: tuple[str, float, float] | None
) -> tuple[str, dict[str, str | None]]:
    fitting = [
        conversion
        for conversion in conversions(name, spec)
        if _share_within(given * conversion[1] + conversion[2], spec) >= 0.9
    ]
    nearest = min(
        fitting,
        key=lambda conversion: abs(np.median(given) * conversion[1] + conversion[2] - spec.origin),
        default=None,
    )
    if not (found := named or nearest):
        return "Convert it to the study's unit.", {"factor": None}
    unit, factor, offset = found
    if offset:
        advice = f"If it is in {unit}, multiply by {factor:.8g} and add {offset:.8g}."
        return advice, {"factor": f"{factor:.8g}", "offset": f"{offset:.8g}"}
    return f"If it is in {unit}, multiply by {factor:.8g}.", {"factor": f"{factor:.8g}"}
