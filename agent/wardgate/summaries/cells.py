"""The rows of the cohort table for one variable, with a cell for every site."""

from dataclasses import dataclass

import numpy as np

from wardgate.summaries.formatting import NONE, count, decimals_for, fixed, outward
from wardgate.summaries.quantiles import Quantiles, quantiles
from wardgate.summaries.tally import Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import MISSING, Category, Number

MERGED, WITHHELD = "merged", "withheld"
ROUGH = "≈"


@dataclass(frozen=True)
class Row:
    label: str
    overall: str
    sites: list[str]
    across: str = ""  # the lowest and the highest site
    for_sites: tuple[int, ...] | None = None  # a merged group is shown only beside the sites that made it


def rows_of(tally: Tally) -> list[Row]:
    variable = tally.variable
    rows = _number(tally, variable) if isinstance(variable, Number) else _category(tally, variable)
    if tally.at_most[:, -1].any():
        rows.append(_counted(MISSING.capitalize(), tally, (variable.missing_code,)))
    return rows + (_merged(tally, variable) if isinstance(variable, Category) else [])


def _partly(included: Array, expected: Array) -> str:
    """Says so where "overall" is not everyone."""
    return "" if included[expected].all() else f", at {included.sum()} of {expected.sum()} sites"


def _counted(label: str, tally: Tally, codes: tuple[int, ...], for_sites: tuple[int, ...] | None = None) -> Row:
    (low, high), total = tally.bounds(codes), tally.total
    sites = [
        WITHHELD if not size else _share(least, most, size) if least == most else MERGED
        for least, most, size in zip(low.tolist(), high.tolist(), total.tolist(), strict=True)
    ]
    overall = WITHHELD
    if total.any():
        overall = _share(low.sum(), high.sum(), total.sum()) + _partly(total > 0, total >= 0)
    exact = (low == high) & (total > 0)
    return Row(label, overall, sites, _across(100 * low[exact] / total[exact], 1, "%"), for_sites)


def _share(low: int, high: int, total: int) -> str:
    if low == high:
        return f"{count(low)} ({low / total:.1%})" if low else "0"
    return f"{count(low)} to {count(high)} ({outward(100 * low / total, 100 * high / total, 1)}%)"


def _across(values: Array, decimals: int, suffix: str = "") -> str:
    if not len(values):
        return NONE
    return f"{fixed(values.min(), decimals)} to {fixed(values.max(), decimals)}{suffix} ({len(values)})"


def _category(tally: Tally, variable: Category) -> list[Row]:
    return [_counted(level, tally, (code,)) for code, level in enumerate(variable.levels)]


def _merged(tally: Tally, variable: Category) -> list[Row]:
    makers: dict[tuple[int, ...], list[int]] = {}
    for site, counts in enumerate(tally.counts.tolist()):
        for codes in tally.groups(site):
            is_everyone = counts[codes[0]] == sum(counts) and set(codes) >= set(range(variable.missing_code))
            if len(codes) > 1 and counts[codes[0]] and not is_everyone:
                makers.setdefault(codes, []).append(site)
    return [
        _counted(f"Together: {variable.label(codes)}", tally, codes, tuple(sites))
        for codes, sites in sorted(makers.items())
    ]


def _number(tally: Tally, variable: Number) -> list[Row]:
    recorded, released = tally.recorded | (tally.total == 0), tally.n > 0
    absent = [WITHHELD if flag else NONE for flag in [*recorded, recorded.any()]]
    n, mean, sd = map(np.append, (tally.n, tally.mean, tally.sd), tally.pooled())
    spread = float(np.median(sd[sd > 0])) if sd.any() else 0
    decimals = max(decimals_for(spread), int(spread < 100))
    means = [
        f"{fixed(mean[row], decimals)} ({fixed(sd[row], decimals)})" if n[row] else absent[row] for row in range(len(n))
    ]
    found = quantiles(tally)
    step = min(float(np.diff(variable.edges).min()), spread or np.inf)
    places = 0 if found.whole else decimals_for(step, 1)
    known = ~np.isnan(found.low[:, 1])
    medians = [_quartiles(found, row, places) if known[row] else absent[row] for row in range(len(n))]
    within = [
        outward(low, high, decimals_for(step, 1)) if flag else ""
        for low, high, flag in zip(found.low[:, 1], found.high[:, 1], known, strict=True)
    ]
    estimates = found.estimate[:-1, 1]
    return [
        Row(
            "Mean (SD)",
            means[-1] + (_partly(released, recorded) if n[-1] else ""),
            means[:-1],
            _across(tally.mean[released], decimals),
        ),
        Row(
            "Median [Q1, Q3]",
            medians[-1] + (_partly(found.included, recorded) if known[-1] else ""),
            medians[:-1],
            _across(estimates[~np.isnan(estimates)], places),
        ),
        Row("Median lies within", within[-1], within[:-1]),
    ]


def _quartiles(found: Quantiles, row: int, decimals: int) -> str:
    """A figure is rough where the counts leave it more room than half the distance between the quartiles."""
    estimate, room = found.estimate[row], found.high[row] - found.low[row]
    if np.isnan(estimate).all():
        return NONE
    rough = room > (np.nanmax(estimate) - np.nanmin(estimate)) / 2
    if found.whole:
        rough &= room > 1
    first, median, third = (
        NONE if np.isnan(value) else ROUGH * bool(flag) + fixed(value, decimals)
        for value, flag in zip(estimate, rough, strict=True)
    )
    return f"{median} [{first}, {third}]"
