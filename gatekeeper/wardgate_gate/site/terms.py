"""What the site has agreed to: its policy, each study's terms, and the cohort frozen under them."""

import hashlib
import secrets
from dataclasses import replace

import numpy as np

from wardgate_gate.cohort.criteria import Criteria
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import MOST_LEFT_OUT, Extract, prepare
from wardgate_gate.errors import Refusal
from wardgate_gate.findings import Finding
from wardgate_gate.plan import Plan
from wardgate_gate.policy import Demands, Policy
from wardgate_gate.record import Record, digest
from wardgate_gate.secret import derive
from wardgate_gate.site.amendments import require_same_patients, unmet_needs
from wardgate_gate.site.known_rows import recognise
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store


class Terms(Record):
    study: str
    study_hash: str
    coordinator: Card
    demands: Demands
    criteria: Criteria
    plans: dict[str, Plan]
    # Analysis → the hash of its options. An amended analysis starts its exchanges again.
    editions: dict[str, str]


class Agreements:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger
        self._last_cohort: tuple[bytes, Cohort] | None = None

    def create_secret(self, rehearsal_seed: bytes | None = None) -> None:
        """Once, with the workspace. Only a rehearsal may have a secret that someone can repeat."""
        if self._store.get("secret") or (rehearsal_seed and not self._store.rehearsal):
            raise ValueError("a site's secret is random, and never changes")
        self._store.put("secret", "", derive(rehearsal_seed) if rehearsal_seed else secrets.token_bytes(32))

    @property
    def secret(self) -> bytes:
        if not (secret := self._store.get("secret")):
            raise Refusal("This workspace has lost its secret. Restore it from a backup.")
        return secret

    def seed(self, method: str, step: int) -> int:
        """A step's randomness: the same however often, and in whichever study, it is asked for."""
        return int.from_bytes(derive(self.secret, "step", method, step))

    @property
    def policy(self) -> Policy:
        return self._store.load(Policy, "policy") or Policy()

    def set_policy(self, policy: Policy) -> None:
        People(self._store).require("admin")
        with self._store.transaction():
            self._store.save("policy", "", policy)
            self._ledger.append("policy changed", **{name: str(value) for name, value in policy})

    def policy_for(self, study: str) -> Policy:
        return self.policy.tightened(self.terms(study).demands)

    def accept(self, terms: Terms) -> None:
        People(self._store).require("reviewer")
        with self._store.transaction():
            if frozen := self._store.load(Criteria, "cohort-criteria", terms.study):
                require_same_patients(frozen, terms.criteria)
            self._store.save("terms", terms.study, terms)
            self._ledger.append(
                "study accepted",
                study=terms.study,
                study_hash=terms.study_hash,
                coordinator=terms.coordinator.fingerprint,
                plans=digest(terms.to_bytes()),
            )

    def terms(self, study: str) -> Terms:
        if not (terms := self._store.load_once(Terms, "terms", study)):
            raise Refusal("This site has not accepted the study. Read the invitation and accept it first.")
        return terms

    def end(self, study: str) -> None:
        """Nothing more can be checked or released in this study, unless it is accepted again."""
        self._store.delete("terms", study)

    def replace_coordinator(self, old: Card, new: Card) -> None:
        """After its new card has been pinned in place of the old one."""
        People(self._store).require("admin")
        with self._store.transaction():
            for study in self._store.keys("terms"):
                if (terms := self.terms(study)).coordinator == old:
                    self._store.save("terms", study, terms.replace(coordinator=new))
                    self._ledger.append("coordinator's key replaced", study=study, coordinator=new.fingerprint)

    def prepare(self, study: str, extract: Extract) -> Cohort:
        """What `freeze` would keep. It changes nothing."""
        earlier = [self._store.get("rows", key) or b"" for key in self._store.keys("rows")]
        extract, seen = recognise(extract, earlier)
        return replace(prepare(extract, self.terms(study).criteria, self.policy_for(study).k, self.secret), seen=seen)

    def freeze(self, study: str, cohort: Cohort, *, agree_to_losses: bool = False) -> None:
        People(self._store).require("analyst")
        share = cohort.preparation.share_left_out
        if share > MOST_LEFT_OUT and not agree_to_losses:
            raise Refusal(
                f"Protecting small groups would leave out {share:.1%} of the complete cases, which could bias the "
                "model. Agree to that and attach again, or ask the coordinator for fewer or broader categories."
            )
        data, cohort_id = cohort.to_bytes(), self.id_for(study, cohort)
        with self._store.transaction():
            # A cohort that is replaced stays for as long as later drafts must be checked against its releases.
            if (old := self.cohort_id(study)) and not self._store.keys(f"draft/{old}"):
                self._store.delete("cohort", old)
            self._store.put("cohort", cohort_id, data)
            self._store.put("cohort-id", study, cohort_id.encode())
            self._store.put(f"cohorts/{study}", cohort_id, b"")
            if cohort.seen:
                self._store.put("rows", digest(cohort.seen), cohort.seen)
            self._store.save("cohort-criteria", study, self.terms(study).criteria)
            self._ledger.append("cohort frozen", study=study, k=cohort.k, losses_agreed=share > MOST_LEFT_OUT)

    def id_for(self, study: str, cohort: Cohort) -> str:
        """It follows from the content, so that attaching the same patients again forgets none of their releases."""
        content = hashlib.sha256(cohort.preparation.replace(extracted=0, changes=(), share_left_out=0).to_bytes())
        for rows in cohort.parts.values():
            for array in (rows.key, rows.row_key, *rows.values.values()):
                content.update(b"%d:" % len(array))
                content.update(np.ascontiguousarray(array).data)
        # Once its drafts are deleted, it is another cohort, whose earlier releases can no longer be checked.
        deletions = len(self._store.keys(f"deletion/{study}"))
        return derive(self.secret, "cohort", study, deletions, content.hexdigest()).hex()[:32]

    def unmet_needs(self, terms: Terms, cohort: Cohort) -> dict[str, list[Finding]]:
        """The analyses, added by an amendment, that the frozen cohort cannot honour."""
        frozen = self._store.load(Criteria, "cohort-criteria", terms.study) or Criteria()
        if frozen == terms.criteria:
            return {}
        return {name: found for name, plan in terms.plans.items() if (found := unmet_needs(cohort, frozen, plan.needs))}

    def cohort_id(self, study: str) -> str:
        """Empty until data is attached. It changes with each different extract."""
        return (self._store.get("cohort-id", study) or b"").decode()

    def footing(self, study: str) -> str:
        """The hash of the version, the cohort and the policy, on which every verdict rests."""
        return digest(f"{self.terms(study).study_hash} {self.cohort_id(study)} {self.policy}".encode())

    def cohort(self, study: str) -> Cohort:
        with self._store.database.snapshot():
            if not (stamp := self._store.stamp("cohort", cohort_id := self.cohort_id(study))):
                raise Refusal("This study has no data at this site. Attach the extract first.")
            if not self._last_cohort or self._last_cohort[0] != stamp:
                self._last_cohort = (stamp, Cohort.from_bytes(self._store.get("cohort", cohort_id) or b""))
            last = self._last_cohort[1]
        # Only the arrays are shared: what one caller derives from them must not travel to a worker with the next.
        cohort = Cohort(last.preparation, {part: replace(rows) for part, rows in last.parts.items()})
        # A policy that grew stricter since the cohort was frozen applies all the same.
        k = max(cohort.k, self.policy_for(study).k)
        return cohort if k == cohort.k else replace(cohort, preparation=cohort.preparation.replace(k=k))

    def delete_cohort(self, study: str) -> None:
        """At the retention date. The footprints stay, so that later studies are still checked against this one."""
        with self._store.transaction():
            for cohort_id in self._store.keys(f"cohorts/{study}"):
                self._store.delete("cohort", cohort_id)
                self._store.clear(f"draft/{cohort_id}")
                self._store.put(f"deletion/{study}", cohort_id, b"")
            for kind in ("cohort-id", "cohort-criteria"):
                self._store.delete(kind, study)
            for kind in ("cohorts", "pending", "kept"):
                self._store.clear(f"{kind}/{study}")
            self._last_cohort = None
            self._ledger.append("cohort deleted", study=study)
