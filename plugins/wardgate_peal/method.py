"""The method's steps."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from wardgate.api import (
    Adapted,
    Answer,
    Ask,
    Block,
    Comparison,
    Done,
    Method,
    Needs,
    Plan,
    Predictor,
    Refusal,
    Replies,
    Rows,
    Site,
    Slot,
    summaries,
)
from wardgate_peal import answering, combining, comparing, messages, presenting, tasks
from wardgate_peal.knots import planned_knots, usable_knots
from wardgate_peal.local import LocalModel
from wardgate_peal.messages import MAX_EXCHANGES, OWN_VARIANCES, SUMS, TOTAL, TRIAL, VARIANCES
from wardgate_peal.options import Options as PealOptions
from wardgate_peal.terms import Terms

MAX_COLUMNS, MAX_VARIANCES = 200, 15


class Peal(Method[PealOptions, messages.Task, messages.State, messages.Result]):
    """A linear mixed model of a measurement over time, for visits within patients within sites.

    It takes two exchanges where every site is large, and otherwise up to four.
    It says how close it came to a fit on the pooled rows.
    """

    title = "Course over time (PEAL)"
    version, question, usual_exchanges = "2.0", "change", 2
    Options = PealOptions
    Task, State, Result = messages.Task, messages.State, messages.Result
    Kept = messages.Kept

    @classmethod
    def warm_up(cls) -> None:
        import_module("scipy.optimize")

    def _terms(self, knots: tuple[float, ...]) -> Terms:
        return Terms(self.options, self.design, knots)

    def completed_options(self) -> PealOptions:
        """Knots are rounded, so that none can mark one patient's value."""
        options = self.options
        if not (options.spline and options.spline.knots):
            return options
        return options.replace(spline=options.spline.replace(knots=planned_knots(options, self.design)))

    def plan(self) -> Plan:
        options, names = self.options, self.options.variables
        options.check(self.design)
        terms = self._largest_model()
        size, outcome, later = len(terms.structure), self.design.label(options.outcome), (2, 3, 4)
        variances = Slot(
            kind="variances",
            purpose=f"How much {outcome} varies between this site's patients and visits, with noise",
            variables=(options.outcome,),
            exchanges=(1,),
            required=False,
            size=2 + size * options.fits_alone,
        )
        sums = Slot(
            kind="mixed-sums",
            purpose=f"Weighted sums over all patients, of {outcome} and the model's terms multiplied in pairs",
            variables=names,
            exchanges=later[:2],
            required=False,
            size=size,
            shape=(max(len(terms.columns), len(terms.random)),),
        )
        slots = summaries.slots(self.design, names, "patients") | summaries.slots(self.design, names, "rows")
        slots[VARIANCES] = variances
        slots[TRIAL] = sums.replace(purpose="Whether this site can send its sums by itself", exchanges=(1,), size=0)
        slots[SUMS] = sums
        parameters = size + len(terms.layout(len(self.design.sites)).site_structure)
        slots[TOTAL] = sums.replace(exchanges=later, required=True, size=parameters, total=True)
        if options.patient_variances == "per-site":
            slots[OWN_VARIANCES] = variances.replace(exchanges=later[1:], size=size)
        needs = Needs(outcomes=(options.outcome,), inferential=names, order_by=options.time)
        return Plan(slots=slots, exchanges=MAX_EXCHANGES, needs=needs)

    def _largest_model(self) -> Terms:
        options, spline = self.options, self.options.spline
        knots = len(spline.knots + spline.quantiles) if spline else 0

        def columns(name: str, knots: int = 0) -> int:
            levels = len(getattr(self.design.variables[name], "levels", ()))
            return levels - 1 if levels else 1 + knots * (name == options.time)

        widths = {":".join(term): np.prod([float(columns(name, knots)) for name in term]) for term in options.terms}
        if sum(widths.values()) + sum(map(columns, options.site_slopes)) > MAX_COLUMNS:
            widest = max(widths, key=widths.__getitem__)
            raise Refusal(f"fixed: the model has more than {MAX_COLUMNS} columns. Remove {widest}, or other terms.")
        for option, slopes in (("patient", options.patient_slopes), ("site", options.site_slopes)):
            size = 1 + sum(map(columns, slopes))
            if (
                size * (size + 1) // 2 if getattr(options, f"{option}_covariance") == "correlated" else size
            ) > MAX_VARIANCES:
                raise Refusal(
                    f"{option}_slopes: a model can have {MAX_VARIANCES} random effects, or 5 if they are correlated. "
                    f'Remove {slopes[-1]}, or set {option}_covariance = "independent".'
                )
        ends = self.design.number(options.time, "time").range
        return self._terms(tuple(np.linspace(*ends, knots + 2)[1:-1].tolist()))

    def start(self) -> Ask:
        task = tasks.first_task(self._terms(planned_knots(self.options, self.design)))
        return Ask(task, messages.State(task=task))

    def answer(self, task: messages.Task, site: Site) -> Answer:
        options, design = self.options, self.design
        if site.name in design.evaluate_only and task.route != "total":
            return Answer()
        placed = options.spline.quantiles if options.spline else ()
        allowed = usable_knots(task.knots[: len(placed)], options, design) if placed else planned_knots(options, design)
        if task.knots != allowed:
            raise Refusal("The coordinator's task has other knots than the study. Tell the coordinator.")
        if site.step == 1:
            return answering.describe_and_fit(self._terms(task.knots), task, site)
        return answering.take_sums(self._terms(task.knots), task, site)

    def combine(self, state: messages.State, replies: Replies) -> Ask | Done:
        if state.step == 1:
            return combining.starting_point(self.options, self.design, replies)
        fit = combining.fit_from_total if state.task.route == "total" else combining.fit_by_site
        return fit(self._terms(state.task.knots), state, replies)

    def present(self, result: messages.Result, others: Mapping[str, Mapping[str, Any]]) -> Sequence[Block]:
        return presenting.present(self._terms(result.knots), result, others)

    def summarise(self, result: messages.Result) -> Mapping[str, Any]:
        return presenting.entries(self._terms(result.knots), result)

    def methods_text(self, result: messages.Result) -> str:
        return presenting.methods_text(self._terms(result.knots), result)

    def adapt(self, result: messages.Result, site: Site) -> Adapted:
        return Adapted(blocks=LocalModel(self._terms(result.knots), result, site).overview())

    def show_patient(self, result: messages.Result, site: Site, patient: Rows) -> Sequence[Block]:
        return LocalModel(self._terms(result.knots), result, site).patient(patient)

    def compare(
        self, result: messages.Result, sites: Mapping[str, Site], adapted: Mapping[str, Predictor]
    ) -> Comparison:
        return comparing.compare(self._terms(result.knots), result, sites)
