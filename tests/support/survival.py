"""Synthetic follow-up, and a survival analysis run through the real gate without any workspaces."""

import numpy as np
import pandas as pd

from tests.support.cohorts import examine, make_cohort, total
from wardgate.methods.contract import Done, Replies, Site
from wardgate.study.design import Design
from wardgate.study.mistakes import check_strictly
from wardgate_gate.protection.by_site import add_up
from wardgate_gate.release.reply import AnalysisReply
from wardgate_gate.variables import Category, Number

VARIABLES = {
    "arm": Category(levels=("control", "treated")),
    "stage": Category(levels=("I", "II", "III")),
    "age": Number(range=(20, 100), unit="years"),
    "months": Number(range=(0, 60), unit="months"),
    "entered": Number(range=(0, 60), unit="months"),
    "died": Category(levels=("no", "yes")),
    "ending": Category(levels=("censored", "relapse", "death")),
}
TRUTH = {"arm[treated]": -0.5, "age": 0.03, "stage[II]": 0.3, "stage[III]": 0.7}
SHAPE = 1.3


def follow_up(
    patients,
    sites=5,
    seed=0,
    *,
    tied_to=0.01,
    scale=45,
    site_sd=0.3,
    stages=(0.45, 0.35, 0.2),
    late=False,
    confounded=False,
):
    """Weibull times with proportional hazards, and a baseline for each site."""
    rng = np.random.default_rng(seed)
    site, stage = np.arange(patients) % sites, rng.choice(3, patients, p=stages)
    age = np.clip(rng.normal(60, 12, patients), 20, 100).round()
    arm = (rng.random(patients) < 1 / (1 + np.exp(-confounded * (0.04 * (age - 60) + 0.4 * stage - 0.3)))).astype(int)
    eta = -0.5 * arm + 0.03 * (age - 60) + np.array([0, 0.3, 0.7])[stage] + rng.normal(0, site_sd, sites)[site]
    time, censored = scale * (rng.exponential(size=patients) / np.exp(eta)) ** (1 / SHAPE), rng.uniform(5, 90, patients)
    died = (time <= np.minimum(censored, 60)).astype(int)
    months = np.minimum(np.ceil(np.minimum(time, censored) / tied_to) * tied_to, 60).round(2)
    entered = (rng.uniform(0, 20, patients) * (rng.random(patients) < 0.5)).round(1) * late
    ending = died * (1 + (rng.random(patients) < 0.4))
    rows = pd.DataFrame(
        dict(zip(("site", *VARIABLES), (site, arm, stage, age, months, entered, died, ending), strict=True))
    )
    return rows[rows.months > rows.entered].reset_index(drop=True)


def cohorts_of(rows, variables=VARIABLES):
    return [
        make_cohort(variables, {name: own[name].to_numpy() for name in variables}) for _, own in rows.groupby("site")
    ]


def kaplan_meier(rows, time, cause=None):
    """Survival at a time, or one cause's cumulative incidence, and the number then at risk."""
    survival, incidence = 1.0, 0.0
    months, entered, ending = rows.months.to_numpy(), rows.entered.to_numpy(), rows.ending.to_numpy()
    for at in np.unique(months[(ending > 0) & (months <= time)]):
        at_risk = ((months >= at) & ((entered < at) | (entered == 0))).sum()
        incidence += survival * ((months == at) & (ending == cause)).sum() / at_risk
        survival *= 1 - ((months == at) & (ending > 0)).sum() / at_risk
    return incidence if cause else survival, int(((months >= time) & (entered <= time)).sum())


def analyse(rows, seed=0, repeat=1, variables=VARIABLES, **options):
    """The method, its conclusion, and the exchanges that it took."""
    from wardgate_survival.method import Survival

    cohorts = dict(zip(map(str, np.unique(rows.site)), cohorts_of(rows, variables), strict=True))
    names = tuple(cohorts)
    design = Design(variables=variables, sites=names, members=names if len(names) > 2 else ())
    method = Survival(check_strictly(Survival.Options, {"time": "months", "event": "died"} | options, "test"), design)
    plan, ask = method.plan(), method.start()
    largest = {name: int(rows[name].mode()[0]) for name, one in variables.items() if isinstance(one, Category)}
    for step in range(1, plan.exchanges + 1):
        answers = [method.answer(ask.task, Site(name, cohort, step, None, None)) for name, cohort in cohorts.items()]
        replies, by_site = Replies(), {name: {} for name in names}
        for slot in answers[0].drafts:
            drafts, room = [answer.drafts[slot] for answer in answers], plan.slots[slot]
            assert room.is_open(step) and drafts[0].fits(room) and drafts[0].uses <= set(room.variables)
            if room.total and design.members:
                output = total(
                    drafts,
                    list(cohorts.values()),
                    room.replace(exchanges=None),
                    seed=f"{seed} {step} {slot}",
                    largest=largest,
                    repeat=repeat,
                    complete=sorted(plan.needs.inferential),
                )
                replies.totals[slot], replies.covered[slot] = output, names
                continue
            for (name, cohort), draft in zip(cohorts.items(), drafts, strict=True):
                route = "added" if room.total else "site"
                complete = frozenset(plan.needs.inferential)
                own_seed = f"{seed} {step} {slot} {name}"
                output = examine(draft, cohort, room, seed=own_seed, route=route, repeat=repeat, complete=complete)[0]
                if output:
                    by_site[name][slot] = output
            if room.total and (sent := {name: own[slot] for name, own in by_site.items() if slot in own}):
                figures = add_up([output.figures for output in sent.values()])
                replies.totals[slot], replies.covered[slot] = (
                    next(iter(sent.values())).replace(figures=figures),
                    tuple(sent),
                )
        replies.update({name: AnalysisReply.model_construct(outputs=outputs) for name, outputs in by_site.items()})
        ask = method.combine(method.State.from_bytes(ask.state.to_bytes()), replies)
        if isinstance(ask, Done):
            return method, ask, step
    raise AssertionError("the method did not finish within its plan")
