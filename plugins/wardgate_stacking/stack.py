"""A stack is the sites' base models for one threshold of the outcome, with the meta-model that combines them.

A threshold is "this grade or worse". An outcome with two levels has one. The method follows Wolpert (1992).
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking.options import MAX_LEVELS


class Meta(api.Record):
    """Logistic on the base models' log-odds, and on the predictors' own terms."""

    intercept: float
    weights: api.Floats
    terms: api.Network | None = None


class Stack(api.Record):
    level: int  # the outcome is this level or a later one
    sites: tuple[str, ...]  # those that sent trees, which may be none
    forests: tuple[specialised.Forest, ...]
    patients: api.Integers  # at each of them, with noise
    predictors: tuple[str, ...] = ()  # those that have terms in the meta-model
    lines: tuple[api.Value, ...] = ()  # the terms of numbers that have a centre and scale from the sites' summaries
    current: tuple[float, ...] = ()  # the coefficients at which the next sums are taken. Empty once it is fitted
    meta: Meta | None = None
    trait_effects: dict[str, float] = {}  # on the log-odds
    with_traits: dict[str, tuple[float, float]] = {}  # site → the intercept and slope that its traits give `meta`
    informed: dict[str, int] = {}  # site → how many models' scores its sums held
    not_learned: dict[str, tuple[str, ...]] = {}  # predictor → its levels, or none for a number
    converged: bool = True
    # Only in results of version 1: the terms as trees, and the intercept and slope that `meta` takes beside them.
    case_mix: specialised.Forest | None = None
    with_case_mix: tuple[float, float] = (0.0, 1.0)

    @property
    def shares(self) -> api.Array:
        return self.patients / max(self.patients.sum(), 1)

    @property
    def bases(self) -> api.Array:
        """Each site's log-odds of the outcome, with noise."""
        return np.array([forest.base for forest in self.forests])

    @property
    def centre(self) -> float:
        return float(api.rounded(np.sum(self.shares * self.bases)))

    def own(self, site: str) -> specialised.Forest | None:
        return self.forests[self.sites.index(site)] if site in self.sites else None

    def out_of_fold(self, site: api.Site) -> specialised.OutOfFold | None:
        """The site's models without each fold, cut as short as the gate cut its own."""
        own, folds = self.own(site.name), site.kept.folds.get(self.level) if site.kept else None
        if not (own and folds):
            return None
        share = len(own.roots) / max(folds.trees, 1)
        shortened = (forest.rebuilt(forest.roots[: round(share * len(forest.roots))]) for forest in folds.forests)
        return specialised.OutOfFold(members=tuple(shortened))

    def _rescaled(self, intercept: float, slope: float, terms: specialised.Forest | None = None) -> specialised.Blend:
        """Its first members are the forests, in order."""
        assert self.meta
        members, weights = list[specialised.Forest | api.Network](self.forests), (slope * self.meta.weights).tolist()
        for member, weight in ((self.meta.terms, slope), (terms, 1.0)):
            if member:
                members.append(member)
                weights.append(weight)
        return specialised.Blend(
            members=tuple(members), weights=weights, intercept=intercept + slope * self.meta.intercept
        )

    def stacked(self) -> specialised.Blend:
        """The network's model, which knows no site."""
        return self._rescaled(*self.with_case_mix, self.case_mix)

    def at_site(self, site: str) -> specialised.Blend:
        """With this site's traits."""
        return self._rescaled(*self.with_traits.get(site, (0.0, 1.0)))


def unlearned_levels(stacks: Sequence[Stack]) -> dict[str, tuple[str, ...]]:
    """Category → the levels that the model of any threshold did not learn."""
    found: dict[str, tuple[str, ...]] = {}
    for stack in stacks:
        for name, levels in stack.not_learned.items():
            found[name] = tuple(dict.fromkeys((*found.get(name, ()), *levels)))
    return {name: levels for name, levels in found.items() if levels}


Stacks = Annotated[tuple[Stack, ...], Field(max_length=MAX_LEVELS)]


class Progress(api.Record):
    """The task, and the coordinator's state. It is empty in the first exchange."""

    stacks: Stacks = ()
    steps: int = 0  # exchanges of sums so far
    outcomes: tuple[int, ...] = ()  # roughly the training patients at each level, which centre the evaluation

    @property
    def fitted(self) -> bool:
        return bool(self.stacks) and not any(stack.current for stack in self.stacks)


class Stacked(api.Record):
    model_config = ConfigDict(extra="ignore")  # version 1 also held each site's case mix

    stacks: Stacks
    evaluation: api.evaluation.Evaluation
    patients: int = 0  # in training, with noise. 0 is not known


class Folds(api.Record):
    """A site's forests, each fitted without one fold of its patients. They never leave."""

    trees: int  # in the site's whole forest
    forests: tuple[specialised.Forest, ...]


class Kept(api.Record):
    folds: dict[int, Folds] = {}  # by level
