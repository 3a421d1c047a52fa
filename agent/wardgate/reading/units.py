"""A likely wrong unit. The conversions here are only ever suggested."""

import re
from typing import NamedTuple

import numpy as np

from wardgate.reading.converting import Converter, is_percentage, range_words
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


class Conversion(NamedTuple):
    """A number in this unit × factor + offset is in the study's."""

    unit: str
    factor: float
    offset: float = 0.0


def conversions(name: str, spec: NumberSpec) -> list[Conversion]:
    unit, about = _unit(spec.unit), plain(f"{name} {spec.column} {spec.description}")
    ratios = [(first, second, ratio) for first, second, ratio, substance in _RATIOS if re.search(substance, about)]
    found = [Conversion(first, ratio) for first, second, ratio in ratios if second == unit]
    found += [Conversion(second, 1 / ratio) for first, second, ratio in ratios if first == unit]
    return found + [Conversion(*conversion) for conversion in _TEMPERATURES.get(unit, ())]


def named_conversion(column: str, name: str, spec: NumberSpec) -> Conversion | None:
    """The conversion that a name such as "Weight (lb)" calls for."""
    ending = re.search(r"[(\[_ ]([^()\[\]_ ]+)[)\]]?$", column)
    return next((found for found in conversions(name, spec) if ending and found.unit == _unit(ending[1])), None)


def check_unit(converter: Converter, log: ProblemLog) -> None:
    name, spec, match, column = converter.name, converter.spec, converter.match, converter.column
    if not isinstance(spec, NumberSpec):
        return
    given = np.concatenate(converter.sample)
    given = given[~np.isnan(given)]
    numbers = given * match.factor + match.offset
    if (
        is_percentage(spec)
        and spec.range[1] >= 10
        and 0 < np.abs(numbers).max(initial=0) <= 1
        and not converter.has_percent_signs
    ):
        cause = f"Column {shown(column)} may hold fractions: no value is above 1, and {name} is in %."
        log.add("wrong-unit", name, column, cause, "If 0.55 means 55%, multiply by 100.", factor="100")
    if len(given) < MIN_NUMBERS:
        return
    outside = numbers[(numbers < spec.range[0]) | (numbers > spec.range[1])]
    named = named_conversion(column, name, spec) if match.factor == 1 else None
    # One repeated value outside the range is a code for "missing", and no unit.
    if 2 * len(outside) > len(numbers) and np.ptp(outside) > 0:
        kind, why = "wrong-unit", f"most of it lies outside {range_words(spec)}"
    elif named:
        kind, why = "wrong-unit", f"its name says {named.unit}, and {name} is in {spec.unit}"
    elif spec.center is not None and abs(np.median(numbers) - spec.center) > FAR * spec.spread:
        kind, why = "unusual-values", f"the study expects about {spec.center:g} {spec.unit}".strip()
    else:
        return
    cause = f"Column {shown(column)} may be in another unit: its median is {np.median(numbers):.4g}, but {why}."
    likely = named or _fitting_conversion(name, spec, given)
    if not likely:
        log.add(kind, name, column, cause, "Convert it to the study's unit.", factor=None)
        return
    settings, advice = {"factor": f"{likely.factor:.8g}"}, f"If it is in {likely.unit}, multiply by {likely.factor:.8g}"
    if likely.offset:
        settings["offset"] = f"{likely.offset:.8g}"
        advice += f" and add {likely.offset:.8g}"
    log.add(kind, name, column, cause, f"{advice}.", **settings)


def _fitting_conversion(name: str, spec: NumberSpec, given: Array) -> Conversion | None:
    """Of those that bring nine numbers in ten into the range, the one whose median is nearest the study's centre."""
    distances = {}
    for conversion in conversions(name, spec):
        numbers = given * conversion.factor + conversion.offset
        if np.mean((numbers >= spec.range[0]) & (numbers <= spec.range[1])) >= 0.9:
            distances[conversion] = float(abs(np.median(numbers) - spec.origin))
    return min(distances, key=lambda conversion: distances[conversion], default=None)
