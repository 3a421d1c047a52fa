"""A summary's numbers, as plain data for results.json."""

from typing import Any

import numpy as np

from wardgate.summaries.cells import column, columns
from wardgate.summaries.significance import across_sites
from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.variables import Number

Entry = dict[str, Any]
_OVERALL_ONLY = ("levels", "counted", "missing")


def entries(summary: Summary) -> Entry:
    size = column(summary.whole(summary.names[0])).size
    sites = {site: size or None for site, size in zip(summary.sites, summary.sizes.tolist(), strict=True)}
    return {
        "n": {"overall": size.at_least or None, "exact": size.entry["exact"], "sites": _with_small(summary, sites)},
        "variables": {name: _variable(summary, name) for name in summary.names},
    }


def _with_small(summary: Summary, sites: Entry, blank: object = None) -> Entry:
    """A site that is in the totals alone has an entry too."""
    return dict.fromkeys(summary.covered, blank) | sites


def _variable(summary: Summary, name: str) -> Entry:
    tally, whole = summary.tallies[name], summary.whole(name)
    overall, variable = column(whole).entry, tally.variable
    sites = {
        site: {"counts": _released(tally, row)} | {key: x for key, x in its.entry.items() if key not in _OVERALL_ONLY}
        for row, (site, its) in enumerate(zip(summary.sites, columns(tally), strict=False))
    }
    codes = range(variable.missing_code + 1)
    groups = [tuple(codes[:-1]), (codes[-1],)] if isinstance(variable, Number) else [(code,) for code in codes]
    blank: Entry = {"counts": [{"group": variable.spell(group), "n": None} for group in groups]}
    if isinstance(variable, Number):
        overall["sites_in_mean"] = len(summary.covered) if name in summary.network else int(np.count_nonzero(tally.n))
        blank |= dict.fromkeys(("n", "mean", "sd", "mean_noise_sd"))
        blank |= dict.fromkeys(("q1", "median", "q3"), dict.fromkeys(("estimate", "at_least", "at_most")))
    test = across_sites(tally) if summary.unit == "patients" else None
    return {
        "type": variable.type,
        "label": variable.label or name,
        "overall": overall,
        "sites": _with_small(summary, sites, blank),
        "test": test.model_dump(mode="json") if test else None,
    }


def _released(tally: Tally, row: int) -> list[Entry]:
    counts, small = tally.counts[row].tolist(), tally.small[row]
    return [
        {"group": tally.variable.spell(codes), "n": None if small[codes[0]] else counts[codes[0]]}
        for codes in tally.groups(row)
    ]
