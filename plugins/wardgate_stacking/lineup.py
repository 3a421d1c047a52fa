"""The models that are evaluated side by side, in the same positions at every site."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wardgate import api
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Stack

STACKED, OWN, TRAITS = "Stacked model", "Local model", "Stacked with site traits"
WEIGHTED, SIMPLE = "Size-weighted average", "Simple average"
ADAPTED, POOLED, POOLED_DEEP = "Adapted at each site", "Pooled", "Pooled, with deep trees"
PAPER = "Row-level stacking"
RATES, ADAPTED_HERE = "Stacked with site outcome rates", "Adapted to this site"


def predictor(options: Options, models: Iterable[api.Model]) -> api.Predictor:
    return api.Predictor(outcome=options.outcome, link="logit", models=tuple(models))


def names(options: Options) -> list[str]:
    """In order of their call on what a small site may release."""
    return [STACKED, OWN, WEIGHTED, SIMPLE, *([TRAITS] if options.site_traits else [RATES] * options.outcome_rates)]


def at_site(stacks: Sequence[Stack], site: str, options: Options) -> dict[str, api.Predictor | None]:
    """A site has a model of its own only if it could fit every threshold."""
    own = [forest for stack in stacks if (forest := stack.own(site))]
    models: dict[str, Sequence[api.Model]] = {
        STACKED: [stack.stacked() for stack in stacks],
        OWN: own if len(own) == len(stacks) else [],
        WEIGHTED: [stack.blend(stack.shares) for stack in stacks],
        SIMPLE: [stack.blend(np.full(len(stack.sites), 1 / len(stack.sites))) for stack in stacks],
        **dict.fromkeys((TRAITS, RATES), tuple(stack.at_site(site) for stack in stacks)),
    }
    return {name: predictor(options, models[name]) if models[name] else None for name in names(options)}


def scores(
    models: Mapping[str, api.Predictor | None], options: Options, *, brief: bool = False
) -> api.evaluation.Scores:
    return api.evaluation.Scores(
        part="test",
        outcome=options.outcome,
        predictors=tuple(models.values()),
        detail="brief" if brief else "full",
        baseline=options.baseline,
        interval=options.interval,
    )
