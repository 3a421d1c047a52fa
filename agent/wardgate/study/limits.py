"""What a study may ask. A cut at one person's exact value, or a chain of derivations, could point at that person.

Both the coordinator and each site check it before anything is planned. A stored study opens whatever it asks.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise

from wardgate.study.relations import columns_of
from wardgate.study.schema import Study
from wardgate.study.variables import CategorySpec, DateSpec, NumberSpec
from wardgate_gate.errors import Refusal
from wardgate_gate.policy import Policy
from wardgate_gate.variables import MAX_STEPS, Number

MAX_DERIVATION_STEPS = 2
MAX_POWER = 3
MAX_VARIABLES_FROM_A_COLUMN = 4


def check_limits(study: Study) -> None:
    for fault in (*_cut_faults(study), *_derivation_faults(study)):
        raise Refusal(fault)


def policy_notes(study: Study) -> list[str]:
    """What the study's `[policy]` asks in vain."""
    if study.policy.k is None or study.policy.k >= Policy().k:
        return []
    return [
        f"[policy] k = {study.policy.k} has no effect at a site whose own k is larger, as the default of {Policy().k} "
        f"is: a study can only tighten a policy. To ask for a smaller k in the network's totals, use the waiver: "
        f"[waivers] k = {study.policy.k}."
    ]


def _cut_faults(study: Study) -> Iterator[str]:
    for name, spec in study.variables.items():
        key = f"variables.{name}"
        if isinstance(spec, CategorySpec):
            number = study.variables.get(spec.bands or "")
            if isinstance(number, NumberSpec):
                yield from _number_faults(number, spec.cuts, f"{key}.cuts")
            continue
        if isinstance(spec.grid, int) and spec.grid > MAX_STEPS:
            yield f"{key}.grid: so fine a grid could point at one person. Use at most {MAX_STEPS} steps."
        if isinstance(spec, NumberSpec) and isinstance(spec.grid, tuple):
            yield from _number_faults(spec, spec.grid, f"{key}.grid")
        for code in spec.missing:
            yield from _missing_code_faults(spec, code, f"{key}.missing")
    for key, rule in study.criteria_by_key().items():
        limited = study.variables[rule.variable]
        for word, bound in rule.bounds().items():
            if isinstance(bound, date):
                starts_month = word in ("at_least", "below")
                if (bound + timedelta(days=not starts_month)).day != 1:
                    day = "first" if starts_month else "last"
                    yield f"{key}.{word}: one day could point at one person. Use the {day} day of a month."
            elif isinstance(limited, NumberSpec):
                yield from _number_faults(limited, (bound,), f"{key}.{word}")


def _number_faults(number: Number, cuts: tuple[float, ...], key: str) -> Iterator[str]:
    for cut in cuts:
        if not number.is_round(cut):
            yield (
                f"{key}: {cut:.12g} is so exact that it could point at one person. "
                f"Use a multiple of {number.round_step:g}, such as {number.nearest_round(cut):.12g}."
            )
    least = (number.range[1] - number.range[0]) / MAX_STEPS
    for low, high in pairwise(cuts):
        if high - low < least * (1 - 1e-9):
            yield f"{key}: {low:g} and {high:g} are so close that one person could lie between. Keep {least:g} apart."


def _missing_code_faults(spec: NumberSpec | DateSpec, code: str | float, key: str) -> Iterator[str]:
    """A code that is no possible value is harmless."""
    with suppress(ValueError):
        if isinstance(spec, NumberSpec):
            value = float(str(code).replace(",", "."))
            if spec.range[0] <= value <= spec.range[1]:
                yield from _number_faults(spec, (value,), key)
        elif spec.range[0] < date.fromisoformat(str(code)[:10]) < spec.range[1]:
            yield f"{key}: {code} is a possible date, so it could point at one person. Narrow the range to omit it."


def _derivation_faults(study: Study) -> Iterator[str]:
    steps: dict[str, int] = {}
    for name, spec in study.variables.items():
        steps[name] = 1 + max(steps[source] for source in spec.inputs) if spec.inputs else 0
        if isinstance(spec, NumberSpec) and spec.inputs:
            if steps[name] > MAX_DERIVATION_STEPS:
                yield (
                    f"variables.{name}: it is derived in {steps[name]} steps, and a long chain could single out one "
                    f"record. Use at most {MAX_DERIVATION_STEPS}, or have the sites put it in their extracts."
                )
                return
            yield from _formula_faults(study, name, spec)
    feeds = Counter(column for name in study.gate_variables() for column in columns_of(study, name))
    for column, variables in feeds.items():
        if variables > MAX_VARIABLES_FROM_A_COLUMN:
            yield (
                f"The study makes {variables} variables from the column {column}. Comparing them could reveal single "
                f"patients' values, so {MAX_VARIABLES_FROM_A_COLUMN} are the most. Remove some, or set input_only."
            )


def _formula_faults(study: Study, name: str, spec: NumberSpec) -> Iterator[str]:
    first, second = spec.inputs
    if columns_of(study, first) & columns_of(study, second):
        yield f"variables.{name}: {first} and {second} come from the same column. Derive it from different ones."
    if spec.power > MAX_POWER:
        yield f"variables.{name}.power: a higher power could single out one record. Use at most {MAX_POWER}."
    denominator = study.variables[second]
    if spec.ratio and isinstance(denominator, NumberSpec):
        low, high = denominator.range
        if denominator.inputs or low <= 0 <= high:
            yield (
                f"variables.{name}.ratio: a denominator near zero would single out one record. "
                f"{second} must be read from a column, and its range must exclude zero."
            )
