"""Which sites stand apart, in what, and by how much."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wardgate.api import Array, Category, Number, Text, summaries
from wardgate.api.formatting import counted, decimals_for, fixed, listed
from wardgate_noniid.comparisons import Comparisons, last_largest

MAX_SITES, MAX_FEATURES, MAX_NOTES = 4, 3, 5
NOTABLE = 0.5  # standardised difference, which unlike Cramér's V does not shrink when a small site meets a large rest


class _Differences(NamedTuple):
    """One feature: the size of each site's difference from the rest, and a site's difference in words."""

    size: Array
    words: Callable[[int], str]


def in_words(compared: Comparisons) -> list[Text]:
    pairs = compared.matrix[np.triu_indices(len(compared.sites), 1)]
    pairs = pairs[~np.isnan(pairs)]
    sites, features = np.count_nonzero(compared.rest.compared), counted(len(compared.features), "feature")
    scope = f"The training patients of {sites} sites were compared on {features}."
    if not len(pairs):
        texts = ["No feature could be compared between two sites: they have too few patients, or lack it."]
    elif not pairs.any() and not compared.rest.significant.any():
        texts = [f"{scope} None differs significantly, so every degree is 0. Small sites can hide real differences."]
    else:
        span = f"runs from {pairs.min():.2f} to {pairs.max():.2f}, with a median of {np.median(pairs):.2f}"
        span = span if len(pairs) > 1 else f"is {pairs[0]:.2f}"
        texts = [f"{scope} The non-IID degree of two sites {span}, on a scale of 0 to 1.", *_standing_apart(compared)]
    first, *others = [*texts, *_not_compared(compared)]
    return [Text(text=first, place="finding"), *(Text(text=text) for text in others)]


def small_sites(compared: Comparisons) -> list[Text]:
    if not compared.small_sites:
        return []
    text = (
        f"{counted(len(compared.small_sites), 'site')} had too few patients to be compared under their own names. "
        "Each sees in its own results where it stands against the network's totals."
    )
    return [Text(text=text, place="main" if len(compared.sites) > 1 else "finding")]


def _standing_apart(compared: Comparisons) -> list[str]:
    """Ranked by the raw effects, since the degree favours large sites."""
    summary = compared.summary
    features = [
        _of_number(label, tally.variable, tally, summaries.other_moments(summary, name), compared.rest.effect[row])
        if isinstance(tally.variable, Number)
        else _of_category(label, tally.variable, summaries.completed(tally), summaries.other_counts(summary, name))
        for row, (label, (name, tally)) in enumerate(zip(compared.labels, summary.tallies.items(), strict=True))
    ]
    sizes = np.where(compared.stands_out, [feature.size for feature in features], 0)
    apart = [site for site in np.argsort(-(sizes**2).sum(axis=0), kind="stable") if sizes[:, site].max() >= NOTABLE]
    if not apart:
        return ["No site stands far apart: each difference from the rest is under half an SD, or could be chance."]
    names, is_pair = compared.site_words, len(compared.sites) == 2
    texts = []
    for site in apart[: 1 if is_pair else MAX_SITES]:
        rows = [row for row in np.argsort(-sizes[:, site], kind="stable")[:MAX_FEATURES] if sizes[row, site]]
        texts.append(
            f"{names[site]} differs from {names[1 - site] if is_pair else 'the rest'} in "
            f"{compared.rest.significant[:, site].sum()} of {counted(int(compared.rest.compared[site]), 'feature')} "
            f"(degree {compared.rest.degree[site]:.2f}), most of all in "
            f"{'; '.join(features[row].words(site) for row in rows)}."
        )
    if len(apart) > MAX_SITES:
        others = [names[site] for site in apart[MAX_SITES:]]
        texts.append(f"There are also marked differences at {listed(others)}.")
    return texts


def _of_number(
    name: str, variable: Number, tally: summaries.Tally, others: summaries.Spread, effect: Array
) -> _Differences:
    def words(site: int) -> str:
        own, rest = tally.mean[site], others.mean[site]
        decimals = decimals_for(min(others.sd[site], abs(own - rest)) or abs(own - rest))
        figures = f"{fixed(own, decimals)} against {fixed(rest, decimals)} {variable.unit}"
        return f"{name} (mean {figures.strip()}, d = {abs(effect[site]):.2f})"

    return _Differences(np.abs(effect), words)


def _of_category(
    name: str, variable: Category, table: summaries.Completed, others: summaries.Completed
) -> _Differences:
    own, rest = (side.counts / np.maximum(side.counts.sum(axis=1, keepdims=True), 1) for side in (table, others))
    gap = np.abs(own - rest) / np.sqrt(np.maximum((own * (1 - own) + rest * (1 - rest)) / 2, 0.01))

    def words(site: int) -> str:
        # Name a level whose count shows on both sides, if one differs nearly as much.
        code = last_largest(gap[site] * np.where(table.shown[site] & others.shown[site], 1, 0.7))
        here, there = (
            f"{shares[site, code]:.0%}" if side.shown[site, code] else "few"
            for side, shares in ((table, own), (others, rest))
        )
        return f"{name} (“{variable.spell((code,))}” in {here} against {there})"

    return _Differences(gap.max(axis=1), words)


def _not_compared(compared: Comparisons) -> list[str]:
    lacking: dict[tuple[str, ...], list[str]] = {}
    noisy = []
    for row, (label, tally) in enumerate(zip(compared.labels, compared.summary.tallies.values(), strict=True)):
        sites = tuple(compared.site_words[site] for site in np.flatnonzero(~tally.recorded & (tally.total > 0)))
        if sites:
            lacking.setdefault(sites, []).append(label)
        if np.count_nonzero(tally.n) > 1 and np.isnan(compared.rest.p[row]).all():
            noisy.append(label)
    texts = [
        f"{listed(sites)} reported few or no values of {listed(labels)}, so the degree there "
        "rests on the other features."
        for sites, labels in lacking.items()
    ]
    if len(texts) > MAX_NOTES:
        texts[MAX_NOTES:] = ["Other sites lack other features: the tables show a dash."]
    if noisy:
        texts.append(
            f"The sites' means of {listed(noisy)} are mostly noise, and were not compared. "
            "A narrower range in the study lessens the noise."
        )
    return texts
