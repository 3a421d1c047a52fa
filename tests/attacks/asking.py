"""Asking one real gate for its part of a total."""

from dataclasses import replace

import numpy as np

from tests.support.sites import ANALYSIS
from wardgate_gate.release.checking import Offer
from wardgate_gate.release.membership import Assignment
from wardgate_gate.totals.members import Members
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.roster import confirm_roster, roster_code


def words_of(item):
    return np.frombuffer(item.output.sums.words, "<i8")


class Asking:
    """A real gate, and a coordinator who holds the keys of both its peers."""

    def __init__(self, site, draft, slot, extract, others=(), **criteria):
        self.draft = draft
        self.site, self.peers = site, {name: Identity.generate(name).card for name in ("x", "y")}
        self.roster = {name: card.fingerprint for name, card in (self.peers | {"site": site.identity.card}).items()}
        self.study = site.join(extract, {"s": slot, **dict(others)}, terms={"roster": self.roster}, **criteria)
        commitment = site.desk.submit(self.study, Assignment(1, "task"), {}).commitment
        self.members = Members(
            commitments={"site": commitment, "x": "0" * 64, "y": "1" * 64}, dealer="site", repeat=1, k=11
        )

    def confirm(self):
        fingerprints = self.roster.values()
        confirm_roster(
            self.site.store, Ledger(self.site.store, self.site.identity), fingerprints, roster_code(fingerprints)
        )

    def ask(self, exchange=1, reference="task", step=1, drafts=None, **changes):
        assignment = Assignment(exchange, reference, exchange, members=self.members.replace(**changes))
        texts = {slot: (draft.to_bytes().decode(),) for slot, draft in (drafts or {"s": self.draft}).items()}
        offer = Offer(step=step, drafts=texts)
        return self.site.desk.submit(self.study, replace(assignment, card_of=self.peers.get), {ANALYSIS: offer})
