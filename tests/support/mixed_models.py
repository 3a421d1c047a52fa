"""Synthetic longitudinal networks, and PEAL's steps played through the gate's checks without bundles or workers."""

from dataclasses import dataclass

import numpy as np

from tests.support.cohorts import SECRET, context_of, make_extract, roomy_slot
from wardgate import api
from wardgate.rounds.totals import gather
from wardgate.study.mistakes import check_strictly
from wardgate_gate.cohort.criteria import Criteria
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.policy import Policy
from wardgate_gate.release.checking import Checker, Offer, Totals
from wardgate_gate.secret import derive
from wardgate_gate.totals.masking import Member
from wardgate_gate.totals.masks import neighbours
from wardgate_gate.totals.members import Members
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


def true_patients(sums, cohort):
    """The patients' parts of a mixed model's sums, without the gate."""
    return sums._patients(sums._model(context_of(cohort, roomy_slot(sums))))


def as_trial(sums):
    return sums.replace(trial=True, blurred=False, patient=sums.patient.replace(patterns=sums.patient.patterns[:0]))


class GatedSite:
    def __init__(self, name, extract, plan, seed, repeat):
        self.name, self.plan, self.seed, self.repeat = name, plan, seed, repeat
        self.cohort = prepare(extract, Criteria(needs=(plan.needs,)), Policy().k, SECRET)
        self.replies, self.turns = [], {}

    def view(self, step=0):
        return api.Site(self.name, self.cohort, step, None, np.random.default_rng(0))

    def reply(self, method, task, step, members, analysis="course"):
        texts = {
            slot: tuple(one.to_bytes(packed=True).decode() for one in (given if isinstance(given, list) else [given]))
            for slot, given in method.answer(task, self.view(step)).drafts.items()
        }
        context = context_of(
            self.cohort,
            None,
            seed=f"{self.seed} {self.name}",
            repeat=self.repeat,
            repeated=True,
            complete=frozenset(self.plan.needs.inferential),
            turns=self.turns,
            is_member=members is not None and step > 1,
        )
        checker = Checker(context, members and Totals(members, self._as_member(members, step)))
        items = checker.check(analysis, self.plan, Offer(step=step, drafts=texts), "question")
        faults = [one for item in items for one in item.findings if one.rule in ("uncheckable", "outside-plan")]
        assert not faults, faults
        outputs = {item.slot: item.output for item in items if item.verdict == "passes" and item.output}
        withheld = {item.slot: item.rule for item in items if item.slot not in outputs}
        self.replies.append(api.AnalysisReply(outputs=outputs, withheld=withheld))
        return self.replies[-1]

    def _as_member(self, members, step):
        keys = {other: derive(SECRET, *sorted((self.name, other))) for other in neighbours(members.names, self.name)}
        return Member(self.name, members, derive(SECRET, self.seed), keys, f"task {step}", self.cohort.train.patients)


@dataclass
class Played:
    method: Peal
    results: list  # after each exchange that gave one
    sites: dict
    replies: list  # of each exchange, as the coordinator opens them
    tasks: list

    @property
    def result(self):
        return self.results[-1]

    def pooled(self):
        terms = Terms(self.method.options, self.method.design, self.result.knots)
        return pooled_fit(terms, self.result, self.sites)


def make_method(options, sites=("a",), variables=VARIABLES, members=()):
    design = api.Design(variables=variables, sites=tuple(sites), repeated=True, members=members)
    return Peal(check_strictly(Options, options, "course"), design)


def play_peal(tables, options, *, variables=VARIABLES, seed=0, repeat=1):
    """`tables` gives each site's columns. Three sites or more are all members. An offered exchange is always taken."""
    method, members = make_method(options, tables, variables), None
    plan, names = method.plan(), sorted(tables)
    sites = {
        name: GatedSite(name, make_extract(variables, table, table["patient"]), plan, seed, repeat)
        for name, table in tables.items()
    }
    if len(sites) >= 3:
        categories = [name for name, variable in variables.items() if isinstance(variable, api.Category)]
        every = {name: np.concatenate([table[name] for table in tables.values()]).astype(int) for name in categories}
        members = Members(
            commitments={name: derive(SECRET, name, seed).hex() for name in names},
            dealer=names[0],
            repeat=repeat,
            k=Policy().k,
            largest={name: int(np.bincount(codes).argmax()) for name, codes in every.items()},
            complete=plan.needs.inferential,
        )
    joined = make_method(options, tables, variables, members.names if members else ())
    played, ask = Played(method, [], {name: site.view() for name, site in sites.items()}, [], []), method.start()
    for step in range(1, plan.exchanges + 1):
        answering = joined if step > 1 else method
        answers = {name: sites[name].reply(answering, ask.task, step, members) for name in ask.sites or sites}
        played.tasks.append(ask.task)
        played.replies.append(gather(plan, step, members, answers))
        outcome = joined.combine(ask.state, played.replies[-1])
        if done := outcome if isinstance(outcome, api.Done) else outcome.provisional:
            played.results.append(done.result)
        if outcome is done and not done.offer:
            return played
        ask = done.offer[1] if outcome is done else outcome
    raise AssertionError("the method asked for more exchanges than it planned")
