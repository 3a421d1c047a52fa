"""What the site has agreed to: its policy, each study's terms, and the cohort frozen under them."""

import hashlib
import secrets
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from wardgate_gate.cohort.criteria import Criteria
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import Extract, prepare
from wardgate_gate.errors import Refusal
from wardgate_gate.plan import Plan
from wardgate_gate.policy import Demands, Policy, Waivers
from wardgate_gate.record import Record, added, digest
from wardgate_gate.release.repeats import Repeats
from wardgate_gate.secret import derive
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.roster import roster_code
from wardgate_gate.trust.store import Store


class Terms(Record):
    format: Literal[1, 2] = added(1)
    study: str
    study_hash: str
    coordinator: Card
    demands: Demands
    criteria: Criteria
    plans: dict[str, Plan]
    editions: dict[str, str]  # by analysis. An amended analysis has a new one, and starts its exchanges again
    settings: dict[str, str] = {}  # analysis → the hash of all that it is given besides its tasks
    roster: dict[str, str] = {}  # site → fingerprint
    evaluate_only: tuple[str, ...] = ()
    repeated: bool = False  # whether a patient may have several rows
    related: dict[str, tuple[str, ...]] = {}  # variable → the others from the same column
    overlaps: dict[str, dict[str, tuple[tuple[int, int], ...]]] = {}  # see `Overlaps`
    waivers: Waivers = Waivers()

    @cached_property
    def peers(self) -> dict[str, str]:
        """The sites that could be members: all but the coordinator's own."""
        return {site: fingerprint for site, fingerprint in self.roster.items() if site != self.coordinator.name}

    @cached_property
    def roster_code(self) -> str:
        return roster_code([*self.roster.values(), self.coordinator.fingerprint])

    @property
    def has_totals(self) -> bool:
        return any(plan.totals() for plan in self.plans.values())


class Agreements:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger
        self._last_cohort: tuple[bytes | None, Cohort] | None = None

    def create_secret(self, rehearsal_seed: bytes | None = None) -> None:
        """Once, with the workspace. Only a rehearsal may have a secret that someone can repeat."""
        if self._store.get("secret") or (rehearsal_seed and not self._store.rehearsal):
            raise ValueError("a site's secret is random, and never changes")
        self._store.put("secret", "", derive(rehearsal_seed) if rehearsal_seed else secrets.token_bytes(32))
        self._store.put("gate format", "", b"2")

    @property
    def secret(self) -> bytes:
        secret = self._store.get("secret")
        if not secret:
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

    def accept(self, terms: Terms, *, unrelated: Collection[str] | None = None, waiver_reason: str = "") -> None:
        """`unrelated` are earlier studies that drew on other patients. Every other one makes this a repeat."""
        People(self._store).require("reviewer")
        if terms.waivers and not waiver_reason.strip():
            raise Refusal(
                f"This study asks for a waiver. {' '.join(terms.waivers.in_words())} "
                "Accepting it needs a written reason, which goes into the ledger. Give one, or decline the study."
            )
        if terms.format > 1 and len({*terms.peers.values(), terms.coordinator.fingerprint}) <= len(terms.peers):
            raise Refusal("The roster gives one card two names, which would let it pose as several sites. Decline it.")
        repeats = Repeats(self._store)
        with self._store.transaction():
            frozen = self._store.load(Criteria, "cohort-criteria", terms.study)
            if frozen and frozen.replace(needs=()) != terms.criteria.replace(needs=()):
                raise Refusal(
                    "This version changes who is in the cohort, or in which part, but this site's cohort is frozen. "
                    "Ask the coordinator to keep those as they were, or to start a new study."
                )
            if unrelated is not None:
                unknown = set(unrelated) - repeats.earlier(terms.study).keys()
                if unknown:
                    raise Refusal(f"This site has released nothing in a study {min(unknown)}. Choose an earlier study.")
                repeats.update(terms.study, unrelated=tuple(sorted(unrelated)))
            self._store.keep("terms", terms.study, terms)
            self._ledger.append(
                "study accepted",
                study=terms.study,
                study_hash=terms.study_hash,
                coordinator=terms.coordinator.fingerprint,
                plans=digest(terms.to_bytes()),
                unrelated=", ".join(repeats.history(terms.study).unrelated),
            )
            if terms.waivers:
                asked = " ".join(terms.waivers.in_words())
                self._ledger.append("waiver granted", study=terms.study, waiver=asked, reason=waiver_reason)

    def terms(self, study: str) -> Terms:
        terms = self._store.load_once(Terms, "terms", study)
        if not terms:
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
                terms = self.terms(study)
                if terms.coordinator == old:
                    self._store.save("terms", study, terms.replace(coordinator=new))
                    self._ledger.append("coordinator's key replaced", study=study, coordinator=new.fingerprint)

    def prepare(self, study: str, extract: Extract) -> Cohort:
        """What `freeze` would keep. It changes nothing."""
        return prepare(extract, self.terms(study).criteria, self.policy_for(study).k, self.secret)

    def freeze(self, study: str, cohort: Cohort) -> None:
        People(self._store).require("analyst")
        data, cohort_id = cohort.to_bytes(), self.id_for(study, cohort)
        with self._store.transaction():
            old = self.cohort_id(study)
            if old != cohort_id:
                self._store.delete("cohort", old)
            self._store.delete("altered cohort", study)
            self._store.put("cohort", cohort_id, data)
            self._last_cohort = (self._store.stamp("cohort", cohort_id), cohort)
            self._store.put("cohort-id", study, cohort_id.encode())
            self._store.save("cohort-criteria", study, self.terms(study).criteria)
            self._ledger.append("cohort frozen", study=study, k=cohort.k)

    def id_for(self, study: str, cohort: Cohort) -> str:
        """It follows from the contents, so the same patients attached again get the same noise, and no others do."""
        content = hashlib.sha256(cohort.preparation.replace(k=0, sources={}).to_bytes())
        for rows in cohort.parts.values():
            for array in (rows.key, *rows.values.values()):
                content.update(b"%d:" % len(array))
                content.update(np.ascontiguousarray(array).data)
        return derive(self.secret, "cohort", study, content.hexdigest()).hex()[:32]

    def cohort_id(self, study: str) -> str:
        """Empty until data is attached. It changes with each different extract."""
        return (self._store.get("cohort-id", study) or b"").decode()

    def basis(self, study: str) -> str:
        """The hash of the version, the cohort and the policy, on which every verdict rests."""
        return digest(f"{self.terms(study).study_hash} {self.cohort_id(study)} {self.policy}".encode())

    def cohort(self, study: str) -> Cohort:
        with self._store.database.snapshot():
            cohort_id = self.cohort_id(study)
            stamp = self._store.stamp("cohort", cohort_id)
            if not stamp:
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
        """Nothing about any patient stays. The count of the study's releases does."""
        with self._store.transaction():
            self._store.delete("cohort", self.cohort_id(study))
            for kind in ("cohort-id", "cohort-criteria"):
                self._store.delete(kind, study)
            for kind in ("pending", "kept"):
                self._store.clear(f"{kind}/{study}")
            self._last_cohort = None
            self._ledger.append("cohort deleted", study=study)
