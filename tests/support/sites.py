"""A real site gate, with its store, ledger and keys, driven without any method."""

import itertools
import json
import tempfile
from pathlib import Path

from tests.support.cohorts import roomy_slot
from wardgate_gate.cohort.criteria import Criteria
from wardgate_gate.plan import Plan
from wardgate_gate.policy import Demands
from wardgate_gate.release.checking import Offer
from wardgate_gate.release.gate import ReleaseGate
from wardgate_gate.release.membership import Assignment
from wardgate_gate.release.review import Decision
from wardgate_gate.release.terms import Terms
from wardgate_gate.trust.bundle import open_bundle
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.store import Store

ANALYSIS = "analysis"


class GatedSite:
    def __init__(self, seed=b"seed"):
        self._folder = tempfile.TemporaryDirectory()
        self.store = Store.create(Path(self._folder.name), "analyst", "a long passphrase", rehearsal=True)
        self.identity, self.coordinator = Identity.generate("site"), Identity.generate("coordinator")
        self.desk = ReleaseGate(self.store, self.identity, Ledger(self.store, self.identity))
        self.desk.agreements.create_secret(seed)
        self._numbers = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.store.close()
        self._folder.cleanup()

    def join(self, extract, slots, *, demands=None, exchanges=100, unrelated=None, terms=None, **criteria):
        study = f"study{next(self._numbers)}"
        self.desk.agreements.accept(
            Terms(
                format=2,
                study=study,
                study_hash=study,
                coordinator=self.coordinator.card,
                demands=demands or Demands(),
                criteria=Criteria(**criteria),
                plans={ANALYSIS: Plan(slots=slots, exchanges=exchanges)},
                editions={ANALYSIS: "first"},
                settings={ANALYSIS: "options"},
                **{"repeated": extract.patient_hash is not None} | (terms or {}),
            ),
            unrelated=unrelated,
            waiver_reason="a test",
        )
        self.desk.agreements.freeze(study, self.desk.agreements.prepare(study, extract))
        return study

    def submit(self, study, drafts):
        """Each slot has a draft, a list of alternatives, or raw text."""
        step = len(self.desk.exchanges_released(study)) + 1
        texts = {
            slot: tuple(
                one if isinstance(one, str) else one.to_bytes(packed=True).decode()
                for one in (given if isinstance(given, list) else [given])
            )
            for slot, given in drafts.items()
        }
        return self.desk.submit(study, Assignment(step, "task"), {ANALYSIS: Offer(step=step, drafts=texts)})

    def release(self, review, decision=None):
        """What the coordinator reads in the bundle, as plain JSON."""
        self.desk.approve(review.study, review.hash, decision or Decision())
        opened = open_bundle(self.desk.release(review.study).bundle, [self.coordinator], [self.identity.card])
        return json.loads(opened.payload)["content"]

    def answer(self, extract, drafts, **criteria):
        """A whole study of one exchange: the outputs that leave, and the rules that withheld the others."""
        study = self.join(extract, {slot: roomy_slot(draft) for slot, draft in drafts.items()}, **criteria)
        reply = self.release(self.submit(study, drafts))["analyses"][ANALYSIS]
        return reply["outputs"], reply["withheld"]


def broken_rules(review):
    return {finding.rule for item in review.items for finding in item.findings}
