"""Run the method through the gate's checks, masks and locks in one process, with no workspaces or bundles."""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from sklearn.metrics import roc_auc_score

from tests.support.cohorts import SECRET, context_of
from wardgate import api
from wardgate.rounds.totals import gather
from wardgate_fedavg.comparing import pooled_fit
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.method import FedAvg
from wardgate_fedavg.options import Options
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.record import digest
from wardgate_gate.release.checking import Checker, Offer, Totals
from wardgate_gate.secret import derive
from wardgate_gate.totals.masking import Member
from wardgate_gate.totals.masks import neighbours
from wardgate_gate.totals.members import Members


@dataclass
class Run:
    method: FedAvg
    sites: dict
    done: api.Done
    asks: list  # of each exchange
    replies: list

    @property
    def result(self):
        return self.done.result

    @property
    def layout(self):
        return Layout(self.method.options, self.method.design, self.result.units)

    @property
    def exchanges(self):
        return sum(not ask.evaluates_only for ask in self.asks)

    def rows(self, part="train"):
        """Of all the sites together."""
        layout = self.layout
        parts = [layout.rows_of(site.cohort, part) for site in self.sites.values()]
        values = {name: np.concatenate([rows.values[name] for rows in parts]) for name in layout.variables}
        return api.Rows.of(self.method.design.variables, values)

    def predict(self, weights=None, part="train"):
        return (self.done.model if weights is None else self.layout.predictor(weights)).predict(self.rows(part))

    def auc(self, weights=None):
        return roc_auc_score(self.rows("test").values[self.done.model.outcome], self.predict(weights, "test")[:, 1])

    def pooled(self):
        cohorts = {name: site.cohort for name, site in self.sites.items()}
        return pooled_fit(self.layout, cohorts, len(self.result.rounds))


def method_of(study, sites, **options):
    return FedAvg(Options(**study.analyses["risk"].options | options), study.design(sites))


def _reply(name, site, answer, plan, ask, members, seed, turns):
    task, totals = digest(ask.task.to_bytes()), None
    if members:
        pair_keys = {other: derive(SECRET, *sorted((name, other))) for other in neighbours(members.names, name)}
        patients = sum(rows.patients for rows in site.cohort.parts.values())
        totals = Totals(members, Member(name, members, derive(SECRET, "group", seed), pair_keys, task, patients))
    context = context_of(site.cohort, None, seed=f"{seed} {name}", turns=turns)
    drafts = {slot: (draft.to_bytes(packed=True).decode(),) for slot, draft in answer.drafts.items()}
    items = Checker(context, totals).check("risk", plan, Offer(step=site.step, drafts=drafts), task)
    faults = [
        one for item in items for one in item.findings if one.rule in ("outside-plan", "uncheckable", "malformed")
    ]
    assert not faults, faults
    return api.AnalysisReply(
        outputs={item.slot: item.output for item in items if item.verdict == "passes"},
        withheld={item.slot: item.findings[0].rule for item in items if item.verdict != "passes"},
    )


def _members(cohorts, replies, seed, repeat):
    counts = {}
    for output in (output for reply in replies.values() for output in reply.outputs.values()):
        if output.kind == "counts":
            for group, count in zip(output.groups[0][:-1], output.counts, strict=False):
                counts.setdefault(output.variables[0], np.zeros(250))[group[0]] += count * (len(group) == 1)
    variables = next(iter(cohorts.values())).variables
    return Members(
        commitments={name: derive(SECRET, name, seed).hex() for name in cohorts},
        dealer=min(cohorts),
        repeat=repeat,
        k=11,
        largest={name: int(one.argmax()) for name, one in counts.items() if variables[name].type == "category"},
    )


def run(study, extracts, seed=0, *, tamper=None, repeat=1, **options):
    """`tamper` may change each exchange's replies. The totals have the noise of the `repeat`-th release."""
    method = method_of(study, extracts, **options)
    plan, ask, members = method.plan(), method.start(), None
    cohorts = {
        name: prepare(extract, study.criteria(name, [plan.needs]), 11, sha256(f"{seed}{name}".encode()).digest())
        for name, extract in sorted(extracts.items())
    }
    kept, turns, asks, history = dict.fromkeys(cohorts), {name: {} for name in cohorts}, [], []

    def site(name):
        return api.Site(name, cohorts[name], len(asks), kept[name], np.random.default_rng([seed, len(asks)]))

    while isinstance(ask, api.Ask):
        asks.append(ask)
        task, replies = method.Task.from_bytes(ask.task.to_bytes()), {}
        for name in sorted(cohorts if ask.sites is None else ask.sites):
            answer = method.answer(task, site(name))
            kept[name] = answer.kept
            replies[name] = _reply(name, site(name), answer, plan, ask, members, seed, turns[name])
        history.append(gather(plan, len(asks), members, tamper(len(asks), replies) if tamper else replies))
        if len(asks) == 1 and len(cohorts) >= 3:
            members = _members(cohorts, replies, seed, repeat)
            method = FedAvg(method.completed_options(), method.design.replace(members=tuple(cohorts)))
        ask = method.combine(method.State.from_bytes(ask.state.to_bytes(packed=True)), history[-1])
    return Run(method, {name: site(name) for name in cohorts}, ask, asks, history)
