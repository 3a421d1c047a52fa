"""The non-IID degree: how far the sites' patients differ, and in what."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from wardgate import api
from wardgate.api import summaries
from wardgate.api.formatting import counted
from wardgate_noniid import figures, sentences, tables
from wardgate_noniid.comparisons import Comparisons
from wardgate_noniid.local import where_it_stands
from wardgate_noniid.mismatches import mismatches

MIN_MEMBERS = 3


class Options(api.Record):
    variables: tuple[api.VariableName, ...] | None = Field(
        None, description="The features to compare, with the outcome among them. By default, all the variables."
    )
    significance: float = Field(
        summaries.ALPHA, gt=0, lt=1, description="The level of the tests, before Bonferroni's correction."
    )


class NonIidState(api.Record):
    by_site: summaries.Summary | None = None  # while the totals are awaited


class NonIid(api.Method[Options, api.Nothing, NonIidState, summaries.Summary]):
    """How far each site's patients differ from the others', in which variables, and whether units or codes disagree."""

    title = "Differences between sites"
    version = "2.0"
    question = "sites"
    usual_exchanges = 1
    Options, Task, State, Result = Options, api.Nothing, NonIidState, summaries.Summary

    @property
    def _names(self) -> tuple[str, ...]:
        return summaries.chosen(self.design, self.options.variables, "variables")

    def plan(self) -> api.Plan:
        slots = summaries.slots(self.design, self._names)
        if len(self.design.sites) < MIN_MEMBERS:
            return api.Plan(slots=slots, exchanges=1)
        totals = summaries.slots(self.design, self._names, exchanges=(2,), total=True)
        return api.Plan(slots=slots | totals, exchanges=2)

    def start(self) -> api.Ask:
        return api.Ask(api.Nothing(), NonIidState())

    def answer(self, task: api.Nothing, site: api.Site) -> api.Answer:
        if site.step == 1 and site.name in self.design.evaluate_only:
            return api.Answer()
        return api.Answer(summaries.drafts(site.cohort, self._names, total=site.step == 2))

    def combine(self, state: NonIidState, replies: api.Replies) -> api.Ask | api.Done:
        if state.by_site:
            return self._done(summaries.with_totals(state.by_site, self.design, replies))
        summary = summaries.gather(self.design, replies, self._names)
        if self._has_small_members(summary):
            provisional = self._done(summary) if summary.sites else None
            return api.Ask(api.Nothing(), NonIidState(by_site=summary), provisional=provisional)
        return self._done(summary)

    def _has_small_members(self, summary: summaries.Summary) -> bool:
        """The totals take another exchange, which is worth it only if some member shows under half the features."""
        shown = np.sum([tally.recorded for tally in summary.tallies.values()], axis=0)
        large = {site for row, site in enumerate(summary.sites) if 2 * shown[row] >= len(summary.tallies)}
        return not large.union(self.design.evaluate_only).issuperset(self.design.members)

    def _done(self, summary: summaries.Summary) -> api.Done:
        if not summary.sites and not summary.network:
            raise api.Refusal(
                "There are too few patients to compare the sites. Check the study's criteria and split, or add sites."
            )
        return api.Done(summary, summary.covered or summary.sites)

    def present(self, result: summaries.Summary, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        compared = Comparisons(result, self.options.significance)
        if len(result.sites) < 2:
            text = "Fewer than two sites released their figures, so there is nothing to compare."
            return sentences.small_sites(compared) or [api.Text(text=text, tone="problem")]
        return [
            *(api.Text(text=warning, tone="problem") for warning in mismatches(compared)),
            *sentences.in_words(compared),
            *sentences.small_sites(compared),
            figures.degrees(compared),
            tables.sites(compared),
            *figures.contributions(compared),
            *tables.bands(compared),
            *figures.against_error(compared, others),
        ]

    def summarise(self, result: summaries.Summary) -> Mapping[str, Any]:
        # results.json has this key even where `warnings` gives none.
        return Comparisons(result, self.options.significance).entries() | {"warnings": []}

    def warnings(self, result: summaries.Summary) -> Sequence[str]:
        return mismatches(Comparisons(result, self.options.significance))

    def adapt(self, result: summaries.Summary, site: api.Site) -> api.Adapted:
        return api.Adapted(blocks=where_it_stands(result, site, self.options.significance))

    def methods_text(self, result: summaries.Summary) -> str:
        when = ", at their first visit," if self.design.repeated else ""
        return (
            f"The sites' training patients{when} were compared on {counted(len(result.tallies), 'feature')}, from "
            "counts, means and standard deviations with added noise, for which the tests allowed: by Welch's t test "
            "and Cohen's d for numbers, and by Pearson's χ² test, without continuity correction, and Cramér's V for "
            "categories, with missing as a level. Over the features that could be compared, the non-IID degree is the "
            f"mean of the share that differed at {self.options.significance:g} after Bonferroni's correction, and of "
            "the mean of their effects, each relative to the largest of its type and zero if not significant."
        )


@api.hookimpl
def wardgate_method() -> type[NonIid]:
    return NonIid
