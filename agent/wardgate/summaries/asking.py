"""The slots and drafts that describe a set of variables.

Every method that asks through here makes the same drafts, so a site releases each only once.
"""

from collections.abc import Iterable, Sequence

from wardgate.study.design import Design
from wardgate_gate.cohort.frozen import Cohort, Unit
from wardgate_gate.errors import Refusal
from wardgate_gate.plan import Slot
from wardgate_gate.statistics.base import Draft
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.variables import Number

SIZE = "number of patients"
FLOW_PURPOSE = "The number of patients left out, and in each part of the cohort"


def chosen(design: Design, names: Sequence[str] | None, option: str) -> tuple[str, ...]:
    """The variables that an option lists, each once, or else all the study's."""
    for name in names or ():
        design.variable(name, option)
    found = tuple(dict.fromkeys(design.variables if names is None else names))
    if not found:
        raise Refusal(f"{option}: the list is empty. Name a variable, or leave the option out to use them all.")
    return found


def slot_name(kind: str, name: str, unit: Unit, by: str | None = None, *, total: bool = False) -> str:
    """Such as "total visit counts of age by arm". Released replies hold these names."""
    words = ("total" if total else "", "visit" if unit == "rows" else "", f"{kind} of {name}", f"by {by}" if by else "")
    return " ".join(word for word in words if word)


def slots(
    design: Design,
    names: Iterable[str],
    unit: Unit = "patients",
    *,
    exchanges: tuple[int, ...] = (1,),
    by: str | None = None,
    total: bool = False,
) -> dict[str, Slot]:
    """Counts of each variable, and moments of each number. None is required, since a small site can fill none."""
    who, when = "patients", ""
    if unit == "rows":
        who, when = "visits", " over all visits"
    elif design.repeated:
        who, when = "patients, at their first visit,", " at the first visit"
    groups = f", by {design.label(by)}" if by else ""
    planned = {}
    for name in names:
        is_number, label = isinstance(design.variables[name], Number), design.label(name)
        counts = Slot(
            kind="counts",
            purpose=f"The number of {who} in each {'band' if is_number else 'level'} of {label}{groups}",
            variables=(by, name) if by else (name,),
            exchanges=exchanges,
            required=False,
            total=total,
        )
        planned[slot_name("counts", name, unit, by, total=total)] = counts
        if is_number:
            moments = counts.replace(kind="moments", purpose=f"The average and spread of {label}{when}{groups}")
            planned[slot_name("moments", name, unit, by, total=total)] = moments
    if planned and unit == "patients" and not (by or total):
        planned[SIZE] = Slot(kind="flow", purpose=FLOW_PURPOSE, variables=(), exchanges=exchanges, required=False)
    return planned


def drafts(
    cohort: Cohort,
    names: Iterable[str],
    unit: Unit = "patients",
    *,
    by: str | None = None,
    total: bool = False,
    max_rows: int | None = None,
) -> dict[str, Draft]:
    """In a noisy total of visits, a patient counts for at most `max_rows`."""
    made: dict[str, Draft] = {}
    limit = {"max_rows": max_rows} if max_rows and unit == "rows" else {}
    for name in names:
        counts = Counts(variables=(by, name) if by else (name,), unit=unit, **limit)
        made[slot_name("counts", name, unit, by, total=total)] = counts
        if isinstance(cohort.variables[name], Number):
            made[slot_name("moments", name, unit, by, total=total)] = Moments(variable=name, by=by, unit=unit, **limit)
    if made and unit == "patients" and not (by or total):
        made[SIZE] = Flow()
    return made
