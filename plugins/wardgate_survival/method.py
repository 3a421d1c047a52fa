"""The steps of a survival analysis. The curves and the Cox models advance side by side, in the same exchanges."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from operator import add
from typing import Any

from wardgate import api
from wardgate.api import specialised
from wardgate_survival import baseline, comparing, messages, presenting, summary
from wardgate_survival.cox_rounds import CoxModels
from wardgate_survival.curve_rounds import CurveRounds
from wardgate_survival.fitting import MIN_CAP, TOLERANCE, Fit, cap_for
from wardgate_survival.levels import patients_in
from wardgate_survival.life_table import LifeTable
from wardgate_survival.messages import Result, State, Task
from wardgate_survival.options import Options
from wardgate_survival.score_tests import log_rank, proportional_hazards
from wardgate_survival.sums import Sums

_HIDDEN_COUNT = 4  # a guess, at a site too small to show one
_TREATMENT_ROUNDS = 3


class Survival(api.Method[Options, Task, State, Result]):
    """Time to an event: survival curves, the log-rank test and Cox regression, as if all patients were in one table."""

    title, question, usual_exchanges = "Survival", "time-to-event", 4
    Options, Task, State, Result = Options, Task, State, Result

    @cached_property
    def curves(self) -> CurveRounds:
        return CurveRounds(self.options, self.design)

    @cached_property
    def cox(self) -> CoxModels:
        return CoxModels(self.options, self.design)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        options = self.options
        predictors = api.modelling.names_in(options.predictors)
        names = (options.time, options.event, options.entry, options.by, *predictors, *options.subgroups)
        return tuple(dict.fromkeys(name for name in names if name))

    @cached_property
    def follow_up(self) -> specialised.FollowUp:
        options, time = self.options, self.design.number(self.options.time, "time")
        horizon = None if options.horizon == time.range[1] else options.horizon
        return specialised.FollowUp(
            time=options.time,
            event=options.event,
            entry=options.entry,
            horizon=horizon,
            having=self.variables,
            only=options.eligibility,
        )

    @property
    def _categories(self) -> list[str]:
        return [name for name in self.variables if isinstance(self.design.variables[name], api.Category)]

    @property
    def _exchanges(self) -> int:
        if not self.options.predictors:
            return 4
        return 9 if self.cox.is_weighted else 7

    def plan(self) -> api.Plan:
        options, cox = self.options, self.cox
        options.check(self.design)
        cox.check()
        causes, later = len(cox.causes), tuple(range(2, self._exchanges + 1))

        def total(kind: str, purpose: str, exchanges: tuple[int, ...] = later, **room: Any) -> api.Slot:
            variables = tuple(sorted(self.follow_up.uses))
            return api.Slot(kind=kind, purpose=purpose, variables=variables, exchanges=exchanges, total=True, **room)

        slots = {
            f"counts of {name}": api.Slot(
                kind="counts",
                purpose=f"Patients by {self.design.label(name)}",
                variables=(name,),
                exchanges=(1,),
                required=False,
            )
            for name in self._categories
        }
        slots["curves"] = total(
            "life-table",
            "Events in spans of time, for the survival curves",
            (2, 3, 4),
            shape=(len(self.curves.labels),),
        )
        if options.by:
            slots["log-rank"] = total(
                "cox", "Sums for the log-rank test", (2,), size=causes, shape=(len(self.curves.labels),)
            )
        if cox.terms:
            width = max(len(terms.columns) for terms in (*cox.terms, cox.treatment_terms))
            if options.baseline == "shared":
                width += baseline.MAX_KNOTS + 1
            slots["cox"] = total("cox", "Sums for the Cox model", size=causes * len(cox.terms), shape=(width,))
        for name in cox.categories:
            purpose = f"Patients by {self.design.label(name)}, for the Cox model"
            slots[f"total of {name}"] = total("counts", purpose, (2,)).replace(variables=(name,))
        if cox.is_weighted:
            slots["treatment"] = total(
                "regression", "Sums for the model of who was treated", later[:_TREATMENT_ROUNDS], shape=(width,)
            )
        elif cox.terms:
            slots["risks"] = total(
                "open-sums",
                "Sums of hazard ratios, to turn them into risks",
                later[1:],
                shape=(causes * baseline.MAX_BANDS,),
                norm=1,
                required=False,
            )
        needs = api.Needs(
            outcomes=(options.time, options.event), inferential=() if options.eligibility else self.variables
        )
        return api.Plan(slots=slots, exchanges=self._exchanges, needs=needs)

    def start(self) -> api.Ask:
        return api.Ask(Task(), State())

    def reads_rows(self, task: messages.Task) -> bool:
        return task.risk is not None

    def answer(self, task: messages.Task, site: api.Site) -> api.Answer:
        if site.step == 1:
            return api.Answer({f"counts of {name}": api.Counts(variables=(name,)) for name in self._categories})
        drafts: dict[str, api.Draft] = {}
        follow_up = self.follow_up
        if task.table:
            drafts["curves"] = specialised.LifeTable(follow_up=follow_up, by=self.options.by, **dict(task.table))
        if task.counts_levels:
            drafts |= {f"total of {name}": api.Counts(variables=(name,)) for name in self.cox.categories}
        for slot, models in (("log-rank", task.log_rank), ("cox", task.models)):
            if models:
                drafts[slot] = specialised.Cox(follow_up=follow_up, models=models)
        if task.treatment:
            drafts["treatment"] = specialised.Regression(
                models=(task.treatment,), having=self.variables, only=follow_up.only
            )
        if task.risk:
            drafts["risks"] = api.OpenSums(values=baseline.risk_values(task.risk, follow_up, site.cohort.train.first))
        return api.Answer(drafts)

    def combine(self, state: messages.State, replies: api.Replies) -> api.Ask | api.Done:
        if state.step == 1:
            return self._first_totals(replies)
        state = self._with_totals(state, replies).replace(step=state.step + 1)
        table = reduce(add, self.curves.tables(state.curves))
        state = self._with_next_task(state, table)
        done = self._conclusion(state, table)
        if state.asked == Task() or state.step > self._exchanges:
            if not done:
                raise api.Refusal("The model of who was treated did not converge. Use fewer predictors.")
            return done
        return api.Ask(state.asked, state, provisional=done)

    def _first_totals(self, replies: api.Replies) -> api.Ask:
        """The counts by site say roughly how large the study is."""
        patients, events = 0, 0
        for reply in replies.values():
            counts = reply.outputs.get(f"counts of {self.options.event}")
            shown = zip(counts.groups[0], counts.counts, strict=True) if isinstance(counts, api.CountsOutput) else ()
            known = {codes: int(count) for codes, count in shown if codes[0] <= len(self.cox.causes)}
            at_site = max(sum(count for codes, count in known.items() if 0 not in codes), _HIDDEN_COUNT)
            patients += max(sum(known.values()), at_site + _HIDDEN_COUNT)
            events += at_site
        cap, cox = cap_for(events, patients), self.cox
        state = State(
            step=2,
            curves=self.curves.start(events),
            fits=() if cox.is_weighted else cox.start(cap),
            treatment=cox.start_treatment() if cox.is_weighted else None,
        )
        task = Task(
            table=state.curves.asked,
            counts_levels=bool(self.design.members),
            log_rank=cox.log_rank(cap),
            models=tuple(fit.asked for fit in state.fits),
            treatment=state.treatment.asked if state.treatment else None,
        )
        return api.Ask(task, state.replace(asked=task))

    def _with_totals(self, state: messages.State, replies: api.Replies) -> messages.State:
        asked, variables, cox = state.asked, self.design.variables, self.cox
        if asked.table:
            state = state.replace(
                curves=self.curves.advance(state.curves, replies.total("curves", specialised.LifeTableOutput)),
                contributors=replies.covered["curves"],
            )
        if asked.counts_levels:
            counts = {name: replies.total(f"total of {name}", api.CountsOutput) for name in cox.categories}
            patients = {name: patients_in(counts[name], self.design.category(name, "predictors")) for name in counts}
            state = state.replace(patients=patients)
        output = replies.totals.get("log-rank")
        if asked.log_rank and isinstance(output, specialised.CoxOutput):
            tests = {cause: log_rank(self.options.by or "", Sums(output, at)) for at, cause in enumerate(cox.causes)}
            state = state.replace(log_rank={cause: test for cause, test in tests.items() if test})
        if asked.treatment and state.treatment:
            sums = api.modelling.Sums(replies.total("treatment", specialised.RegressionOutput))
            state = state.replace(treatment=state.treatment.advance(variables, sums, len(state.contributors)))
        if asked.models:
            output = replies.total("cox", specialised.CoxOutput)
            by_model = [Sums(output, at, shared=model.shared) for at, model in enumerate(asked.models)]
            fits = tuple(
                fit.advance(variables, sums, state.patients) for fit, sums in zip(state.fits, by_model, strict=True)
            )
            mains = range(0, len(fits), len(cox.terms))
            proportional = (
                state.proportional[cause]
                if fits[at].is_set_aside
                else proportional_hazards(cox.terms[0], fits[at], by_model[at])
                for cause, at in enumerate(mains)
            )
            state = state.replace(fits=fits, proportional=tuple(proportional))
        risks = replies.totals.get("risks")
        if asked.risk and isinstance(risks, api.OpenSumsOutput):
            state = state.replace(risk=asked.risk, risk_sums=tuple(risks.sums.values))
        return state

    def _with_next_task(self, state: messages.State, table: LifeTable) -> messages.State:
        """The task is empty when nothing more is needed."""
        options, cox, fits, treatment, k = self.options, self.cox, state.fits, state.treatment, state.curves.k
        time, task = self.design.number(options.time, "time"), Task(table=state.curves.asked)
        if treatment and not fits:
            if treatment.distance > TOLERANCE and treatment.rounds < _TREATMENT_ROUNDS and not treatment.is_stuck:
                return state.replace(asked=task.replace(treatment=treatment.asked))
            fits = cox.start(MIN_CAP, cox.weights(treatment))
        if fits and options.baseline == "shared" and not fits[0].model.shared:
            fits = tuple(baseline.sharing_baseline(fit, table, options.time, time, k) for fit in fits)
        if all(fit.is_done for fit in fits):
            return state.replace(asked=task)
        cap, middle = cap_for(table.events.sum(), table.patients), baseline.event_quantiles(table, time, 2)
        fits = tuple(
            fit.replace(model=fit.model.replace(cap=max(cap, fit.min_cap), middle=middle[0] if middle else None))
            for fit in fits
        )
        mains, size = fits[:: len(cox.terms)], len(cox.terms[0].columns)
        risk = None if treatment else baseline.risk_task(mains, size, table, time, k)
        return state.replace(fits=fits, asked=task.replace(models=tuple(fit.asked for fit in fits), risk=risk))

    def _conclusion(self, state: messages.State, table: LifeTable) -> api.Done | None:
        cox, fits, size = self.cox, state.fits, max(len(self.cox.terms), 1)
        if cox.terms and not (fits and all(fit.rounds for fit in fits)):
            return None
        by_cause: list[Sequence[Fit]] = [fits[at : at + size] for at in range(0, len(fits), size)]
        model, treatment = None, state.treatment
        propensity_model: tuple[api.modelling.Coefficient, ...] = ()
        if state.risk:
            by = max(self.options.times, default=self.options.end(self.design))
            model = baseline.predictor(state, fits[::size], table, self.follow_up, by)
        if treatment:
            propensity_model = api.modelling.coefficients(
                cox.treatment_terms, treatment.model.coefficients, treatment.covariance, skip=[0, *treatment.held]
            )
        result = Result(
            causes=cox.causes,
            curves=self.curves.curves(state.curves),
            log_rank=state.log_rank,
            models=tuple(map(cox.result, by_cause, state.proportional)),
            treatment=propensity_model,
            unbalanced=tuple(cox.treatment_terms.labels[at] for at in treatment.thin) if treatment else (),
            predicts_by=model.baseline.by if model and model.baseline else None,
            sites=len(state.contributors),
            in_totals=bool(self.design.members),
        )
        return api.Done(result, contributors=state.contributors, model=model)

    def present(self, result: messages.Result, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        return presenting.present(self.cox, result)

    def summarise(self, result: messages.Result) -> Mapping[str, Any]:
        return summary.summarise(result)

    def methods_text(self, result: messages.Result) -> str:
        return summary.methods_text(self.cox, result)

    def compare(
        self, result: messages.Result, sites: Mapping[str, api.Site], adapted: Mapping[str, api.Predictor]
    ) -> api.Comparison:
        return comparing.compare(self.cox, self.follow_up, result, list(sites.values()))
