"""The cohort table: overall, by group and by site."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from wardgate import api
from wardgate.api import summaries
from wardgate_describe.flow import patient_flow
from wardgate_describe.groups import difference
from wardgate_describe.result import Described, Grouped, blocks, entries

FLOW = "total flow of patients"
MIN_MEMBERS = 3
MAX_GROUPS = 12
MAX_VISITS = 4096
MIN_PATIENTS_TO_BOUND_VISITS = 50


class Options(api.Record):
    variables: tuple[api.VariableName, ...] | None = Field(
        None, description="The variables to describe. By default, all of them."
    )
    by: api.CategoryName | None = Field(None, description="A category, such as the arm, with a column for each level.")
    tests: bool = Field(False, description="Whether to test for differences between those columns.")
    visit_variables: tuple[api.VariableName, ...] | None = Field(
        None, description="Where patients have several rows: those to describe over all visits. By default, the same."
    )


class Request(api.Record):
    max_rows: int | None = None  # how many visits a patient counts for in a noisy total


class Pending(api.Record):
    by_site: Described | None = None  # from the first exchange, while the totals are awaited


class Describe(api.Method[Options, Request, Pending, Described]):
    """Counts, means and quartiles of each variable: for everyone, for each group and for each site."""

    title = "Cohort table"
    version = "2.0"
    question = "describe"
    usual_exchanges = 2
    Options, Task, State, Result = Options, Request, Pending, Described

    @property
    def _names(self) -> dict[summaries.Unit, tuple[str, ...]]:
        """For each table, its variables, with `by` among them."""
        options, names = self.options, dict[summaries.Unit, tuple[str, ...]]()
        names["patients"] = summaries.chosen(self.design, options.variables, "variables")
        if self.design.repeated:
            names["rows"] = names["patients"]
            if options.visit_variables is not None:
                names["rows"] = summaries.chosen(self.design, options.visit_variables, "visit_variables")
        elif options.visit_variables is not None:
            raise api.Refusal(
                "visit_variables: each row is one patient. Name the study's patient column, or leave this out."
            )
        by = (options.by,) if options.by else ()
        return {unit: tuple(dict.fromkeys((*chosen, *by))) for unit, chosen in names.items()}

    @property
    def _may_have_totals(self) -> bool:
        return len(self.design.sites) >= MIN_MEMBERS

    def _tables(self, step: int) -> list[tuple[tuple[str, ...], summaries.Unit, str | None]]:
        """The variables, unit and grouping of each table that a step asks for. Groups come with the last step."""
        tables: list[tuple[tuple[str, ...], summaries.Unit, str | None]] = []
        for unit, names in self._names.items():
            tables.append((names, unit, None))
            if self.options.by and (step == 2 or not self._may_have_totals):
                tables.append((tuple(name for name in names if name != self.options.by), unit, self.options.by))
        return tables

    def _check_groups(self) -> None:
        by = self.options.by
        if self.options.tests and not by:
            raise api.Refusal("tests: these compare the groups of by. Name a category in by, or leave tests out.")
        if by and len(self.design.category(by, "by").levels) > MAX_GROUPS:
            raise api.Refusal(f"by: {by!r} has more than {MAX_GROUPS} levels. Choose a category with fewer.")
        if by and (by,) in self._names.values():
            raise api.Refusal(f"by: there is nothing to describe but {by!r} itself. Name another variable.")

    def plan(self) -> api.Plan:
        self._check_groups()
        exchanges = 2 if self._may_have_totals else 1
        slots: dict[str, api.Slot] = {}
        for step in range(1, exchanges + 1):
            for names, unit, by in self._tables(step):
                slots |= summaries.slots(self.design, names, unit, exchanges=(step,), by=by, total=step == 2)
        if self._may_have_totals:
            slots[FLOW] = api.Slot(
                kind="flow", purpose=summaries.FLOW_PURPOSE, variables=(), exchanges=(2,), required=False, total=True
            )
        return api.Plan(slots=slots, exchanges=exchanges)

    def start(self) -> api.Ask:
        return api.Ask(Request(), Pending())

    def answer(self, task: Request, site: api.Site) -> api.Answer:
        if site.step == 1 and site.name in self.design.evaluate_only:
            return api.Answer()
        drafts: dict[str, api.Draft] = {FLOW: summaries.Flow()} if site.step == 2 else {}
        for names, unit, by in self._tables(site.step):
            drafts |= summaries.drafts(site.cohort, names, unit, by=by, total=site.step == 2, max_rows=task.max_rows)
        return api.Answer(drafts)

    def combine(self, state: Pending, replies: api.Replies) -> api.Ask | api.Done:
        if state.by_site:
            return self._done(self._with_groups(self._with_totals(state.by_site, replies), replies))
        patients, *visits = (summaries.gather(self.design, replies, names, unit) for unit, names in self._names.items())
        result = Described(patients=patients, visits=visits[0] if visits else None)
        if not self._may_have_totals:
            return self._done(self._with_groups(result, replies))
        if self.design.members or (self.options.by and patients.sites):
            provisional = self._done(result) if patients.sites else None
            return api.Ask(Request(max_rows=_max_rows(result)), Pending(by_site=result), provisional=provisional)
        return self._done(result)

    def _with_totals(self, result: Described, replies: api.Replies) -> Described:
        flow = replies.totals.get(FLOW) if self.design.members else None
        return result.replace(
            patients=summaries.with_totals(result.patients, self.design, replies),
            visits=result.visits and summaries.with_totals(result.visits, self.design, replies),
            flow=patient_flow(flow, self.design) if isinstance(flow, summaries.FlowOutput) else None,
        )

    def _with_groups(self, result: Described, replies: api.Replies) -> Described:
        by = self.options.by
        totals_stayed_closed = self.design.members and not result.patients.network
        if not by or totals_stayed_closed:
            return result
        visits = self._grouped(replies, "rows", by) if result.visits else None
        return result.replace(patient_groups=self._grouped(replies, "patients", by), visit_groups=visits)

    def _grouped(self, replies: api.Replies, unit: summaries.Unit, by: str) -> Grouped:
        names = [name for name in self._names[unit] if name != by]
        groups = summaries.gather_groups(self.design, replies, names, unit, by, total=self._may_have_totals)
        differences = {}
        for name in names:
            found = difference([group.whole(name) for group in groups[:-1]], self._total(replies, name, unit, by))
            # A patient's visits are not independent.
            differences[name] = found if self.options.tests and unit == "patients" else found.replace(test=None)
        return Grouped(by=by, groups=tuple(groups), differences=differences)

    def _total(
        self, replies: api.Replies, name: str, unit: summaries.Unit, by: str
    ) -> api.CountsOutput | api.MomentsOutput | None:
        """The network's moments of a number, or counts of a category, in the groups."""
        if not self.design.members:
            return None
        kind = api.MomentsOutput if isinstance(self.design.variables[name], api.Number) else api.CountsOutput
        for slot in summaries.slots(self.design, [name], unit, by=by, total=True):
            total = replies.totals.get(slot)
            if isinstance(total, kind):
                return total
        return None

    def _done(self, result: Described) -> api.Done:
        if not result.contributors:
            raise api.Refusal(
                "There are too few patients for a cohort table, at each site and in total. "
                "Check the study's criteria and split, or add sites."
            )
        if not result.has_several_visits:
            result = result.replace(visits=None, visit_groups=None)
        return api.Done(result, result.contributors)

    def present(self, result: Described, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        if self.options.by and not result.patient_groups:
            text = f"There are no columns by {self.design.label(self.options.by)}: the network's totals did not open."
            return [api.Text(text=text, tone="problem"), *blocks(result, self.design)]
        return blocks(result, self.design)

    def summarise(self, result: Described) -> Mapping[str, Any]:
        return entries(result, self.design)

    def methods_text(self, result: Described) -> str:
        if result.patients.network:
            sentences = [
                "Counts, means and standard deviations were computed from masked totals over all sites.",
                "Figures that rested on a small group, and all figures by site, had noise added.",
            ]
        else:
            sentences = ["Counts, means and standard deviations were pooled from each site's, which had noise added."]
        sentences.append("Medians and quartiles were estimated from histograms with noise.")
        if result.patient_groups:
            tests = ", Pearson's χ² test and Welch's test, allowing for the noise" if self.options.tests else ""
            sentences.append(f"Groups were compared by standardised mean differences{tests}.")
        if len(result.patients.sites) > 1:
            sentences.append("Sites were compared by Pearson's χ² test and Welch's test, allowing for the noise.")
        if result.visits:
            sentences.append("Tests used each patient's first visit.")
        return " ".join(sentences)


def _max_rows(result: Described) -> int | None:
    """The most visits that one patient counts for in a noisy total: twice the highest limit that a site chose.

    Small sites cannot tell, and leave it to the gate's default.
    """
    if not result.visits or result.patients.sizes.max(initial=0) < MIN_PATIENTS_TO_BOUND_VISITS:
        return None
    return min(2 * max(tally.max_rows for tally in result.visits.tallies.values()), MAX_VISITS)


@api.hookimpl
def wardgate_method() -> type[Describe]:
    return Describe
