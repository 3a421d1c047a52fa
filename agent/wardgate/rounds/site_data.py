"""A study's data at one site: the frozen cohort, how its extract was read, and what methods keep between exchanges."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from wardgate.methods.steps import AtSite
from wardgate.rounds.messages import Agreement
from wardgate.rounds.party import Party
from wardgate.rounds.recovery import seal_kept
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal

if TYPE_CHECKING:
    from wardgate.reading.matching import Matching


@dataclass(frozen=True)
class Prepared:
    """What attaching an extract would do."""

    cohort: Cohort
    repeat: int  # j: which release on this population it would be


class SiteData:
    def __init__(self, workspace: Party, study: str) -> None:
        self._workspace, self._store, self._study = workspace, workspace.store, study

    @property
    def attached(self) -> bool:
        return bool(self._workspace.desk.agreements.cohort_id(self._study))

    @property
    def must_attach_again(self) -> bool:
        return self._store.stamp("altered cohort", self._study) is not None

    @property
    def usable(self) -> bool:
        return self.attached and not self.expired()

    @property
    def holds_any(self) -> bool:
        """A matching can quote the extract, so it counts as data."""
        return self.attached or self._store.stamp("matching", self._study) is not None

    def cohort(self) -> Cohort:
        self.require_retained()
        return self._workspace.desk.agreements.cohort(self._study)

    def prepare(self, extract: Extract) -> Prepared:
        """It changes nothing."""
        gate = self._workspace.desk
        cohort = gate.agreements.prepare(self._study, extract)
        cohort_id = gate.agreements.id_for(self._study, cohort)
        return Prepared(cohort, gate.repeats.current(self._study, cohort_id, {}, None, excused=False).number)

    def matching(self) -> "Matching | None":
        """How the last extract was read, with the analyst's resolutions."""
        from wardgate.reading.matching import Matching

        return None if self.expired() else self._store.load(Matching, "matching", self._study)

    def remember_matching(self, matching: "Matching") -> None:
        """Work in progress, which is no step of the study and so is not in the ledger."""
        self.require_retained()
        self._store.save("matching", self._study, matching)

    def keep_matching(self, matching: "Matching") -> None:
        self.remember_matching(matching)
        how = "; ".join(matching.summary()) or "as the study states"
        self._workspace.ledger.append("extract matched", study=self._study, how=how)

    def retain_until(self, day: date | None) -> None:
        self._store.delete("retention", self._study)
        if day:
            self._store.put("retention", self._study, day.isoformat().encode())

    def expired(self) -> bool:
        day = self._store.get("retention", self._study)
        return day is not None and date.fromisoformat(day.decode()) < date.today()

    def require_retained(self) -> None:
        if self.expired():
            raise Refusal(self._locked())

    def warnings(self) -> tuple[str, ...]:
        """A clock can be wrong, so only a person deletes data. Until then it is locked."""
        return (f"{self._locked()} Otherwise, delete the cohort.",) if self.expired() and self.holds_any else ()

    def _locked(self) -> str:
        return (
            f"The study's retention date has passed, so its data is locked. This computer says that today is "
            f"{date.today()}: if that is wrong, set its clock. To keep the data longer, the coordinator must amend "
            "the study."
        )

    def delete(self) -> None:
        with self._store.transaction():
            agreements = self._workspace.desk.agreements
            with suppress(Refusal):  # there is no cohort, or the site has left the study
                seal_kept(self._store, self._study, agreements.cohort_id(self._study), agreements.cohort(self._study))
            agreements.delete_cohort(self._study)
            self._store.delete("matching", self._study)

    def keep(self, agreement: Agreement, analysis: str, step: int, kept: str) -> None:
        kind, prefix = f"kept/{self._study}", self._prefix(agreement, analysis)
        for key in self._store.keys(kind, prefix):
            if int(key.removeprefix(prefix)) > step:  # of an earlier attempt
                self._store.delete(kind, key)
        self._store.put(kind, f"{prefix}{step}", kept.encode())

    def at_site(self, agreement: Agreement, analysis: str, cohort: Cohort, step: int | None = None) -> AtSite:
        """What a step of the method is given. Without a step, it is the one after the last."""
        kind, prefix = f"kept/{self._study}", self._prefix(agreement, analysis)
        steps = [int(key.removeprefix(prefix)) for key in self._store.keys(kind, prefix)]
        last = max((kept_at for kept_at in steps if step is None or kept_at < step), default=0)
        kept = self._store.get(kind, f"{prefix}{last}")
        seed = self._workspace.desk.agreements.seed(agreement.study.analyses[analysis].method, step or 0)
        return AtSite(self._workspace.name, cohort, step or last + 1, kept.decode() if kept else None, seed)

    def _prefix(self, agreement: Agreement, analysis: str) -> str:
        cohort_id = self._workspace.desk.agreements.cohort_id(self._study)
        return f"{cohort_id}/{agreement.edition(analysis)}/{analysis.encode().hex()}/"
