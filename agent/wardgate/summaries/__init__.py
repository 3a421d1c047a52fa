"""Counts and moments across sites: ask for them, pool them, test them and show them."""

from wardgate.summaries import formatting
from wardgate.summaries.asking import chosen, drafts, gather, slots
from wardgate.summaries.degree import ALPHA, Contrast, beside_rest, between, degree_matrix, degrees_from, from_rest
from wardgate.summaries.entries import entries
from wardgate.summaries.histograms import histograms
from wardgate.summaries.quantiles import Quantiles, quantiles
from wardgate.summaries.table import cohort_tables
from wardgate.summaries.tally import Summary, Tally
from wardgate.summaries.ungated import of_rows

__all__ = [
    "ALPHA",
    "Contrast",
    "Quantiles",
    "Summary",
    "Tally",
    "beside_rest",
    "between",
    "chosen",
    "cohort_tables",
    "degree_matrix",
    "degrees_from",
    "drafts",
    "entries",
    "formatting",
    "from_rest",
    "gather",
    "histograms",
    "of_rows",
    "quantiles",
    "slots",
]
