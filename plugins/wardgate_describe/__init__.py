"""The cohort table, by site and overall."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from wardgate.api import (
    AnalysisReply,
    Answer,
    Ask,
    Block,
    CountsOutput,
    Done,
    Method,
    Nothing,
    Plan,
    Record,
    Refusal,
    Site,
    Slot,
    Text,
    Unit,
    VariableName,
    hookimpl,
    summaries,
)


class Options(Record):
    variables: Annotated[
        tuple[VariableName, ...] | None, Field(description="The variables to describe. By default, all of them.")
    ] = None
    visit_variables: Annotated[
        tuple[VariableName, ...] | None,
        Field(description="Where patients have several rows: those to describe over all visits. By default, the same."),
    ] = None


class Described(Record):
    patients: summaries.Summary
    visits: summaries.Summary | None


class Describe(Method[Options, Nothing, Nothing, Described]):
    """Counts, means, quartiles and histograms of each variable, by site and overall, with tests between the sites."""

    title = "Cohort table"
    Options, Task, State, Result = Options, Nothing, Nothing, Described

    @property
    def _names(self) -> dict[Unit, tuple[str, ...]]:
        names, by_visit = (
            summaries.chosen(self.design, self.options.variables, "variables"),
            self.options.visit_variables,
        )
        if self.design.repeated:
            rows = names if by_visit is None else summaries.chosen(self.design, by_visit, "visit_variables")
            return {"patients": names, "rows": rows}
        if by_visit is not None:
            raise Refusal(
                "visit_variables: each row is one patient. Name the study's patient column, or leave this out."
            )
        return {"patients": names}

    @property
    def _has_other_parts(self) -> bool:
        return self.design.split.has("validation") or self.design.split.has("test") or bool(self.design.evaluate_only)

    def plan(self) -> Plan:
        slots: dict[str, Slot] = {}
        for unit, names in self._names.items():
            slots |= summaries.slots(self.design, names, unit, required=unit == "patients")
        return Plan(slots=slots, exchanges=1)

    def start(self) -> Ask:
        return Ask(Nothing())

    def answer(self, task: Nothing, site: Site) -> Answer:
        if site.name in self.design.evaluate_only:
            return Answer()
        drafts = [summaries.drafts(site.cohort, names, unit) for unit, names in self._names.items()]
        return Answer({slot: draft for some in drafts for slot, draft in some.items()})

    def combine(self, state: Nothing, replies: Mapping[str, AnalysisReply]) -> Done:
        patients, *others = (summaries.gather(self.design, replies, names, unit) for unit, names in self._names.items())
        if not patients.sites:
            raise Refusal("No site released a cohort table. Check that the study leaves them enough training patients.")
        # The gate rounds counts only where a patient has several rows. Otherwise the two tables are the same.
        outputs = (output for reply in replies.values() for output in reply.outputs.values())
        repeats = any(isinstance(output, CountsOutput) and output.rounded for output in outputs)
        return Done(Described(patients=patients, visits=others[0] if repeats else None), patients.sites)

    def present(self, result: Described, others: Mapping[str, Mapping[str, Any]]) -> Sequence[Block]:
        sites, patients = len(result.patients.sites), summaries.formatting.count(result.patients.sizes.sum())
        scope = f"This describes the training part: {patients} patients at {sites} site{'s' * (sites > 1)}. " + (
            "Patients set aside for validation or testing are not in it."
            if self._has_other_parts
            else "The study sets no patients aside for validation or testing."
        )
        who = "Training patients at their first visit" if result.visits else "Training patients"
        blocks: list[Block] = [Text(text=scope)]
        for summary, title in ((result.patients, who), (result.visits, "All visits of the training patients")):
            if summary:
                overall, *by_site = summaries.cohort_tables(summary, title)
                blocks += [overall, *summaries.histograms(summary, f"{title}: distributions"), *by_site]
        return blocks

    def summarise(self, result: Described) -> Mapping[str, Any]:
        visits = {"visits": summaries.entries(result.visits)} if result.visits else {}
        return {"part": "train", "patients": summaries.entries(result.patients), **visits}

    def methods_text(self, result: Described) -> str:
        text = (
            "Each site described its training patients by counts on the study's levels and grids, and by rounded "
            "means and standard deviations. Levels and bins with few patients were merged at the site. "
            "Quartiles were estimated from the histograms."
        )
        if len(result.patients.sites) > 1:
            text += (
                " Sites were compared by Pearson's χ² test for categories, with missing as a level, and for numbers "
                "by Welch's t test (two sites) or analysis of variance (more)."
            )
        return text + " Tests used each patient's first visit." * bool(result.visits)


@hookimpl
def wardgate_method() -> type[Describe]:
    return Describe
