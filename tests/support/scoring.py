"""Synthetic held-out patients whose columns are models' logits, and their evaluation through the real gate."""

import numpy as np

from tests.support.cohorts import examine, make_cohort, total
from wardgate import api
from wardgate.api import evaluation as ev
from wardgate.evaluation import collecting
from wardgate_gate.cohort.criteria import Split
from wardgate_gate.cohort.frozen import Cohort

LOGIT = api.Number(range=(-40, 40), center=0, scale=1)
BINARY = api.Category(levels=("no", "yes"))


def held_out(values, outcome=BINARY, part="test", **others):
    """A cohort with everyone in one part. `y` is the outcome."""
    variables = dict.fromkeys(values, LOGIT) | {"y": outcome} | others
    cohort = make_cohort(variables, values)
    parts = dict.fromkeys(cohort.parts, cohort.train.take(np.arange(0))) | {part: cohort.train}
    return Cohort(cohort.preparation, parts)


def linear(column, weight=1.0, bias=0.0):
    layer = api.Layer(weights=np.reshape(weight, (-1, 1)), bias=np.ravel(bias))
    return api.Network(inputs=(api.Value(variable=column),), layers=(layer,))


def model(column, weight=1.0, bias=0.0, link="logit"):
    return api.Predictor(outcome="y", link=link, models=(linear(column, weight, bias),))


def scores(*columns, **fields):
    predictors = tuple(model(column) if isinstance(column, str) else column for column in columns)
    return ev.Scores(outcome="y", predictors=predictors, **{"part": "test"} | fields)


def patients(rng, size, mean=-2.6, sd=1.2):
    """`a` is the true logit, `b` a noisier one, and `c` is too extreme."""
    a = rng.normal(mean, sd, size)
    b, c = a + rng.normal(0, 0.5, size), mean + 1.4 * (a - mean) + rng.normal(0, 0.3, size)
    return {"a": a, "b": b, "c": c, "y": (rng.random(size) < api.modelling.sigmoid(a)).astype(int)}


def dealt(values, sites, **options):
    return [held_out({name: column[at::sites] for name, column in values.items()}, **options) for at in range(sites)]


def evaluate(draft, cohorts, *, seed=0, external=(), by_site=True):
    """The evaluation and its design. `draft` is one for every site, or a list. `external` holds sites' positions."""
    names = tuple(f"site {number:04}" for number in range(len(cohorts)))
    design = api.Design(
        variables=dict(cohorts[0].variables),
        sites=names,
        evaluate_only=tuple(names[at] for at in external),
        split=Split(validation=0.2, test=0.2),
        members=names if len(names) >= 3 else (),
    )
    each = draft if isinstance(draft, list) else [draft] * len(names)
    made = [ev.drafts("scores", own, name, design, by_site=by_site) for own, name in zip(each, names, strict=True)]
    replies = api.Replies()
    for name, drafts, cohort in zip(names, made, cohorts, strict=True):
        output, rules = examine(drafts["scores"], cohort, seed=f"{seed} {name}") if "scores" in drafts else (None, ())
        withheld = dict.fromkeys(["scores"], min(rules)) if rules else {}
        replies[name] = api.AnalysisReply(outputs={"scores": output} if output else {}, withheld=withheld)
    if (slot := collecting._total("scores")) in made[0]:
        room = ev.slot("a test", design.variables, size=len(each[0].predictors))
        replies.totals[slot] = total([drafts[slot] for drafts in made], cohorts, room, seed=seed)
    labels = [f"Model {number}" for number in range(len(each[0].predictors))]
    return ev.collect(replies, "scores", labels, design), design
