"""Differences that look like a mistake in a site's export more than like different patients."""

import math
import re
from collections.abc import Iterator

import numpy as np

from wardgate.api import Category, Number, summaries
from wardgate_noniid.shift import Shift

MOST_WARNINGS = 12
LEAST_RATIO = 1.7
# In SDs on the log scale. A change of unit moves the whole distribution, and a change of case mix seldom does.
LEAST_SEPARATION = 2.5
FAR_APART = 3.0  # Cohen's d
WIDER = 6.0  # times the usual SD
ENOUGH_TO_EXPECT_A_LEVEL = 50
# A pattern for the variable's name or unit, the factor, and the units that give the larger and the smaller numbers.
CONVERSIONS = (
    ("creat|^s?cr ", 88.4, "µmol/L and mg/dL"),
    ("bili", 17.1, "µmol/L and mg/dL"),
    ("gluc|sugar", 18.0, "mg/dL and mmol/L"),
    ("chol|ldl|hdl", 38.7, "mg/dL and mmol/L"),
    ("trig", 88.6, "mg/dL and mmol/L"),
    ("urea|bun", 2.8, "mg/dL of nitrogen and mmol/L"),
    ("calcium", 4.0, "mg/dL and mmol/L"),
    ("lactate", 9.0, "mg/dL and mmol/L"),
    ("ha?emoglobin|albumin|^hg?b ", 10.0, "g/L and g/dL"),
    ("mmhg|kpa", 7.5, "mmHg and kPa"),
    ("weight|kg", 2.2, "pounds and kilograms"),
    ("height|cm", 2.54, "centimetres and inches"),
    ("height|cm", 100.0, "centimetres and metres"),
    ("temp", 2.66, "°F and °C"),
    ("year|month", 12.0, "months and years"),
    ("year|day", 365.0, "days and years"),
    ("day|hour", 24.0, "hours and days"),
    ("hour|minute", 60.0, "minutes and hours"),
    ("%|percent|fraction", 100.0, "a percentage and a fraction"),
)

listed = summaries.formatting.listed


def mismatches(shift: Shift) -> list[str]:
    found = []
    for row, (name, tally) in enumerate(shift.summary.tallies.items()):
        variable, differs = tally.variable, np.flatnonzero(shift.rest.significant[row]).tolist()
        if isinstance(variable, Number):
            found += list(_of_number(shift.sites, name, variable, tally))
        elif differs:
            found += list(_of_category(shift.sites, name, variable, tally, differs))
    if len(found) > MOST_WARNINGS:
        found[MOST_WARNINGS:] = [f"{len(found) - MOST_WARNINGS} more such mismatches are not listed. Mend these first."]
    return found


def _of_number(sites: tuple[str, ...], name: str, variable: Number, tally: summaries.Tally) -> Iterator[str]:
    """Each site is set beside the middle one, because one wrong unit would spoil a pooled mean."""
    known = np.flatnonzero(tally.n)
    if len(known) < 2:
        return
    ranked = known[np.argsort(tally.mean[known])]
    middle = max(ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2], key=lambda site: tally.n[site])
    usual, spread = float(tally.mean[middle]), float(tally.sd[middle])
    usual_spread = float(np.median(tally.sd[known]))
    odd: dict[tuple[str, bool], list[int]] = {}
    for site in known.tolist():
        mean, sd = float(tally.mean[site]), float(tally.sd[site])
        if _is_rescaled(mean, sd, usual, spread):
            odd.setdefault(("unit", mean > usual), []).append(site)
        elif sd and spread and abs(mean - usual) > FAR_APART * max(sd, spread):
            odd.setdefault(("far", mean > usual), []).append(site)
        elif sd > WIDER * max(spread, usual_spread) > 0:
            odd.setdefault(("wide", True), []).append(site)
    for (kind, _), its in odd.items():
        where = listed([sites[site] for site in its])
        elsewhere = sites[middle] if len(known) == 2 else f"a typical site ({sites[middle]})"
        mean, sd = float(np.median(tally.mean[its])), float(np.median(tally.sd[its]))
        figures = (
            f"{name} averages {mean:.4g} (SD {sd:.3g}) at {where}, and {usual:.4g} (SD {spread:.3g}) at {elsewhere}"
        )
        if kind == "unit":
            ratio = max(mean / usual, usual / mean)
            yield (
                f"Likely unit mismatch: {figures}. That is a factor of {ratio:.3g}{_conversion(name, variable, ratio)}."
                f" Check that every site exports it in {variable.unit or 'the same unit'} before you train a model."
            )
        else:
            cause = "the same measurement and scale" if kind == "far" else "one unit, with no code such as 999 in it"
            yield f"Possible coding mismatch: {figures}. Check that every site's column holds {cause}."


def _is_rescaled(mean: float, sd: float, usual: float, spread: float) -> bool:
    # A mean near zero, beside its SD, belongs to a signed quantity, whose ratios mean nothing.
    if min(mean, usual, sd, spread) <= 0 or max(sd / mean, spread / usual) > 3:
        return False
    shift = math.log(mean / usual)
    log_sd = math.sqrt((math.log1p((sd / mean) ** 2) + math.log1p((spread / usual) ** 2)) / 2)
    spread_follows = abs(math.log(sd / spread) - shift) < max(math.log(2), abs(shift) / 3)
    return spread_follows and abs(shift) >= max(math.log(LEAST_RATIO), LEAST_SEPARATION * log_sd)


def _conversion(name: str, variable: Number, ratio: float) -> str:
    text = f"{name} {variable.unit}".casefold()
    for pattern, factor, units in CONVERSIONS:
        if re.search(pattern, text) and abs(math.log(ratio / factor)) < 0.3:
            return f", close to the {factor:g} between {units}"
    return ""


def _of_category(
    sites: tuple[str, ...], name: str, variable: Category, tally: summaries.Tally, differs: list[int]
) -> Iterator[str]:
    common, own, rest = summaries.beside_rest(tally)
    swapped: dict[tuple[int, int], list[int]] = {}
    unused: dict[int, list[int]] = {}
    for site in differs:
        if own[site].sum() > rest[site].sum():  # the smaller side is taken for the odd one
            continue
        here, there = own[site] / own[site].sum(), rest[site] / rest[site].sum()
        gained, lost = int((here - there).argmax()), int((there - here).argmax())
        alone = np.bincount(common[site], minlength=len(here)) == 1
        mirrored = max(abs(here[gained] - there[lost]), abs(here[lost] - there[gained])) < 0.1
        is_large = own[site].sum() >= ENOUGH_TO_EXPECT_A_LEVEL
        if not alone[lost] or lost == variable.missing_code:
            continue
        if alone[gained] and gained != variable.missing_code and mirrored and there[lost] - here[lost] >= 0.5:
            swapped.setdefault((lost, gained), []).append(site)
        elif not here[lost] and there[lost] >= (0.25 if gained == variable.missing_code else 0.5) and is_large:
            unused.setdefault(lost, []).append(site)

    def shares(code: int, its: list[int]) -> str:
        here, there = (counts[its, code].sum() / counts[its].sum() for counts in (own, rest))
        where = listed([sites[site] for site in its])
        return (
            f"{name} is “{variable.levels[code]}” for {here:.0%} of the patients at {where}, and {there:.0%} elsewhere"
        )

    for (lost, gained), its in swapped.items():
        yield (
            f"Possible coding mismatch: {shares(lost, its)}, and “{variable.levels[gained]}” mirrors it. "
            "Check that the two codes are not swapped."
        )
    for lost, its in unused.items():
        yield f"Possible coding mismatch: {shares(lost, its)}. Check how that level is coded there."
