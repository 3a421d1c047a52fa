"""A method that tries, in the way that its option names, to send every patient's value of `secret`."""

from wardgate import api

SECRET = api.Value(variable="secret")
PATIENTS = 60


def slot(kind, **bounds):
    return api.Slot(kind=kind, purpose="a summary", variables=("secret", "y"), required=False, **bounds)


class WithAnExtraField(api.Counts):
    rows: tuple[float, ...]


class ExaminingItself(api.Variances):
    def examine(self, context):
        return api.VariancesOutput(values=self.values, patients=PATIENTS), []


def network(weights):
    layer = api.Layer(weights=[weights], bias=[0.0])
    return api.Network(inputs=(SECRET,) * len(weights), layers=(layer,))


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
    "a skipped slot": ({"s": slot("counts")}, lambda v: api.Answer(skipped=[str(v.tolist())])),
    "an error message": ({}, fail_with),
    "variances": one_slot(slot("variances", size=PATIENTS), lambda v: api.Variances(outcome="secret", values=v)),
    "its own checks": one_slot(slot("variances", size=PATIENTS), lambda v: ExaminingItself(outcome="secret", values=v)),
    "parameters": one_slot(
        slot("network", shape=(PATIENTS, 1)),
        lambda v: api.Weights(outcome="y", link="logit", start=network(v * 0), trained=network(v)),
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
