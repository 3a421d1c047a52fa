"""The base models of one threshold of the outcome, and the ways of combining them."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import Field

from wardgate import api
from wardgate_stacking.case_mix import CaseMix
from wardgate_stacking.options import MOST_LEVELS


class Meta(api.Record):
    """Logistic on the base models' log-odds."""

    intercept: float
    weights: api.Floats


class Stack(api.Record):
    level: int
    sites: tuple[str, ...]
    forests: tuple[api.Forest, ...]
    patients: api.Integers
    meta: Meta | None = None
    case_mix: api.Forest | None = None
    with_case_mix: tuple[float, float] = (0.0, 1.0)  # the intercept and slope that `meta` takes beside those terms
    trait_effects: dict[str, float] = {}  # on the log-odds
    with_traits: dict[str, tuple[float, float]] = {}  # site → the same, beside its traits
    informed: dict[str, int] = {}  # site → how many models' scores its sums held

    @property
    def shares(self) -> api.Array:
        return self.patients / self.patients.sum()

    @property
    def centre(self) -> float:
        """The log-odds of a usual patient."""
        return float(np.sum(self.shares * [forest.base for forest in self.forests]))

    def own(self, site: str) -> api.Forest | None:
        return self.forests[self.sites.index(site)] if site in self.sites else None

    def out_of_fold(self, site: api.Site) -> api.OutOfFold | None:
        """The site's models without each fold, cut as short as the gate made it cut its own."""
        own, folds = self.own(site.name), site.kept and site.kept.folds.get(self.level)
        if not (own and folds):
            return None
        share = len(own.roots) / max(folds.trees, 1)
        return api.OutOfFold(members=tuple(f.rebuilt(f.roots[: round(share * len(f.roots))]) for f in folds.forests))

    def members(self, instead: Mapping[str, api.OutOfFold]) -> tuple[api.Forest | api.OutOfFold, ...]:
        return tuple(instead.get(site, forest) for site, forest in zip(self.sites, self.forests, strict=True))

    def blend(self, weights: api.Array, intercept: float = 0.0) -> api.Blend:
        return api.Blend(members=self.forests, weights=weights, intercept=intercept)

    def _rescaled(self, intercept: float, slope: float) -> api.Blend:
        assert self.meta
        return self.blend(slope * self.meta.weights, intercept + slope * self.meta.intercept)

    def stacked(self) -> api.Blend:
        """The network's model, which knows no site."""
        if not self.case_mix:
            return self._rescaled(0.0, 1.0)
        plain = self._rescaled(*self.with_case_mix)
        return plain.replace(members=(*plain.members, self.case_mix), weights=[*plain.weights, 1.0])

    def at_site(self, site: str) -> api.Blend:
        """With this site's traits, which take the place of the terms for case mix."""
        return self._rescaled(*self.with_traits.get(site, (0.0, 1.0)))


Stacks = Annotated[tuple[Stack, ...], Field(max_length=MOST_LEVELS)]


class Network(api.Record):
    """The task. It is empty in the first exchange, and has its meta-models in the third."""

    stacks: Stacks = ()

    @property
    def fitted(self) -> bool:
        return bool(self.stacks) and all(stack.meta for stack in self.stacks)


class Progress(api.Record):
    network: Network = Network()
    case_mix: CaseMix = CaseMix()


class Stacked(api.Record):
    stacks: Stacks
    case_mix: CaseMix
    evaluation: api.evaluation.Evaluation


class Folds(api.Record):
    trees: int  # that split, in the site's whole forest
    forests: tuple[api.Forest, ...]


class Kept(api.Record):
    folds: dict[int, Folds] = {}  # by level


def rounded(values: api.Array | float) -> api.Array:
    """To eight decimals, which also drops the last digits, where linear algebra libraries differ."""
    return np.round(values, 8) + 0.0
