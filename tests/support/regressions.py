"""Synthetic networks for regressions, and fits of them through the real masks and locks."""

import json

import numpy as np

from tests.support.cohorts import examine, make_cohort, total
from wardgate import api
from wardgate.api import specialised
from wardgate.modelling import Fitting, Sums, Terms
from wardgate_gate.protection.by_site import add_up
from wardgate_regression.method import Regression

VARIABLES = {
    "age": api.Number(range=(18, 100), unit="years"),
    "marker": api.Number(range=(0, 40)),
    "sex": api.Category(levels=("F", "M")),
    "stage": api.Category(levels=("I", "II", "III")),
    "treated": api.Category(levels=("no", "yes")),
    "years": api.Number(range=(0.1, 5)),
    "death": api.Category(levels=("no", "yes")),
    "visits": api.Number(range=(0, 30)),
    "days": api.Number(range=(0, 200)),
    "pressure": api.Number(range=(40, 260)),
    "grade": api.Category(levels=("a", "b", "c", "d"), ordered=True),
}
PREDICTORS = ("treated", "age", "marker", "sex", "stage")
# On the link's scale. The negative binomial's are half of these.
TRUTH = {"treated[yes]": -0.4, "age": 0.03, "marker": 0.06, "sex[M]": 0.2, "stage[II]": 0.35, "stage[III]": 0.7}
OUTCOMES = {
    "logistic": "death",
    "linear": "pressure",
    "poisson": "visits",
    "negative-binomial": "days",
    "ordinal": "grade",
}


def patients(size, seed, sites=5, site_sd=0.0, stages=(0.3, 0.45, 0.25)):
    """Columns of values, with each patient's `site`. The marker is skewed, and the treatment is confounded."""
    rng = np.random.default_rng(seed)
    site = np.sort(rng.choice(sites, size, p=rng.dirichlet(np.full(sites, 6))))
    age = np.clip(rng.normal(64, 13, size), 18, 100).round()
    marker = np.clip(rng.lognormal(1.2 + (age - 64) / 80, 0.6), 0, 40).round(1)
    sex, stage = rng.integers(2, size=size), rng.choice(3, size, p=stages)
    treated = (rng.random(size) < api.modelling.sigmoid(-0.3 + (age - 64) / 25 + 0.5 * (stage == 1))).astype(int)
    eta = -0.4 * treated + 0.03 * (age - 64) + 0.06 * (marker - 4) + 0.2 * sex + 0.35 * stage
    eta = eta + site_sd * rng.normal(size=sites)[site]
    years = rng.uniform(0.1, 5, size).round(2)
    return {
        "site": site,
        "age": age,
        "marker": marker,
        "sex": sex,
        "stage": stage,
        "treated": treated,
        "years": years,
        "death": (rng.random(size) < api.modelling.sigmoid(eta - 1.5)).astype(int),
        "visits": np.minimum(rng.poisson(years * np.exp(eta - 1.5)), 30),
        "days": np.minimum(rng.poisson(np.exp(eta / 2 + 1.2) * rng.gamma(1.4, 1 / 1.4, size)), 200),
        "pressure": np.clip(135 + 10 * eta + rng.normal(0, 12 + 5 * treated), 40, 260).round(),
        "grade": np.searchsorted([-0.8, 0.9, 2.6], eta + rng.logistic(size=size)),
    }


def cohorts_of(values, variables=VARIABLES):
    sites = [values["site"] == site for site in np.unique(values["site"])]
    return [
        make_cohort(
            variables,
            {name: values[name][rows] for name in variables},
            values["patient"][rows] if "patient" in values else None,
        )
        for rows in sites
    ]


def terms_of(predictors=PREDICTORS, knots=None, variables=VARIABLES):
    return Terms(api.Design(variables=variables, sites=("a",)), predictors, knots)


def added_up(draft, cohorts, seed=0, question=0, **options):
    """As the coordinator gets it: a total from three sites on, and the sum of figures by site below that."""
    if len(cohorts) >= 3:
        return total(draft, cohorts, seed=seed, question=question, **options)
    outputs = [
        examine(draft, cohort, seed=f"{seed} {at}", question=question, route="added")[0]
        for at, cohort in enumerate(cohorts)
    ]
    return outputs[0].replace(figures=add_up([output.figures for output in outputs]))


def rounds_of(fitting, cohorts, rounds, seed=0, draft=None, **options):
    """The fitting after each round. Each round's question differs, as in a study."""
    variables, fittings = cohorts[0].variables, []
    for number in range(rounds):
        asked = specialised.Regression(models=(fitting.asked,), **draft or {})
        output = added_up(asked, cohorts, seed, question=number, **options)
        fitting = fitting.advance(variables, Sums(output), len(cohorts))
        fittings.append(fitting)
    return fittings


def start(family, terms, outcome=None, **fields):
    return Fitting.start(terms.design.variables, family, outcome or OUTCOMES[family], terms.columns, **fields)


def method_of(cohorts, **options):
    sites = tuple(f"site {at:04}" for at in range(len(cohorts)))
    design = api.Design(variables=cohorts[0].variables, sites=sites, repeated=cohorts[0].preparation.repeated)
    family = options.get("family", "logistic")
    usual = {"outcome": OUTCOMES.get(family, "death"), "predictors": PREDICTORS, "crude": False}
    return Regression(Regression.Options.model_validate_json(json.dumps(usual | options)), design)


def run(cohorts, seed=0, repeat=1, accept=False, **options):
    """The method's own steps, without workspaces. Gives the method, its `Done`, and the exchanges that it took."""
    method = method_of(cohorts, **options)
    plan, step, sites = method.plan(), method.start(), method.design.sites
    categories = [name for name, variable in method.design.variables.items() if isinstance(variable, api.Category)]
    largest = {
        name: int(np.bincount(np.concatenate([one.train.values[name] for one in cohorts])).argmax())
        for name in categories
    }
    for exchange in range(1, plan.exchanges + 1):
        replies, draft, slot = api.Replies(), step.task.draft, plan.slots["sums"].replace(exchanges=None)
        if draft and len(cohorts) >= 3:
            settings = {"largest": largest, "complete": plan.needs.inferential, "repeat": repeat}
            replies.totals["sums"] = total(draft, cohorts, slot, seed=seed, question=exchange, **settings)
        elif draft:
            for site, cohort in zip(sites, cohorts, strict=True):
                output = examine(draft, cohort, slot, seed=f"{seed} {site}", question=exchange, route="added")[0]
                replies[site] = api.AnalysisReply(outputs={"sums": output})
            figures = add_up([reply.outputs["sums"].figures for reply in replies.values()])
            replies.totals["sums"] = output.replace(figures=figures)
        replies.covered["sums"] = sites
        step = method.combine(method.State.from_bytes(step.state.to_bytes(packed=True)), replies)
        if accept and isinstance(step, api.Done) and step.offer:
            step = step.offer[1]
        if isinstance(step, api.Done):
            return method, step, exchange
    raise AssertionError("the method asked for more exchanges than its plan has")
