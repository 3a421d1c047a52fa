"""A summary's numbers, as plain data for results.json."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from wardgate.summaries.cells import QUARTILE_NAMES, columns_of
from wardgate.summaries.significance import across_sites
from wardgate.summaries.tally import Summary
from wardgate_gate.variables import Category, Number

Entry = dict[str, Any]
_OVERALL_ONLY = ("levels", "counted", "missing")


def entries(summary: Summary, groups: Mapping[str, Summary] | None = None) -> Entry:
    """`groups` adds each one's figures, beside the overall ones. A site that is only in the totals has no figures."""
    size = summary.overall_size
    sites = {site: patients or None for site, patients in zip(summary.sites, summary.sizes.tolist(), strict=True)}
    sizes = {"overall": size.at_least or None, "exact": size.is_exact, "sites": dict.fromkeys(summary.covered) | sites}
    variables = {name: _variable(summary, name) for name in summary.names}
    if groups:
        sizes["groups"] = {level: group.overall_size.n for level, group in groups.items()}
        for level, group in groups.items():
            for name in group.names:
                variables[name].setdefault("groups", {})[level] = columns_of(group.whole(name))[-1].entry
    return {"n": sizes, "variables": variables}


def _variable(summary: Summary, name: str) -> Entry:
    tally = summary.tallies[name]
    overall, variable = columns_of(summary.whole(name))[-1].entry, tally.variable
    if isinstance(variable, Number):
        overall["sites_in_mean"] = len(summary.covered) if name in summary.network else int(np.count_nonzero(tally.n))
    sites = dict.fromkeys(summary.covered, _empty_site(variable))
    spell = cache(variable.spell)  # sites share most of their groups
    for row, (site, column) in enumerate(zip(summary.sites, columns_of(tally), strict=False)):
        counts = np.where(tally.small[row], np.array(None), tally.counts[row]).tolist()
        sites[site] = {"counts": [{"group": spell(codes), "n": counts[codes[0]]} for codes in tally.groups(row)]}
        sites[site] |= {key: value for key, value in column.entry.items() if key not in _OVERALL_ONLY}
    test = across_sites(tally) if summary.unit == "patients" else None
    return {
        "type": variable.type,
        "label": variable.label or name,
        "overall": overall,
        "sites": sites,
        "test": test.model_dump(mode="json") if test else None,
    }


def _empty_site(variable: Number | Category) -> Entry:
    codes = tuple(range(variable.missing_code + 1))
    if isinstance(variable, Category):
        return {"counts": [{"group": variable.spell((code,)), "n": None} for code in codes]}
    return {
        "counts": [{"group": variable.spell(group), "n": None} for group in (codes[:-1], codes[-1:])],
        **dict.fromkeys(("n", "mean", "sd", "mean_noise_sd")),
        **dict.fromkeys(QUARTILE_NAMES, dict.fromkeys(("estimate", "at_least", "at_most"))),
    }
