"""The non-IID degree: how far the sites' patients differ, and in what."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from wardgate.api import (
    AnalysisReply,
    Answer,
    Ask,
    Block,
    Done,
    Method,
    Nothing,
    Plan,
    Record,
    Refusal,
    Site,
    Text,
    VariableName,
    hookimpl,
    summaries,
)
from wardgate_noniid import figures, sentences, tables
from wardgate_noniid.mismatches import mismatches
from wardgate_noniid.shift import Shift


class Options(Record):
    variables: Annotated[
        tuple[VariableName, ...] | None,
        Field(description="The features to compare, with the outcome among them. By default, all the variables."),
    ] = None
    significance: Annotated[
        float, Field(gt=0, lt=1, description="The level of the tests, before Bonferroni's correction.")
    ] = summaries.ALPHA


class NonIid(Method[Options, Nothing, Nothing, summaries.Summary]):
    """How far each site's patients differ from the others', in which variables, and whether units or codes disagree."""

    title = "Differences between sites"
    Options, Task, State, Result = Options, Nothing, Nothing, summaries.Summary

    @property
    def _names(self) -> tuple[str, ...]:
        return summaries.chosen(self.design, self.options.variables, "variables")

    def plan(self) -> Plan:
        return Plan(slots=summaries.slots(self.design, self._names, required=True), exchanges=1)

    def start(self) -> Ask:
        return Ask(Nothing())

    def answer(self, task: Nothing, site: Site) -> Answer:
        return Answer({} if site.name in self.design.evaluate_only else summaries.drafts(site.cohort, self._names))

    def combine(self, state: Nothing, replies: Mapping[str, AnalysisReply]) -> Done:
        summary = summaries.gather(self.design, replies, self._names)
        if not summary.sites:
            raise Refusal("No site released its counts. Check that the study leaves them enough training patients.")
        return Done(summary, summary.sites)

    def present(self, result: summaries.Summary, others: Mapping[str, Mapping[str, Any]]) -> Sequence[Block]:
        if len(result.sites) < 2:
            return [Text(text=f"Only {result.sites[0]} released its counts, so no sites compare.", tone="problem")]
        shift = Shift(result, self.options.significance)
        return [
            *(Text(text=warning, tone="problem") for warning in mismatches(shift)),
            *sentences.in_words(shift),
            figures.degrees(shift),
            tables.sites(shift),
            *figures.contributions(shift),
            *tables.bands(shift),
            *figures.against_error(shift, others),
        ]

    def summarise(self, result: summaries.Summary) -> Mapping[str, Any]:
        shift = Shift(result, self.options.significance)
        return {**shift.entries(), "warnings": mismatches(shift)}

    def methods_text(self, result: summaries.Summary) -> str:
        return (
            f"The sites' training patients{', at their first visit,' * self.design.repeated} were compared on "
            f"{len(result.tallies)} features, from counts, means and standard deviations: by Welch's t test and "
            "Cohen's d for numbers, and by Pearson's χ² test, without continuity correction, and Cramér's V for "
            "categories, on the levels that both sites kept apart and with missing as a level. The non-IID degree is "
            f"the mean of the share of features that differed at {self.options.significance:g} after Bonferroni's "
            "correction, and of the sum of their effects, each relative to the largest of its type, per feature."
        )


@hookimpl
def wardgate_method() -> type[NonIid]:
    return NonIid
