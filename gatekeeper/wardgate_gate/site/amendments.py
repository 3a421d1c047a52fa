"""What a cohort that was frozen for one version of a study can honour in the next, and what a new one would cost."""

from collections.abc import Iterable

from wardgate_gate.cohort.criteria import PARTS, Criteria, Needs, Part
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import Extract, prepare
from wardgate_gate.drafts.base import Draft
from wardgate_gate.errors import Refusal
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.plan import Plan
from wardgate_gate.site.differencing import Memory

UNPREPARED = Rule("cohort-frozen", "blocked", "the site's cohort was frozen before this analysis, and does not suit it")


def require_same_patients(frozen: Criteria, amended: Criteria) -> None:
    if frozen.replace(needs=()) != amended.replace(needs=()):
        raise Refusal(
            "This version changes who is in the cohort, or in which part, but this site's cohort is frozen. "
            "Ask the coordinator to keep those as they were, or to start a new study."
        )


def unmet_needs(cohort: Cohort, frozen: Criteria, needs: Needs) -> list[Finding]:
    """An analysis that came later may run only if preparing the cohort for it would have changed nothing."""
    if needs in frozen.needs:
        return []
    causes = [
        f"missing values of {change.subject} were replaced"
        for change in cohort.preparation.changes
        if change.action in ("median", "blanked") and change.subject in (*needs.outcomes, *needs.inferential)
    ]
    train = cohort.train
    rows = Extract(
        train.variables, dict(train.values), cohort.preparation.sources, train.row_key, train.key, train.position
    )
    again = prepare(rows, Criteria(needs=(needs,)), cohort.k, bytes(32))
    causes += [
        f"some patients would have to be left out for {change.subject}"
        for change in again.preparation.changes
        if change.action in ("incomplete", "no-outcome", "thin-cell")
    ]
    ordered_by = frozen.order_by or next((one.order_by for one in frozen.needs if one.order_by), None)
    if cohort.preparation.repeated and not frozen.order_by and needs.order_by not in (None, ordered_by):
        causes.append(f"its visits are not in order of {needs.order_by}")
    return UNPREPARED.check(
        causes,
        f"The cohort was frozen before this analysis was added, and {'; '.join(dict.fromkeys(causes))}. "
        "The result could be biased, or describe a few patients.",
        "Hold this back. Ask the coordinator to use only the earlier model's variables, or to start a new study.",
    )


class _Covering(Draft):
    """Stands for any draft on one part of a cohort. It is never released."""

    part: Part
    names: frozenset[str] = frozenset()

    @property
    def describes(self) -> tuple[Part, frozenset[str]]:
        return self.part, self.names


def would_hold(memory: Memory, plans: Iterable[Plan]) -> list[Finding]:
    """What differencing finds in each part's patients, and in the training part's cells of every planned variable."""
    names = frozenset(name for plan in plans for slot in plan.slots.values() for name in slot.variables)
    drafts = [_Covering(part="train", names=names), *(_Covering(part=part) for part in PARTS[1:])]
    return list(dict.fromkeys(finding for draft in drafts for finding in memory.check(draft)))
