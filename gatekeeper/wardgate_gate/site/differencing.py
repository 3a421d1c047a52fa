"""What the site remembers of its releases, over all its studies, and the rules that compare a new draft with them."""

from functools import cache, cached_property

import numpy as np
from pydantic import TypeAdapter

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import PARTS, Part
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.drafts.base import Draft, is_thin
from wardgate_gate.drafts.closed_list import AnyDraft
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.record import digest
from wardgate_gate.site.footprint import Footprint, Margin, line_up
from wardgate_gate.site.sums import Sums, isolates_jointly
from wardgate_gate.site.tables import Tables
from wardgate_gate.trust.store import Store

NEAR_COHORT = Rule("near-cohort", "held", "the cohort differs from an earlier release by only a few patients")
NEAR_CELL = Rule("near-cell", "held", "a group differs from one in an earlier release by only a few patients")
CHANGED_VALUES = Rule("changed-values", "held", "a few patients' values changed since an earlier release")
REKEYED = Rule("other-identifier", "held", "an earlier study told the same patients apart by another column")
JOINT_SUMS = Rule("joint-sums", "held", "with another analysis of the same outcome, it would single out a few patients")
DELETED = Rule("deleted-cohort", "held", "it cannot be checked against an earlier analysis of the same outcome")
_AS_BEFORE = "Hold this back, or use exactly the earlier extract, criteria and groups."


@cache
def _drafts() -> TypeAdapter[Draft]:
    return TypeAdapter(AnyDraft)


def parse_draft(text: str | bytes) -> Draft:
    return _drafts().validate_json(text, strict=True)


class Memory:
    """Seen from one cohort. Footprints stay for good. Drafts are kept for as long as their cohort is."""

    def __init__(self, store: Store, cohort: Cohort, cohort_id: str) -> None:
        self._store, self._cohort, self._id = store, cohort, cohort_id
        self._cohorts = {cohort_id: cohort}
        self._cohort_findings: dict[Part, list[Finding]] = {}
        self._numbers: dict[Part, dict[Footprint, Array]] = {}
        self._grown: set[Part] = set()
        self._fresh: list[Draft] = []
        self._fresh_sums: list[Sums] = []

    @cached_property
    def _all(self) -> dict[tuple[str, str], Footprint]:
        """By cohort and part."""
        stored = {(self._id, str(part)): Footprint.of(self._cohort, part) for part in PARTS}
        for name in self._store.keys("footprint"):
            cohort_id, _, part = name.partition("/")
            stored[cohort_id, part] = Footprint.from_bytes(self._store.get("footprint", name) or b"")
        return stored

    @cached_property
    def _kept(self) -> list[tuple[str, Draft]]:
        """Each released draft, with its cohort's id. Another cohort matters only if it gave sums of an outcome."""
        wanted = {cohort_id for (cohort_id, _), one in self._all.items() if one.outcomes} - {self._id}
        for cohort_id in wanted:
            if data := self._store.get("cohort", cohort_id):
                self._cohorts[cohort_id] = Cohort.from_bytes(data)
        kinds = {cohort_id: f"draft/{cohort_id}" for cohort_id in sorted(self._cohorts)}
        return [
            (cohort_id, parse_draft(self._store.get(kind, key) or b""))
            for cohort_id, kind in kinds.items()
            for key in self._store.keys(kind)
        ]

    def released(self) -> list[Draft]:
        """On this cohort."""
        return [draft for cohort_id, draft in self._kept if cohort_id == self._id]

    def elsewhere(self) -> list[tuple[Cohort, Draft]]:
        """What was released on other cohorts."""
        return [(self._cohorts[cohort_id], draft) for cohort_id, draft in self._kept if cohort_id != self._id]

    @cached_property
    def _kept_sums(self) -> list[Sums]:
        return [one for cohort_id, draft in self._kept for one in Sums.of(self._cohorts[cohort_id], draft)]

    def _margins(self, draft: Draft) -> tuple[Part, list[Margin]]:
        part, names = draft.describes
        pairs = sorted(tuple(sorted(pair)) for pair in draft.tables(self._cohort))
        return part, [*((name,) for name in sorted(names)), *pairs]

    def remember(self, draft: Draft) -> None:
        """Count it, as it was sent, as released from now on. Only `save` makes that last."""
        (part, margins), sums = self._margins(draft), Sums.of(self._cohort, draft)
        own = self._all[self._id, part]
        if not own.margins >= {(), *margins} or not own.outcomes >= {one.column for one in sums}:
            own.margins.update({(), *margins})
            own.outcomes.update(one.column for one in sums)
            self._grown.add(part)
        self._fresh += [draft] * draft.constrains_later_drafts
        self._fresh_sums += sums

    def save(self) -> None:
        for part in self._grown:
            own = self._all[self._id, part]
            own.measure(self._cohort, part, own.released)
            self._store.put("footprint", f"{self._id}/{part}", own.to_bytes())
        for kept in (draft.to_bytes(packed=True) for draft in self._fresh):
            self._store.put(f"draft/{self._id}", digest(kept), kept)

    def check(self, draft: Draft) -> list[Finding]:
        """The draft must be as it would be sent."""
        part, margins = self._margins(draft)
        own = self._all[self._id, part]
        if len(own.key) < self._cohort.k:
            return []
        if part not in self._cohort_findings:
            self._cohort_findings[part] = self._check_cohort(part) if self._has_others else []
        findings = list(self._cohort_findings[part])
        for position, margin in enumerate(margins if not findings else ()):
            if self._has_others or not self._twinned.isdisjoint(margin):
                findings += self._check_table(part, margin, [(), *own.margins, *margins[:position]])
        return findings or [found for sums in Sums.of(self._cohort, draft) for found in self._check_sums(sums, part)]

    @cached_property
    def _has_others(self) -> bool:
        return any(cohort_id != self._id for cohort_id, _ in self._all)

    @cached_property
    def _twinned(self) -> set[str]:
        """Variables that share their column with another, as a number does with its bands."""
        sources = self._cohort.preparation.sources
        columns = list(sources.values())
        return {name for name, column in sources.items() if columns.count(column) > 1}

    def _lined_up(self, part: Part) -> dict[Footprint, Array]:
        if part not in self._numbers:
            self._numbers[part] = line_up(dict.fromkeys([self._all[self._id, part], *self._all.values()]))
        return self._numbers[part]

    def _tables(self, part: Part, margins: list[Margin]) -> Tables:
        """This cohort's other parts matter only where some other cohort spans them."""
        own = self._all[self._id, part]
        own.measure(self._cohort, part, {name for margin in margins for name in margin})
        for each in PARTS:
            self._all[self._id, each].measure(self._cohort, each, self._all[self._id, each].released)
        numbers = self._lined_up(part).items()
        chosen = {one: its for one, its in numbers if one is own or (one.margins and self._has_others)}
        return Tables(chosen, self._cohort.k)

    def _check_cohort(self, part: Part) -> list[Finding]:
        tables, k = self._tables(part, []), self._cohort.k
        return NEAR_COHORT.check(
            tables.exposes((), []),
            f"These patients differ from those of earlier releases by fewer than {k}. "
            "Subtracting one release from another would describe those few.",
            _AS_BEFORE,
        ) or REKEYED.check(
            any((self._cohort.preparation.drawn and other.drawn) or other.repeated for other in tables.rekeyed()),
            "An earlier study used these same rows, but another column (or none) to say which patient each is. That "
            "deals the patients into new parts, or counts one patient's visits as many people, so a few could show.",
            "Hold this back, and ask the coordinator to name the same patient column as the earlier study.",
        )

    def _check_table(self, part: Part, margin: Margin, alongside: list[Margin]) -> list[Finding]:
        tables, k = self._tables(part, [margin, *alongside]), self._cohort.k
        return NEAR_CELL.check(
            tables.exposes(margin, alongside),
            f"A group of {' by '.join(margin)} differs by fewer than {k} patients from what was already "
            "released. Subtracting would count those few.",
            _AS_BEFORE,
        ) or CHANGED_VALUES.check(
            len(margin) == 1 and any(is_thin(changed, k) for changed in tables.changed(margin[0], alongside)),
            f"Fewer than {k} patients have another {margin[0]} than in what was already released. "
            "Comparing the two would show how it differs for those few.",
            _AS_BEFORE,
        )

    def _check_sums(self, new: Sums, part: Part) -> list[Finding]:
        # A cohort's parts have no patient in common.
        earlier = [
            one for one in (*self._kept_sums, *self._fresh_sums) if self._has_others or one.draft.describes[0] == part
        ]
        ids, patients = {cohort: cohort_id for cohort_id, cohort in self._cohorts.items()}, new.rows.patients

        def numbers(sums: Sums) -> Array:
            footprint = self._all[ids[sums.cohort], sums.draft.describes[0]]
            if not self._has_others:
                return np.searchsorted(footprint.key, sums.rows.key)
            return self._lined_up(part)[footprint][np.searchsorted(footprint.key, sums.rows.key)]

        gone = (one for (its, _), one in self._all.items() if its not in self._cohorts and new.column in one.outcomes)
        return DELETED.check(
            any(np.isin(self._lined_up(part)[one], numbers(new)).any() for one in gone),
            f"An earlier study released models or sums of {new.outcome} for some of these {patients} patients. Its "
            "data has been deleted, so the gate cannot tell whether the two together give away a patient's outcome.",
            "Hold this back, unless the recipients have none of the earlier study's results, or the model is the same.",
        ) or JOINT_SUMS.check(
            isolates_jointly(new, earlier, numbers),
            f"This and another analysis, in this study or an earlier one, treat fewer than {self._cohort.k} patients "
            f"differently from the rest. Subtracting one from the other could give away their {new.outcome}.",
            "Hold this back, or ask the coordinator to use the earlier analysis's predictors and patients.",
        )
