"""What pooling learns by comparing sites: that a kind of patient is commoner where outcomes are worse.

No site's trees can see that. Each site's counts of a predictor give the mean of its terms there, and those means
enter the Newton step like site traits. The terms then apply to each patient, so the model needs no site.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wardgate import api


def slots(design: api.Design, names: Sequence[str]) -> dict[str, api.Slot]:
    """The cohort table's own slots, so a study that has one sends nothing more."""
    return {name: slot for name, slot in api.summaries.slots(design, names).items() if slot.kind == "counts"}


def drafts(cohort: api.Cohort, names: Sequence[str]) -> dict[str, api.Draft]:
    return {name: draft for name, draft in api.summaries.drafts(cohort, names).items() if isinstance(draft, api.Counts)}


class CaseMix(api.Record):
    sites: tuple[str, ...] = ()
    shares: dict[str, api.Floats] = {}  # predictor → sites × codes

    @classmethod
    def of(cls, design: api.Design, replies: Mapping[str, api.AnalysisReply], names: Sequence[str]) -> "CaseMix":
        summary = api.summaries.gather(design, replies, names)
        shares = {name: _shares(tally) for name, tally in summary.tallies.items() if tally.counts.any()}
        return cls(sites=summary.sites, shares=shares)

    def terms(self, design: api.Design, sites: Sequence[str]) -> "Terms":
        """A site that sent no counts is taken to be like the others."""
        values = {name: _values(design.variables[name]) for name in self.shares}
        rows = [self.sites.index(site) if site in self.sites else -1 for site in sites]
        shares = {name: np.vstack([its, its.mean(axis=0)])[rows] for name, its in self.shares.items()}
        means, squares = (np.hstack([shares[name] @ its**power for name, its in values.items()]) for power in (1, 2))
        return Terms(design, values, means, np.maximum(squares - means**2, 0))


def _shares(tally: api.summaries.Tally) -> api.Array:
    """A merged group is shared out among its codes as the whole network's patients are."""
    sites = np.arange(len(tally.group))[:, None]
    usual = np.ones(tally.group.shape[1])
    for _ in range(20):
        of_group = np.zeros(tally.group.shape)
        np.add.at(of_group, (sites, tally.group), usual)
        counts = tally.at_most * usual / of_group[sites, tally.group]
        usual = counts.sum(axis=0) + 1e-6
    counts[tally.total == 0] = usual
    return counts / counts.sum(axis=1, keepdims=True)


def _values(variable: api.Number | api.Category) -> api.Array:
    """Codes × terms: a term for each level, or a straight line and a term for missing."""
    if isinstance(variable, api.Category):
        return np.eye(variable.missing_code + 1)
    middles = (np.convolve(variable.edges, [0.5, 0.5], "valid") - variable.origin) / variable.spread
    return np.column_stack([[*middles, 0], np.arange(len(middles) + 1) == len(middles)])


@dataclass(frozen=True)
class Terms:
    design: api.Design
    values: dict[str, api.Array]
    means: api.Array  # sites × terms
    variances: api.Array  # within each site

    def forest(self, coefficients: api.Array) -> api.Forest:
        """The terms' sum, as trees of one split each."""
        ends = np.cumsum([values.shape[1] for values in self.values.values()])
        base, stumps = 0.0, list[tuple[int, int, bool, float]]()  # feature, cut, missing goes left, left's value
        for feature, (name, its) in enumerate(zip(self.values, np.split(coefficients, ends[:-1]), strict=True)):
            variable, (*known, missing) = self.design.variables[name], self.values[name] @ its
            if isinstance(variable, api.Number) or variable.ordered:
                base += known[-1]
                stumps += [(feature, cut, False, -step) for cut, step in enumerate(np.diff(known), 1)]
                stumps.append((feature, 0, True, missing - known[-1]))
            else:
                stumps += [(feature, cut, cut == len(known), value) for cut, value in enumerate([*known, missing])]
        features, cuts, missing_left, values = map(np.array, zip(*stumps, strict=True))
        roots, leaves = np.arange(len(stumps)), np.zeros(2 * len(stumps), int)
        forest = api.Forest(
            features=tuple(self.values),
            base=round(base, 8),
            roots=roots,
            feature=np.append(features, leaves + api.LEAF),
            cut=np.append(cuts, leaves),
            missing_left=np.append(missing_left, leaves),
            left=np.append(len(roots) + 2 * roots, leaves),
            value=np.append(0 * roots, np.column_stack([values.round(8), 0 * roots])),
        )
        return forest.rebuilt(roots[values.round(8) != 0])
