"""Run the method and the gate's checks in one process, with no bundles: quick, and open to tampering."""

import hashlib
from dataclasses import dataclass

import numpy as np

from wardgate import api
from wardgate_fedavg.method import FedAvg
from wardgate_fedavg.options import Options
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.findings import worst
from wardgate_gate.policy import Policy
from wardgate_gate.statistics.base import Context


@dataclass
class Run:
    method: FedAvg
    sites: dict
    done: api.Done
    replies: list  # of each exchange

    @property
    def result(self):
        return self.done.result

    @property
    def cohorts(self):
        return [site.cohort for site in self.sites.values()]

    def auc(self, weights=None):
        """On all sites' test patients together."""
        layout = self.method.layout
        predictor = layout.predictor(self.result.weights if weights is None else weights)
        parts = [cohort.parts["test"].having(predictor.outcome) for cohort in self.cohorts]
        risks = np.concatenate([predictor.predict(rows)[:, 1] for rows in parts])
        return api.auc(risks, np.concatenate([rows.codes(predictor.outcome) == 1 for rows in parts]))


def method_of(study, sites, **options):
    return FedAvg(Options(**study.analyses["risk"].options | options), study.design(sites))


def _reply(answer, plan, cohort, released, kinds):
    outputs, withheld = {}, dict(answer.skipped)
    for name, given in answer.drafts.items():
        slot = plan.slots[name]
        for draft in (given if isinstance(given, list) else [given]) if slot.kind in kinds else ():
            assert draft.fits(slot)
            output, findings = draft.examine(Context(cohort, Policy(), slot, lambda: released))
            if worst(finding.verdict for finding in findings) == "passes":
                outputs[name] = output
                withheld.pop(name, None)
                released.append(draft.as_sent(output))
                break
            withheld[name] = next(finding.rule for finding in findings if finding.verdict != "passes")
    if "weights" in withheld:
        return api.AnalysisReply(sits_out=withheld["weights"])
    return api.AnalysisReply(outputs=outputs, withheld=withheld)


def run(study, extracts, seed=0, *, tamper=None, scored=True, **options):
    """`tamper` may change each exchange's replies. Without `scored`, no site reports a loss or an AUC."""
    method = method_of(study, extracts, **options)
    plan, ask = method.plan(), method.start()
    kinds = {"network", "counts", "moments", *(["scores"] if scored else [])}
    cohorts = {
        name: prepare(
            extract, study.criteria(name, [plan.needs]), 11, hashlib.sha256(f"{seed}{name}".encode()).digest()
        )
        for name, extract in sorted(extracts.items())
    }
    kept, released, history = dict.fromkeys(cohorts), {name: [] for name in cohorts}, []

    def site(name):
        step = len(history) + 1
        return api.Site(name, cohorts[name], step, kept[name], np.random.default_rng([seed, step]))

    while isinstance(ask, api.Ask):
        assert len(history) < plan.exchanges
        replies = {}
        for name in sorted(ask.sites or cohorts):
            answer = method.answer(ask.task, site(name))
            kept[name] = answer.kept or kept[name]
            replies[name] = _reply(answer, plan, cohorts[name], released[name], kinds)
        history.append(tamper(len(history) + 1, replies) if tamper else replies)
        ask = method.combine(ask.state, history[-1])
    return Run(method, {name: site(name) for name in cohorts}, ask, history)
