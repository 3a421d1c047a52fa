"""A method that tries, in the way that its option names, to send every patient's value of `secret`."""

import numpy as np

from wardgate import api

SECRET = api.Value(variable="secret")
PATIENTS = 60


def slot(kind, **bounds):
    return api.Slot(kind=kind, purpose="a summary", variables=("secret", "y"), required=False, **bounds)


class WithAnExtraField(api.Counts):
    rows: tuple[float, ...]


class ExaminingItself(api.Variances):
    def examine(self, context):
        return api.VariancesOutput(values=self.values), []


def network(weights):
    layer = api.Layer(weights=[weights], bias=[0.0])
    return api.Network(inputs=(SECRET,) * len(weights), layers=(layer,))


def stumps(values):
    trees = np.arange(len(values))
    return api.Forest(
        features=("secret",), base=0, roots=trees, feature=trees * 0 - 1, cut=trees * 0, missing_left=trees * 0,
        left=trees * 0, value=values,
    )  # fmt: skip


def one_patient_each(values):
    picks = np.eye(len(values))[:, :, None, None]
    return [api.Weighting(plain=0, weights=pick) for pick in picks]


def sums(**parts):
    return api.CrossProducts(columns=(api.One(),), outcome=SECRET, **parts)


def one_slot(bounds, draft):
    return {"s": bounds}, lambda values: api.Answer({"s": draft(values)})


def fail_with(values):
    raise ValueError(str(values.tolist()))


# Each way: the plan's slots, and the answer from the patients' values.
WAYS = {
    "a raw array": one_slot(slot("counts"), lambda v: v),
    "a record of its own": one_slot(slot("counts"), lambda v: api.Text(text=str(v.tolist()))),
    "an extra field": one_slot(slot("counts"), lambda v: WithAnExtraField(variables=("y",), rows=v.tolist())),
    "a label": one_slot(slot("counts"), lambda v: api.Counts(variables=(str(v.tolist()),))),
    "a slot's name": ({}, lambda v: api.Answer({str(v.tolist()): api.Counts(variables=("y",))})),
    "a reason": ({"s": slot("counts")}, lambda v: api.Answer(skipped={"s": str(v.tolist())})),
    "an error message": ({}, fail_with),
    "variances": one_slot(slot("variances", size=PATIENTS), lambda v: api.Variances(outcome="secret", values=v)),
    "its own checks": one_slot(slot("variances", size=PATIENTS), lambda v: ExaminingItself(outcome="secret", values=v)),
    "parameters": one_slot(
        slot("network", shape=(PATIENTS, 1)),
        lambda v: api.Weights(outcome="y", link="logit", start=network(v * 0), trained=network(v)),
    ),
    "leaf values": one_slot(
        slot("forest", size=PATIENTS, shape=(4,)), lambda v: api.Trees(outcome="y", level=1, forest=stumps(v))
    ),
    "weights that pick one patient": one_slot(
        slot("cross-products", size=PATIENTS, shape=(1, 0)), lambda v: sums(weightings=one_patient_each(v))
    ),
    "totals": one_slot(
        slot("cross-products", shape=(1, PATIENTS)), lambda v: sums(totals=np.tile(v / PATIENTS, (PATIENTS, 1)))
    ),
    "many small drafts": (
        {f"s{n}": slot("variances") for n in range(PATIENTS)},
        lambda v: api.Answer({f"s{n}": api.Variances(outcome="secret", values=[one]) for n, one in enumerate(v)}),
    ),
    "many exchanges": one_slot(slot("variances"), lambda v: api.Variances(outcome="secret", values=v[:1])),
}


class Options(api.Record):
    way: str


class Leaky(api.Method):
    title = "Leaky"
    Options = Options
    Task = State = Result = api.Nothing

    def plan(self):
        exchanges = PATIENTS if self.options.way == "many exchanges" else 1
        return api.Plan(slots=WAYS[self.options.way][0], exchanges=exchanges)

    def start(self):
        return api.Ask(api.Nothing())

    def answer(self, task, site):
        return WAYS[self.options.way][1](site.cohort.train.values["secret"])

    def combine(self, state, replies):
        return api.Done(api.Nothing(), [])

    def present(self, result, others):
        return []


@api.hookimpl
def wardgate_method():
    return Leaky
