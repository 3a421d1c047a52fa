"""Counts, moments and the flow of patients across sites: ask for them, pool them, test them and show them."""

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
