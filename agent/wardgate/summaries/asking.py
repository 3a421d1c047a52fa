"""The slots and drafts that describe a set of variables, and the summary of the replies.

Every method that asks through here makes the same drafts, so a site releases each only once.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np

from wardgate.methods.design import Design
from wardgate.report.wording import in_order
from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.cohort.frozen import Cohort, Unit
from wardgate_gate.errors import Refusal
from wardgate_gate.plan import Slot
from wardgate_gate.release.reply import AnalysisReply
from wardgate_gate.statistics.base import Draft, Output
from wardgate_gate.statistics.counts import Counts, CountsOutput
from wardgate_gate.statistics.moments import Moments, MomentsOutput
from wardgate_gate.variables import Category, Number


def chosen(design: Design, names: Sequence[str] | None, option: str) -> tuple[str, ...]:
    """The variables that an option lists, each once, or else all the study's."""
    for name in names or ():
        design.variable(name, option)
    if not (found := tuple(dict.fromkeys(design.variables if names is None else names))):
        raise Refusal(f"{option}: the list is empty. Name a variable, or leave the option out to use them all.")
    return found


def _slot(kind: str, name: str, unit: Unit) -> str:
    return f"{kind} of {name}" if unit == "patients" else f"visit {kind} of {name}"


def slots(
    design: Design,
    names: Iterable[str],
    unit: Unit = "patients",
    *,
    exchanges: tuple[int, ...] = (1,),
    required: bool = False,
) -> dict[str, Slot]:
    """Counts of each variable, and moments of each number. `required` applies to the counts: a mean may be withheld."""
    who = "visits" if unit == "rows" else "patients, at their first visit," if design.repeated else "patients"
    planned = {}
    for name in names:
        is_number = isinstance(design.variables[name], Number)
        counts = Slot(
            kind="counts",
            purpose=f"The number of {who} in each {'band' if is_number else 'level'} of {name}",
            variables=(name,),
            exchanges=exchanges,
            required=required,
        )
        planned[_slot("counts", name, unit)] = counts
        if is_number:
            over = " over all visits" if unit == "rows" else " at the first visit" if design.repeated else ""
            purpose = f"The average and spread of {name}{over}"
            planned[_slot("moments", name, unit)] = counts.replace(kind="moments", purpose=purpose, required=False)
    return planned


def drafts(cohort: Cohort, names: Iterable[str], unit: Unit = "patients") -> dict[str, Draft]:
    made: dict[str, Draft] = {}
    for name in names:
        made[_slot("counts", name, unit)] = Counts(variables=(name,), unit=unit)
        variable = cohort.variables[name]
        # Where "missing" had to be merged, the number behind a mean would undo the merge.
        if (
            isinstance(variable, Number)
            and (variable.missing_code,) in cohort.groups(name, unit)
            and not cohort.rows(unit).lacks(name).all()
        ):
            made[_slot("moments", name, unit)] = Moments(variable=name, unit=unit)
    return made


def gather(
    design: Design, replies: Mapping[str, AnalysisReply], names: Iterable[str], unit: Unit = "patients"
) -> Summary:
    """A site that released none of these drafts is not in the summary."""
    names = tuple(names)
    wanted = {_slot(kind, name, unit) for name in names for kind in ("counts", "moments")}
    sent = {site: replies[site].outputs for site in in_order(replies) if not wanted.isdisjoint(replies[site].outputs)}
    tallies = {name: _tally(name, design.variables[name], unit, sent) for name in names}
    return Summary(unit=unit, sites=tuple(sent), tallies=tallies)


def _tally(name: str, variable: Number | Category, unit: Unit, sent: Mapping[str, Mapping[str, Output]]) -> Tally:
    codes = list(range(variable.missing_code + 1))
    group = np.tile(codes, (len(sent), 1))
    counts, moments = np.zeros_like(group), np.zeros((len(sent), 3))
    for row, (site, outputs) in enumerate(sent.items()):
        if isinstance(table := outputs.get(_slot("counts", name, unit)), CountsOutput):
            members = list(chain.from_iterable(table.groups[0])) if len(table.groups) == 1 else []
            if table.variables != (name,) or sorted(members) != codes or not all(table.groups[0]):
                raise Refusal(
                    f"The counts of {name} from {site} do not fit the study's levels. "
                    "Check that the site runs the same version of Wardgate."
                )
            firsts = [min(one) for one in table.groups[0]]
            group[row, members] = np.repeat(firsts, [len(one) for one in table.groups[0]])
            counts[row, firsts] = table.counts
        if isinstance(released := outputs.get(_slot("moments", name, unit)), MomentsOutput):
            moments[row] = released.n, released.mean, released.sd
    n, mean, sd = moments.T
    return Tally(variable=variable, group=group, counts=counts, n=n.astype(int), mean=mean, sd=sd)
