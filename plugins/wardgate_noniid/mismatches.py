"""Differences that look like a mistake in a site's export more than like different patients."""

import math
import re
from collections.abc import Iterator

import numpy as np

from wardgate.api import Category, Number, summaries
from wardgate.api.formatting import listed
from wardgate_noniid.comparisons import Comparisons

MAX_WARNINGS = 12
MIN_RATIO = 1.7
# In SDs on the log scale. A change of unit moves the whole distribution, and a change of case mix seldom does.
MIN_SEPARATION = 2.5
MIN_DISTANCE = 3.0  # Cohen's d
MIN_SD_RATIO = 4.0  # times the usual SD
MIN_RATIO_WITHOUT_SD = 4.0
NOISE_SDS = 3.0  # a mismatch must hold with the figures moved so far toward each other
MIN_PATIENTS = 50  # with fewer, a level can be rare by chance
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


def mismatches(compared: Comparisons) -> list[str]:
    found: list[str] = []
    for row, (name, tally) in enumerate(compared.summary.tallies.items()):
        variable, differs = tally.variable, np.flatnonzero(compared.rest.significant[row]).tolist()
        if isinstance(variable, Number):
            found.extend(_of_number(compared.site_words, name, variable, tally))
        elif differs:
            found.extend(_of_category(compared, name, variable, differs))
    if len(found) > MAX_WARNINGS:
        found[MAX_WARNINGS:] = [f"{len(found) - MAX_WARNINGS} more such mismatches are not listed. Mend these first."]
    return found


def _of_number(sites: list[str], name: str, variable: Number, tally: summaries.Tally) -> Iterator[str]:
    """Each site is set beside the middle one, because one wrong unit would spoil a pooled mean."""
    known = np.flatnonzero(tally.n)
    if len(known) < 2:
        return
    ranked = known[np.argsort(tally.mean[known])]
    # The middle site is the largest among the central fifth.
    central = ranked[(len(ranked) - 1) * 2 // 5 : len(ranked) * 3 // 5 + 1] if len(ranked) != 3 else ranked[1:2]
    middle = central[tally.n[central].argmax()]
    odd: dict[tuple[str, bool], list[int]] = {}  # by kind, and by whether they lie above the middle site
    for site in known.tolist():
        kind = _kind_of_mismatch(tally, variable, site, middle)
        if kind:
            odd.setdefault((kind, kind == "wide" or tally.mean[site] > tally.mean[middle]), []).append(site)

    def figures(site: int) -> str:
        mean, margin = tally.mean[site], NOISE_SDS * np.sqrt(tally.mean_noise[site])
        if variable.range[0] >= 0 and mean < margin:
            return f"under {mean + margin:.2g}"
        return f"about {mean:.3g}" + (f" (SD {tally.sd[site]:.3g})" if tally.has_sd[site] else "")

    for (kind, _), group in odd.items():
        site, where = max(group, key=lambda site: tally.n[site]), listed([sites[site] for site in group])
        elsewhere = sites[middle] if len(known) == 2 else f"a typical site ({sites[middle]})"
        found = f"{name} averages {figures(site)} at {where}, and {figures(middle)} at {elsewhere}"
        if kind == "unit":
            least, most = _ratios(tally, site, middle)
            yield (
                f"Likely unit mismatch: {found}. That is a factor of {least:.3g} or more"
                f"{_conversion(name, variable, least, most)}. "
                f"Check that every site exports it in {variable.unit or 'the same unit'} before you train a model."
            )
        else:
            cause = "the same measurement and scale" if kind == "far" else "one unit, with no code such as 999 in it"
            yield f"Possible coding mismatch: {found}. Check that every site's column holds {cause}."


def _ratios(tally: summaries.Tally, first: int, second: int) -> tuple[float, float]:
    """The least and the most that the larger mean can be of the smaller, given their noise."""
    pair = sorted((first, second), key=lambda site: tally.mean[site])
    means, margins = tally.mean[pair], NOISE_SDS * np.sqrt(tally.mean_noise[pair])
    low, high = np.maximum(means - margins, 1e-300), np.maximum(means + margins, 1e-300)
    return float(low[1]) / float(high[0]), float(high[1]) / float(low[0])


def _kind_of_mismatch(tally: summaries.Tally, variable: Number, site: int, middle: int) -> str | None:
    """Another "unit", a mean that is "far" from the middle site's, an SD that is too "wide", or none."""
    pair = [site, middle]
    (mean, usual), (sd, spread) = tally.mean[pair].tolist(), tally.sd[pair].tolist()
    slack = NOISE_SDS * np.sqrt(tally.variance_noise[pair])
    least, most = np.sqrt(np.maximum(tally.sd[pair] ** 2 - slack, 0)), np.sqrt(tally.sd[pair] ** 2 + slack)
    ratio = _ratios(tally, site, middle)[0]
    if tally.has_sd[pair].all():
        is_rescaled = ratio >= MIN_RATIO and _is_rescaled(mean, sd, usual, spread)
    else:  # a range that holds both units is so wide that the smaller SD is lost in noise
        larger = site if mean >= usual else middle
        is_skewed = tally.has_sd[larger] and tally.sd[larger] > tally.mean[larger]
        is_rescaled = variable.range[0] >= 0 and ratio >= MIN_RATIO_WITHOUT_SD and not is_skewed
    if is_rescaled:
        return "unit"
    gap = abs(mean - usual) - NOISE_SDS * np.sqrt(tally.mean_noise[pair].sum())
    if gap > MIN_DISTANCE * max(least.max(), most.min()) > 0:
        return "far"
    return "wide" if least[0] > MIN_SD_RATIO * most[1] > 0 else None


def _is_rescaled(mean: float, sd: float, usual: float, spread: float) -> bool:
    # A mean near zero, beside its SD, belongs to a signed quantity, whose ratios mean nothing.
    if min(mean, usual, sd, spread) <= 0 or max(sd / mean, spread / usual) > 3:
        return False
    shift = math.log(mean / usual)
    log_sd = math.sqrt((math.log1p((sd / mean) ** 2) + math.log1p((spread / usual) ** 2)) / 2)
    spread_follows = abs(math.log(sd / spread) - shift) < max(math.log(2), abs(shift) / 3)
    return spread_follows and abs(shift) >= max(math.log(MIN_RATIO), MIN_SEPARATION * log_sd)


def _conversion(name: str, variable: Number, least: float, most: float) -> str:
    text = f"{name} {variable.unit}".casefold()
    for pattern, factor, units in CONVERSIONS:
        if re.search(pattern, text) and least / 1.35 < factor < most * 1.35:
            return f", which fits the {factor:g} between {units}"
    return ""


def _of_category(compared: Comparisons, name: str, variable: Category, differs: list[int]) -> Iterator[str]:
    sites, table = compared.site_words, summaries.completed(compared.summary.tallies[name])
    own, rest = table.counts, summaries.other_counts(compared.summary, name).counts
    swapped: dict[tuple[int, int], list[int]] = {}
    unused: dict[int, list[int]] = {}
    for site in differs:
        if own[site].sum() > rest[site].sum():  # the smaller side is taken for the odd one
            continue
        here, there = own[site] / own[site].sum(), rest[site] / rest[site].sum()
        gained, lost = int((here - there).argmax()), int((there - here).argmax())
        mirrored = max(abs(here[gained] - there[lost]), abs(here[lost] - there[gained])) < 0.1
        is_unused = not table.shown[site, lost] and here[lost] < there[lost] / 10
        if lost == variable.missing_code or own[site].sum() < MIN_PATIENTS:
            continue
        if gained != variable.missing_code and mirrored and there[lost] - here[lost] >= 0.5:
            swapped.setdefault((lost, gained), []).append(site)
        elif is_unused and there[lost] >= (0.25 if gained == variable.missing_code else 0.5):
            unused.setdefault(lost, []).append(site)

    def shares(code: int, group: list[int]) -> str:
        here, there = (counts[group, code].sum() / counts[group].sum() for counts in (own, rest))
        where = listed([sites[site] for site in group])
        share = f"{here:.0%}" if table.shown[group, code].all() else "few or none"
        return f"{name} is “{variable.levels[code]}” for {share} of the patients at {where}, and {there:.0%} elsewhere"

    for (lost, gained), group in swapped.items():
        yield (
            f"Possible coding mismatch: {shares(lost, group)}, and “{variable.levels[gained]}” mirrors it. "
            "Check that the two codes are not swapped."
        )
    for lost, group in unused.items():
        yield f"Possible coding mismatch: {shares(lost, group)}. Check how that level is coded there."
