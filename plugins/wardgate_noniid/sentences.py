"""Which sites stand apart, in what, and by how much."""

from dataclasses import dataclass

import numpy as np

from wardgate.api import Array, Category, Number, Text, summaries
from wardgate_noniid.shift import Shift

MOST_SITES, MOST_FEATURES, MOST_GAPS = 4, 3, 5
NOTABLE = 0.5  # standardised difference, which unlike Cramér's V does not shrink when a small site meets a large rest

formatting = summaries.formatting


@dataclass(frozen=True)
class _Differences:
    """One feature: for each site, the size of its difference from the rest, and the difference in words."""

    size: Array
    words: list[str]


def in_words(shift: Shift) -> list[Text]:
    pairs = shift.matrix[np.triu_indices(len(shift.sites), 1)]
    pairs = pairs[~np.isnan(pairs)]
    scope = f"The training patients of {len(shift.sites)} sites were compared on {len(shift.features)} features."
    if not len(pairs):
        texts = ["No feature could be compared between two sites: they merged its levels, or withheld its mean."]
    elif not pairs.any() and not shift.rest.significant.any():
        texts = [f"{scope} None differs significantly, so every degree is 0. Small sites can hide real differences."]
    else:
        span = f"is {pairs[0]:.2f}" if len(pairs) == 1 else f"runs from {pairs.min():.2f} to {pairs.max():.2f}"
        texts = [f"{scope} The degree between two sites {span}, on a scale of 0 to 1.", *_standing_apart(shift)]
    return [Text(text=text) for text in [*texts, *_gaps(shift)]]


def _standing_apart(shift: Shift) -> list[str]:
    """Ranked by the raw effects, since the degree favours large sites."""
    features = [
        _of_number(name, tally.variable, tally, shift.rest.effect[row])
        if isinstance(tally.variable, Number)
        else _of_category(name, tally.variable, tally)
        for row, (name, tally) in enumerate(shift.summary.tallies.items())
    ]
    sizes = np.where(shift.rest.significant, [feature.size for feature in features], 0)
    apart = [site for site in np.argsort(-(sizes**2).sum(axis=0), kind="stable") if sizes[:, site].max() >= NOTABLE]
    if not apart:
        return ["No site stands far apart: each significant difference from the rest is under half an SD."]
    two = len(shift.sites) == 2
    texts = []
    for site in apart[: 1 if two else MOST_SITES]:
        rows = [row for row in np.argsort(-sizes[:, site], kind="stable")[:MOST_FEATURES] if sizes[row, site]]
        texts.append(
            f"{shift.sites[site]} differs from {shift.sites[1 - site] if two else 'the rest'} in "
            f"{np.count_nonzero(sizes[:, site])} of {shift.rest.compared[site]} features "
            f"(degree {shift.rest.degree[site]:.2f}), most of all in "
            f"{'; '.join(features[row].words[site] for row in rows)}."
        )
    if others := [shift.sites[site] for site in apart[MOST_SITES:]]:
        texts.append(f"There are also marked differences at {formatting.listed(others)}.")
    return texts


def _of_number(name: str, variable: Number, tally: summaries.Tally, effect: Array) -> _Differences:
    _, means, spreads = tally.rest()
    words = []
    for own, rest, spread, d in zip(tally.mean, means, spreads, np.abs(effect), strict=True):
        decimals = formatting.decimals_for(min(spread, abs(own - rest)) or abs(own - rest))
        figures = f"{formatting.fixed(own, decimals)} against {formatting.fixed(rest, decimals)} {variable.unit}"
        words.append(f"{name} (mean {figures.strip()}, d = {d:.2f})")
    return _Differences(np.abs(effect), words)


def _of_category(name: str, variable: Category, tally: summaries.Tally) -> _Differences:
    common, *sides = summaries.beside_rest(tally)
    own, rest = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) for counts in sides)
    gap = np.abs(own - rest) / np.sqrt(np.maximum((own * (1 - own) + rest * (1 - rest)) / 2, 0.01))
    words = []
    for site in range(len(gap)):
        # Of two levels that mirror each other, name the shorter group, and then the later level.
        tied = np.flatnonzero(gap[site] >= gap[site].max() - 1e-6)[::-1]
        code = min(tied, key=np.bincount(common[site], minlength=gap.shape[1]).__getitem__)
        label = variable.label(tuple(np.flatnonzero(common[site] == code).tolist()))
        words.append(f"{name} (“{label}” in {own[site, code]:.0%} against {rest[site, code]:.0%})")
    return _Differences(gap.max(axis=1), words)


def _gaps(shift: Shift) -> list[str]:
    lacking: dict[tuple[str, ...], list[str]] = {}
    for name, tally in shift.summary.tallies.items():
        if sites := tuple(shift.sites[site] for site in np.flatnonzero(~tally.recorded & (tally.total > 0))):
            lacking.setdefault(sites, []).append(name)
    texts = [
        f"{formatting.listed(sites)} reported no values of {formatting.listed(names)}, so that adds nothing to the "
        "degree there."
        for sites, names in lacking.items()
    ]
    return texts[:MOST_GAPS] + ["Other sites lack other features: the tables show a dash."] * (len(texts) > MOST_GAPS)
