"""Synthetic longitudinal networks, and PEAL's steps played through the gate's checks without bundles or workers."""

from dataclasses import dataclass

import numpy as np

from tests.support.cohorts import make_extract
from wardgate import api
from wardgate.study.mistakes import check_strictly
from wardgate_gate.cohort.criteria import Criteria
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.policy import Policy
from wardgate_gate.release.checking import Checker, Offer, parse_draft
from wardgate_gate.statistics.cross_products import _Sums
from wardgate_peal.comparing import pooled_fit
from wardgate_peal.method import Peal
from wardgate_peal.options import Options
from wardgate_peal.terms import Terms

VARIABLES = {
    "years": api.Number(range=(0, 10)),
    "age": api.Number(range=(18, 90)),
    "arm": api.Category(levels=("control", "treated")),
    "sex": api.Category(levels=("female", "male")),
    "y": api.Number(range=(-50, 150)),
}
MODEL = {
    "outcome": "y",
    "time": "years",
    "fixed": ["arm", "years", "age", ["arm", "years"]],
    "patient_slopes": ["years"],
}


def make_site(rng, patients, *, scheduled=False, absent=0.15, sds=(8, 1), site_sd=3, site_slope_sd=0):
    """Columns of one site's visits. Scheduled ones are at years 0, 2, 4 and 6, and the later ones may be missed."""
    if scheduled:
        attended = rng.random((patients, 4)) >= [0, absent, absent, absent]
        patient, visit = np.nonzero(attended)
        years = 2.0 * visit
    else:
        patient = np.repeat(np.arange(patients), rng.integers(1, 9, patients))
        years = (rng.uniform(0, 4, patients)[patient] + rng.uniform(0, 6, len(patient))).round(2)
    age = rng.normal(55, 10, patients).clip(18, 90).round()[patient]
    arm, sex = (rng.permutation(patients)[patient] % 2 for _ in range(2))
    level, slope = (rng.normal(0, sd, patients)[patient] for sd in sds)
    y = 50 + rng.normal(0, site_sd) + level + 0.2 * (age - 55) + 2 * arm - sex + rng.normal(0, 4, len(patient))
    y += (slope + rng.normal(0, site_slope_sd) - 1 + 0.5 * arm) * years
    return {"patient": patient, "years": years, "age": age, "arm": arm, "sex": sex, "y": y.round(1)}


def without_the_gate(draft, cohort):
    """The output that a draft of cross-products would give, with no rule applied."""
    return _Sums(draft, cohort, [], []).output()[0]


class _NoHistory:
    def check(self, draft):
        return []

    def remember(self, draft):
        pass


class _GatedSite:
    def __init__(self, name, extract, plan, seed):
        self.name, self.plan, self.rng = name, plan, np.random.default_rng([seed, *name.encode()])
        self.cohort = prepare(extract, Criteria(needs=(plan.needs,)), Policy().k, self.rng.bytes(32))
        self.kept, self.released = None, []

    def view(self, step=0):
        return api.Site(self.name, self.cohort, step, self.kept, self.rng)

    def reply(self, method, task, step):
        answer = method.answer(task, self.view(step))
        self.kept = answer.kept or self.kept
        texts = {
            slot: tuple(one.to_bytes(packed=True).decode() for one in (given if isinstance(given, list) else [given]))
            for slot, given in answer.drafts.items()
        }
        checker = Checker(self.cohort, Policy(), _NoHistory(), lambda: list(self.released))
        items = checker.check("course", self.plan, Offer(step=step, drafts=texts, skipped=dict(answer.skipped)))
        stopped = {item.slot: item.rule for item in items if item.verdict != "passes" or not item.output}
        if required := [stopped[item.slot] for item in items if item.required and item.slot in stopped]:
            return api.AnalysisReply(sits_out=required[0])
        passed = [item for item in items if item.slot not in stopped]
        self.released += [parse_draft(checker.chosen[item.draft]) for item in passed]
        return api.AnalysisReply(outputs={item.slot: item.output for item in passed}, withheld=stopped)


@dataclass
class Played:
    method: Peal
    results: list  # after the second exchange, and after the third if there was one
    sites: dict

    @property
    def result(self):
        return self.results[-1]

    def pooled(self):
        terms = Terms(self.method.options, self.method.design, self.result.knots)
        return pooled_fit(terms, self.result, self.sites)


def make_method(options, sites=("a",), variables=VARIABLES):
    design = api.Design(variables=variables, sites=tuple(sites), repeated=True)
    return Peal(check_strictly(Options, options, "course"), design)


def play_peal(tables, options, *, variables=VARIABLES, seed=0):
    """`tables` gives each site's columns. An offered exchange is always taken."""
    method = make_method(options, tables, variables)
    plan = method.plan()
    sites = {
        name: _GatedSite(name, make_extract(variables, table, table["patient"]), plan, seed)
        for name, table in tables.items()
    }
    ask, results = method.start(), []
    for step in range(1, plan.exchanges + 1):
        replies = {name: sites[name].reply(method, ask.task, step) for name in ask.sites or sites}
        ask = method.combine(ask.state, replies)
        if isinstance(ask, api.Done):
            results.append(ask.result)
            if not ask.offer:
                break
            ask = ask.offer[1]
    return Played(method, results, {name: site.view() for name, site in sites.items()})
