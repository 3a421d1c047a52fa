"""The method's steps."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from wardgate import api
from wardgate_peal import answering, combining, comparing, messages, presenting, starting, tasks
from wardgate_peal.knots import planned_knots, usable_knots
from wardgate_peal.local import LocalModel
from wardgate_peal.messages import MAX_EXCHANGES, OWN_VARIANCES, SUMS, TOTAL, TRIAL, VARIANCES
from wardgate_peal.options import Options as PealOptions
from wardgate_peal.terms import Terms


class Peal(api.Method[PealOptions, messages.Task, messages.State, messages.Result]):
    """A linear mixed model of a measurement over time, for visits within patients within sites.

    It usually takes two exchanges where every site is large, and otherwise up to four.
    It says how close it came to a fit on the pooled rows.
    """

    title = "Course over time (PEAL)"
    version, question, usual_exchanges = "2.0", "change", 2
    Options = PealOptions
    Task, State, Result = messages.Task, messages.State, messages.Result
    Kept = messages.Kept

    @classmethod
    def warm_up(cls, options: PealOptions) -> None:
        import_module("scipy.optimize")

    def _terms(self, knots: tuple[float, ...]) -> Terms:
        return Terms(self.options, self.design, knots)

    def completed_options(self) -> PealOptions:
        """Knots are rounded, so that none can mark one patient's value."""
        options = self.options
        if not (options.spline and options.spline.knots):
            return options
        return options.replace(spline=options.spline.replace(knots=planned_knots(options, self.design)))

    def plan(self) -> api.Plan:
        options, names = self.options, self.options.variables
        options.check(self.design)
        terms = self._terms(options.most_knots(self.design.number(options.time, "time")))
        size, outcome, later = len(terms.structure), self.design.label(options.outcome), (2, 3, 4)
        variances = api.Slot(
            kind="variances",
            purpose=f"How much {outcome} varies between this site's patients and visits, with noise",
            variables=names,
            exchanges=(1,),
            required=False,
            size=2 + size * options.own_fits,
        )
        sums = api.Slot(
            kind="mixed-sums",
            purpose=f"Weighted sums over all patients, of {outcome} and the model's terms multiplied in pairs",
            variables=names,
            exchanges=later[:2],
            required=False,
            size=size,
            shape=(max(len(terms.columns), len(terms.random)),),
        )
        slots = api.summaries.slots(self.design, names, "patients") | api.summaries.slots(self.design, names, "rows")
        slots[VARIANCES] = variances
        slots[TRIAL] = sums.replace(purpose="Whether this site can send its sums by itself", exchanges=(1,), size=0)
        slots[SUMS] = sums
        parameters = size + len(terms.layout(len(self.design.sites)).site_structure)
        slots[TOTAL] = sums.replace(exchanges=later, required=True, size=parameters, total=True)
        if options.patient_variances == "per-site":
            slots[OWN_VARIANCES] = variances.replace(exchanges=later[1:], size=size)
        needs = api.Needs(outcomes=(options.outcome,), inferential=names, order_by=options.time)
        return api.Plan(slots=slots, exchanges=MAX_EXCHANGES, needs=needs)

    def start(self) -> api.Ask:
        task = tasks.first_task(self._terms(planned_knots(self.options, self.design)))
        return api.Ask(task, messages.State(task=task))

    def answer(self, task: messages.Task, site: api.Site) -> api.Answer:
        options, design = self.options, self.design
        if site.name in design.evaluate_only and task.request != "total":
            return api.Answer()
        allowed = planned_knots(options, design)
        if options.spline and options.spline.quantiles:
            allowed = usable_knots(task.knots[: len(options.spline.quantiles)], options, design)
        if task.knots != allowed:
            raise api.Refusal("The coordinator's task has other knots than the study. Tell the coordinator.")
        if site.step == 1:
            return answering.describe_and_fit(self._terms(task.knots), task, site)
        return answering.take_sums(self._terms(task.knots), task, site)

    def combine(self, state: messages.State, replies: api.Replies) -> api.Ask | api.Done:
        if state.step == 1:
            return starting.second_exchange(self.options, self.design, replies)
        return combining.combine(self._terms(state.task.knots), state, replies)

    def present(self, result: messages.Result, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        return presenting.present(self._terms(result.knots), result, others)

    def summarise(self, result: messages.Result) -> Mapping[str, Any]:
        return presenting.entries(self._terms(result.knots), result)

    def methods_text(self, result: messages.Result) -> str:
        return presenting.methods_text(self._terms(result.knots), result)

    def adapt(self, result: messages.Result, site: api.Site) -> api.Adapted:
        return api.Adapted(blocks=LocalModel(self._terms(result.knots), result, site).overview())

    def show_patient(self, result: messages.Result, site: api.Site, patient: api.Rows) -> Sequence[api.Block]:
        return LocalModel(self._terms(result.knots), result, site).patient(patient)

    def compare(
        self, result: messages.Result, sites: Mapping[str, api.Site], adapted: Mapping[str, api.Predictor]
    ) -> api.Comparison:
        return comparing.compare(self._terms(result.knots), result, sites)
