"""The method's steps."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from wardgate.api import (
    Adapted,
    AnalysisReply,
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
    Rows,
    Site,
    Slot,
    summaries,
)
from wardgate_peal import answering, combining, comparing, messages, presenting
from wardgate_peal.local import LocalModel
from wardgate_peal.messages import CENTRE, MOST_EXCHANGES, SUMS, VARIANCES
from wardgate_peal.options import Options
from wardgate_peal.terms import Terms
from wardgate_peal.totals import count_totals

MOST_COLUMNS, MOST_VARIANCES = 200, 15


class Peal(Method[Options, messages.Task, messages.State, messages.Result]):
    """A linear mixed model of a measurement over time, for visits within patients within sites.

    It takes two exchanges, and says how close it came to a fit on the pooled rows.
    """

    title = "Course over time (PEAL)"
    Options = Options
    Task, State, Result, Kept = messages.Task, messages.State, messages.Result, messages.Kept

    @classmethod
    def warm_up(cls) -> None:
        import_module("scipy.optimize")

    def _terms(self, knots: tuple[float, ...]) -> Terms:
        return Terms(self.options, self.design, knots)

    def plan(self) -> Plan:
        options, names = self.options, self.options.variables
        options.check(self.design)
        terms = self._largest_model()
        size = len(terms.structure)
        variances = Slot(
            kind="variances",
            purpose=f"How much {options.outcome} varies between this site's patients and visits, to two figures",
            variables=(options.outcome,),
            exchanges=(1,),
            required=False,
            size=size + 1,
        )
        slots = summaries.slots(self.design, names, "patients") | summaries.slots(self.design, names, "rows")
        slots[VARIANCES] = variances
        if options.patient_variances == "per-site":
            slots[CENTRE] = variances.replace(exchanges=(2,), required=True, size=size)
        slots[SUMS] = Slot(
            kind="cross-products",
            purpose=f"Weighted sums over all patients, of {options.outcome} and the model's terms multiplied in pairs",
            variables=names,
            exchanges=(2, 3),
            size=size + 1,
            shape=(len(terms.columns), count_totals(size, 2, cubes=True)),
        )
        needs = Needs(outcomes=(options.outcome,), inferential=names, order_by=options.time)
        return Plan(slots=slots, exchanges=MOST_EXCHANGES, needs=needs)

    def _largest_model(self) -> Terms:
        options, spline = self.options, self.options.spline
        knots = len(spline.knots + spline.quantiles) if spline else 0

        def columns(name: str, knots: int = 0) -> int:
            levels = len(getattr(self.design.variables[name], "levels", ()))
            return levels - 1 if levels else 1 + knots * (name == options.time)

        widths = {":".join(term): np.prod([float(columns(name, knots)) for name in term]) for term in options.terms}
        if sum(widths.values()) + sum(map(columns, options.site_slopes)) > MOST_COLUMNS:
            widest = max(widths, key=widths.__getitem__)
            raise Refusal(f"fixed: the model has more than {MOST_COLUMNS} columns. Remove {widest}, or other terms.")
        for option, slopes in (("patient", options.patient_slopes), ("site", options.site_slopes)):
            size = 1 + sum(map(columns, slopes))
            if (
                size * (size + 1) // 2 if getattr(options, f"{option}_covariance") == "correlated" else size
            ) > MOST_VARIANCES:
                raise Refusal(
                    f"{option}_slopes: a model can have {MOST_VARIANCES} random effects, or 5 if they are correlated. "
                    f'Remove {slopes[-1]}, or set {option}_covariance = "independent".'
                )
        ends = self.design.number(options.time, "time").range
        return self._terms(tuple(np.linspace(*ends, knots + 2)[1:-1].tolist()))

    def start(self) -> Ask:
        return Ask(messages.Task(), messages.State())

    def answer(self, task: messages.Task, site: Site) -> Answer:
        if site.name in self.design.evaluate_only:
            return Answer()
        if site.step == 1:
            return answering.describe_and_fit(self.options, self.design, site)
        spline = self.options.spline
        if task.knots != (spline.knots if spline else ()) and not (spline and spline.quantiles):
            raise Refusal("The coordinator's task has other knots than the study. Tell the coordinator.")
        return answering.expand(self._terms(task.knots), task, site)

    def combine(self, state: messages.State, replies: Mapping[str, AnalysisReply]) -> Ask | Done:
        replies = {site: reply for site, reply in replies.items() if site not in self.design.evaluate_only}
        if not state.diagnostics:
            return combining.starting_point(self.options, self.design, replies)
        return combining.fit_network(self._terms(state.task.knots), state, replies)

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
