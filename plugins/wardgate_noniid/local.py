"""Where one site stands, from its own rows and the network's figures. Nothing here leaves the site."""

from dataclasses import dataclass, replace

import numpy as np

from wardgate.api import Array, Block, Category, Site, Table, Text, summaries
from wardgate.api.formatting import NONE, counted, decimals_for, fixed, p_value
from wardgate_noniid.comparisons import last_largest

MIN_EXPECTED = 5  # Cochran's rule for χ²
PERMUTATIONS = 10_000


@dataclass(frozen=True)
class _Feature:
    test: summaries.Tests
    figure: str  # such as "mean"
    here: str
    elsewhere: str


@dataclass(frozen=True)
class _Others:
    """Everyone else: the flagged `rows` of `tally`, less this site's patients if those rows include them."""

    tally: summaries.Tally
    rows: Array
    includes_own: bool


def where_it_stands(summary: summaries.Summary, site: Site, alpha: float) -> list[Block]:
    trains = len(site.cohort.train) > 0  # a site that only evaluates is in no total
    rows = site.cohort.parts["train" if trains else "test"].first
    if not len(rows):
        return []
    own, features = summaries.of_rows({site.name: rows}).only(summary.names), []
    for name, tally in own.tallies.items():
        if name in summary.network:
            others = _Others(summary.network[name], np.ones(1, bool), trains and site.name in summary.covered)
        else:
            others = _Others(summary.tallies[name], np.array(summary.sites, str) != site.name, includes_own=False)
        feature = _category(tally, others, site.rng) if isinstance(tally.variable, Category) else _number(tally, others)
        features.append((summaries.heading(name, tally), feature))
    contrast = summaries.Contrast.of(own, [feature.test for _, feature in features], alpha)
    if not contrast.compared[0]:
        return [Text(text="There are too few patients, here or at the other sites, to compare them.")]
    text = (
        f"This site's {counted(len(rows), 'patient')} differ from the other sites' in {contrast.significant.sum()} of "
        f"{counted(int(contrast.compared[0]), 'feature')}. The non-IID degree is {contrast.degree[0]:.2f}, on a scale "
        "of 0 to 1. With few patients only large differences are significant, so read the effects too."
    )
    return [Text(text=text), _table(features, contrast)]


def _number(own: summaries.Tally, others: _Others) -> _Feature:
    rest = others.tally.steadied.pooled(others.rows[None])
    if others.includes_own:
        rest = rest.without(own.spread)
    test = summaries.compare_means(others.tally, own.spread, rest)
    decimals = decimals_for(others.tally.scale)
    return _Feature(test, "mean", fixed(own.mean[0], decimals), fixed(rest.mean[0], decimals))


def _category(own: summaries.Tally, others: _Others, rng: np.random.Generator) -> _Feature:
    here, table = summaries.completed(own), summaries.completed(others.tally).take(others.rows)
    counts, variances, shown = (array.sum(axis=0)[None] for array in (table.counts, table.variances, table.shown))
    rest = summaries.Completed(counts, variances, shown > 0)
    if others.includes_own:
        rest = rest.without(here, others.tally.k)
    test = summaries.chi_square(here, rest)
    if test.p[0] < summaries.ALPHA:
        test = replace(test, p=np.maximum(test.p, _permutation_p(here.counts[0], rest.counts[0], rng)))
    shares, elsewhere = (side[0] / max(side.sum(), 1) for side in (here.counts, rest.counts))
    code = last_largest(np.where(rest.shown[0], np.abs(shares - elsewhere), -1))
    there = f"{elsewhere[code]:.0%}" if rest.shown[0, code] else "few"
    return _Feature(test, own.variable.spell((code,)), f"{shares[code]:.0%}", there)


def _permutation_p(own: Array, rest: Array, rng: np.random.Generator) -> float:
    """The p of a permutation test where χ² would overstate the evidence, and otherwise 0."""
    pooled = np.round(own + rest).astype(int)
    own, pooled = own[pooled > 0], pooled[pooled > 0]
    expected = pooled * own.sum() / pooled.sum()
    if expected.min() >= MIN_EXPECTED:
        return 0.0
    draws = rng.multivariate_hypergeometric(pooled, round(own.sum()), PERMUTATIONS)
    statistics = ((np.vstack([own, draws]) - expected) ** 2 / expected).sum(axis=1)  # the observed one comes first
    return float(np.mean(statistics >= statistics[0] - 1e-9))


def _table(features: list[tuple[str, _Feature]], contrast: summaries.Contrast) -> Table:
    rows = []
    for row, (label, feature) in enumerate(features):
        p = contrast.corrected[row, 0]
        if np.isnan(p):
            rows.append((label, *[NONE] * 4))
        else:
            effect = f"{'d' if contrast.is_number[row] else 'V'} = {fixed(contrast.effect[row, 0], 2)}"
            rows.append((f"{label}: {feature.figure}", feature.here, feature.elsewhere, effect, p_value(p)))
    note = (
        "This site's figures are exact, and stay here. For a category, the level that differs most is shown. "
        "p has Bonferroni's correction. A dash: the feature could not be compared."
    )
    columns = ("", "Here", "Other sites", "Effect", "p")
    return Table(title="This site against the others", columns=columns, rows=tuple(rows), notes=(note,))
