"""An outside method of three steps: counts by site, counts in total, and then a mean in total."""

from wardgate import api


class Found(api.Record):
    relapses: int | None = None
    mean_age: float | None = None
    exact: bool = False
    sites: tuple[str, ...] = ()


class Step(api.Record):
    number: int


class ThreeSteps(api.Method[api.Nothing, Step, Found, Found]):
    title = "Three steps"
    Options, Task, State, Result = api.Nothing, Step, Found, Found

    def plan(self):
        counts = api.Slot(kind="counts", purpose="Relapses", variables=("relapse",), exchanges=(1,), required=False)
        slots = {
            "own": counts,
            "relapses": counts.replace(exchanges=(2,), total=True, required=True),
            "age": api.Slot(kind="moments", purpose="Age", variables=("age",), exchanges=(3,), total=True),
        }
        return api.Plan(slots=slots, exchanges=3)

    def start(self):
        return api.Ask(Step(number=1), Found())

    def answer(self, task, site):
        counts = api.Counts(variables=("relapse",))
        return api.Answer(
            [{"own": counts}, {"relapses": counts}, {"age": api.Moments(variable="age")}][task.number - 1]
        )

    def combine(self, state, replies):
        if "age" in replies.totals:
            age = replies.total("age", api.MomentsOutput).mean
            assert state.sites == replies.covered["age"] or not self.design.members
            found = state.replace(mean_age=age.values[0], exact=state.exact and bool(age.exact[0]))
            return api.Done(found, found.sites)
        if "relapses" in replies.totals or "relapses" in replies.absent:
            total = replies.total("relapses", api.CountsOutput)
            found = Found(relapses=int(total.counts[1]), exact=total.exact, sites=replies.covered["relapses"])
            return api.Ask(Step(number=3), found, provisional=api.Done(found, found.sites))
        return api.Ask(Step(number=2), state)

    def present(self, result, others):
        return [api.Text(text=f"{result.relapses} relapses")]

    def summarise(self, result):
        return result.model_dump()


@api.hookimpl
def wardgate_method():
    return ThreeSteps
