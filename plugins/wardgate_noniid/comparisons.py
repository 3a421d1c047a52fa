"""All the comparisons of one study's sites."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from wardgate.api import Array, summaries
from wardgate.api.formatting import plain

MAX_SITES_IN_PAIRS = 5  # beyond this, the report shows each site against the rest
MAX_TESTS_IN_ENTRIES = 20_000


def last_largest(gaps: Array) -> int:
    """The level to name. Of two that mirror each other it is the later, such as "yes"."""
    return int(np.flatnonzero(gaps >= gaps.max() - 1e-6)[-1])


@dataclass(frozen=True)
class Comparisons:
    summary: summaries.Summary
    alpha: float

    @property
    def sites(self) -> tuple[str, ...]:
        return self.summary.sites

    @cached_property
    def site_words(self) -> list[str]:
        """Each site's name in a sentence, where a bare number would read as a count."""
        return [f"Site {site}" if site.isdigit() else site for site in self.sites]

    @cached_property
    def features(self) -> list[str]:
        return list(self.summary.tallies)

    @cached_property
    def labels(self) -> list[str]:
        return [tally.variable.label or name for name, tally in self.summary.tallies.items()]

    @cached_property
    def small_sites(self) -> list[str]:
        """Those in the totals that could be compared on no feature by site."""
        compared = {site for site, features in zip(self.sites, self.rest.compared, strict=True) if features}
        return [site for site in self.summary.covered if site not in compared]

    @cached_property
    def matrix(self) -> Array:
        return summaries.degree_matrix(self.summary, self.alpha)

    @cached_property
    def rest(self) -> summaries.Contrast:
        return summaries.from_rest(self.summary, self.alpha)

    @cached_property
    def stands_out(self) -> Array:
        """Features × sites: whether it differs from the rest, after Bonferroni's correction for the sites too.

        Without that, noise alone would single out a site or two of every fifty.
        """
        tests = 1 if len(self.sites) == 2 else np.count_nonzero(self.rest.compared)
        return self.rest.corrected * tests < self.alpha

    @cached_property
    def pair_names(self) -> list[tuple[str, str]]:
        return list(combinations(self.sites, 2))

    @cached_property
    def pairs(self) -> summaries.Contrast:
        first, second = np.triu_indices(len(self.sites), 1)
        return summaries.between(self.summary, first, second, self.alpha)

    def selections(self, max_sites: int) -> list["Selection"]:
        """Pairs where there are few, and the largest sites against the rest where there are more than two."""
        selections = []
        if len(self.sites) <= MAX_SITES_IN_PAIRS:
            names = [" v ".join(pair) for pair in self.pair_names]
            selections.append(Selection("each pair of sites", self.pairs, dict(enumerate(names))))
        if len(self.sites) > 2:
            who = "each site" if len(self.sites) <= max_sites else f"each of the {max_sites} largest sites"
            columns = {site: self.sites[site] for site in self.summary.largest(max_sites)}
            selections.append(Selection(f"{who} against the rest", self.rest, columns))
        return selections

    def entries(self) -> dict[str, Any]:
        """For results.json. Two sites with no feature to compare have no degree."""
        rows = np.where(np.isnan(self.matrix), np.array(None), self.matrix.round(10)).tolist()
        blank = np.argwhere(np.triu(np.isnan(self.matrix))).tolist()
        entries: dict[str, Any] = {
            "features": self.features,
            "significance": self.alpha,
            "degree": {site: dict(zip(self.sites, rows[row], strict=True)) for row, site in enumerate(self.sites)},
            "not_compared": [[self.sites[first], self.sites[second]] for first, second in blank],
            "compared_at_home": self.small_sites,
            "against_rest": {site: self._entry(self.rest, column) for column, site in enumerate(self.sites)},
        }
        if len(self.sites) * (len(self.sites) - 1) // 2 * len(self.features) <= MAX_TESTS_IN_ENTRIES:
            pairs = enumerate(self.pair_names)
            entries["pairs"] = [{"sites": list(pair), **self._entry(self.pairs, column)} for column, pair in pairs]
        return entries

    def _entry(self, contrast: summaries.Contrast, column: int) -> dict[str, Any]:
        features = {
            name: {
                "t" if is_number else "chi2": plain(contrast.statistic[row, column]),
                "df": plain(contrast.df[row, column]),
                "p": plain(contrast.p[row, column]),
                "d" if is_number else "v": plain(contrast.effect[row, column]),
                "significant": bool(contrast.significant[row, column]),
                "contribution": plain(contrast.contribution[row, column]),
            }
            for row, (name, is_number) in enumerate(zip(self.features, contrast.is_number, strict=True))
            if not np.isnan(contrast.p[row, column])
        }
        return {"degree": plain(contrast.degree[column]), "compared": len(features), "features": features}


@dataclass(frozen=True)
class Selection:
    """Some of a contrast's comparisons, named for showing."""

    title: str
    contrast: summaries.Contrast
    columns: dict[int, str]
