"""Counts, moments and the flow of patients across sites, as `api.summaries`.

Every method gets the same drafts, so a site releases each only once. `unit` is "patients" or "rows".

    slots(design, names, unit)                      # plan. For totals, also with exchanges=(2,), total=True
    drafts(site.cohort, names, unit)                # answer, with total=True in the second step
    summary = gather(design, replies, names, unit)  # combine
    with_totals(summary, design, replies)           # combine, after the second step
    cohort_tables(summary, title)                   # present, with histograms(summary, title)
    entries(summary)                                # summarise

`summary.tallies[name]` holds a variable's figures by site, and `summary.whole(name)` everyone's. Either is a `Tally`,
whose `pooled()` gives n, mean and SD. See also `quantiles(tally, probabilities)` and `degrees_from(summary, site)`.
"""

from wardgate.summaries.asking import FLOW_PURPOSE, chosen, drafts, slots
from wardgate.summaries.completing import Completed, completed
from wardgate.summaries.count import FlowCount, PatientFlow
from wardgate.summaries.degree import (
    ALPHA,
    Contrast,
    between,
    compare_means,
    degree_matrix,
    degrees_from,
    from_rest,
    other_counts,
    other_moments,
)
from wardgate.summaries.entries import entries
from wardgate.summaries.gathering import gather, gather_groups, with_totals
from wardgate.summaries.histograms import histograms
from wardgate.summaries.quantiles import quantiles
from wardgate.summaries.significance import Omnibus, Tests, chi_square, means_differ
from wardgate.summaries.table import cohort_tables, heading
from wardgate.summaries.tally import Spread, Summary, Tally
from wardgate.summaries.ungated import of_rows
from wardgate_gate.cohort.frozen import Unit
from wardgate_gate.statistics.flow import Flow, FlowOutput

__all__ = [
    "ALPHA",
    "FLOW_PURPOSE",
    "Completed",
    "Contrast",
    "Flow",
    "FlowCount",
    "FlowOutput",
    "Omnibus",
    "PatientFlow",
    "Spread",
    "Summary",
    "Tally",
    "Tests",
    "Unit",
    "between",
    "chi_square",
    "chosen",
    "cohort_tables",
    "compare_means",
    "completed",
    "degree_matrix",
    "degrees_from",
    "drafts",
    "entries",
    "from_rest",
    "gather",
    "gather_groups",
    "heading",
    "histograms",
    "means_differ",
    "of_rows",
    "other_counts",
    "other_moments",
    "quantiles",
    "slots",
    "with_totals",
]
