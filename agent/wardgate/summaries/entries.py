"""A summary's numbers, as plain data for results.json."""

from dataclasses import asdict
from typing import Any

import numpy as np

from wardgate.summaries.formatting import plain
from wardgate.summaries.quantiles import quantiles
from wardgate.summaries.significance import across_sites
from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.variables import Category, Number

Entry = dict[str, Any]
QUARTILE_NAMES = ("q1", "median", "q3")


def entries(summary: Summary) -> Entry:
    sizes = summary.sizes
    return {
        "n": {"overall": int(sizes.sum()), "sites": dict(zip(summary.sites, sizes.tolist(), strict=True))},
        "rounded": summary.rounded,
        "variables": {name: _variable(summary, tally) for name, tally in summary.tallies.items()},
    }


def _variable(summary: Summary, tally: Tally) -> Entry:
    variable = tally.variable
    *sites, overall = _number(tally) if isinstance(variable, Number) else _category(tally, variable)
    test = across_sites(tally) if summary.unit == "patients" else None
    return {
        "type": variable.type,
        "overall": overall,
        "sites": dict(zip(summary.sites, sites, strict=True)),
        "test": asdict(test) if test else None,
    }


def _count(tally: Tally, code: int) -> Entry:
    low, high = (int(bound.sum()) for bound in tally.bounds([code]))
    return {"n": low if low == high else None, "at_least": low, "at_most": high}


def _released(tally: Tally) -> list[Entry]:
    return [
        {
            "counts": [
                {"group": tally.variable.label(codes), "n": counts[codes[0]]}
                for codes in (tally.groups(site) if any(counts) else ())
            ]
        }
        for site, counts in enumerate(tally.counts.tolist())
    ]


def _overall(tally: Tally) -> Entry:
    return {"counted": int(tally.total.sum()), "missing": _count(tally, tally.variable.missing_code)}


def _category(tally: Tally, variable: Category) -> list[Entry]:
    levels = {level: _count(tally, code) for code, level in enumerate(variable.levels)}
    return [*_released(tally), {"levels": levels, **_overall(tally)}]


def _number(tally: Tally) -> list[Entry]:
    found = quantiles(tally)
    n, mean, sd = map(np.append, (tally.n, tally.mean, tally.sd), tally.pooled())
    rows = [*_released(tally), {**_overall(tally), "sites_in_mean": int(np.count_nonzero(tally.n))}]
    for row, entry in enumerate(rows):
        entry |= {"n": int(n[row]), "mean": plain(mean[row]), "sd": plain(sd[row])}
        if not n[row]:
            entry |= dict.fromkeys(("n", "mean", "sd"))
        for column, name in enumerate(QUARTILE_NAMES):
            estimate, low, high = (plain(one[row, column]) for one in (found.estimate, found.low, found.high))
            entry[name] = {"estimate": estimate, "at_least": low, "at_most": high}
    return rows
