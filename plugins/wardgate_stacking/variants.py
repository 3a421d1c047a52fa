"""The variants of the model that are evaluated side by side, in the same positions at every site."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Stack

STACKED, OWN = "Stacked model", "Local model"
TRAITS, RATES = "Stacked with site traits", "Stacked with site outcome rates"
WEIGHTED, SIMPLE = "Size-weighted average", "Simple average"
ADAPTED, ADAPTED_HERE = "Adapted at each site", "Adapted to this site"
POOLED, POOLED_DEEP, PAPER = "Pooled", "Pooled, with deep trees", "Row-level stacking"
MAX_MODELS = 5


def predictor(options: Options, models: Iterable[specialised.Model]) -> api.Predictor:
    return api.Predictor(outcome=options.outcome, link="logit", models=tuple(models))


def names(stacks: Sequence[Stack], options: Options) -> list[str]:
    """Those that the network has. Each gets more noise in its evaluation than the one before."""
    found = [STACKED]
    if set.intersection(*(set(stack.sites) for stack in stacks)):
        found.append(OWN)
    if any(stack.with_traits for stack in stacks):
        found.append(TRAITS if options.site_traits else RATES)
    return [*found, WEIGHTED, SIMPLE] if all(stack.forests for stack in stacks) else found


def model(name: str, stacks: Sequence[Stack], site: str, options: Options) -> api.Predictor | None:
    """A site has a model of its own only if it sent trees for every threshold."""

    def at_threshold(stack: Stack) -> specialised.Model | None:
        if name == STACKED:
            return stack.stacked()
        if name == OWN:
            return stack.own(site)
        if name in (WEIGHTED, SIMPLE):
            equal = np.full(len(stack.sites), 1 / len(stack.sites))
            return specialised.Blend(members=stack.forests, weights=stack.shares if name == WEIGHTED else equal)
        return stack.at_site(site)

    found = list(filter(None, map(at_threshold, stacks)))
    return predictor(options, found) if len(found) == len(stacks) else None


def at_site(stacks: Sequence[Stack], site: str, options: Options) -> dict[str, api.Predictor | None]:
    return {name: model(name, stacks, site, options) for name in names(stacks, options)}


def scores(models: Mapping[str, api.Predictor | None], options: Options) -> api.evaluation.Scores:
    return api.evaluation.Scores(
        part="test",
        outcome=options.outcome,
        predictors=tuple(models.values()),
        baseline=options.baseline,
        interval=options.interval,
    )
