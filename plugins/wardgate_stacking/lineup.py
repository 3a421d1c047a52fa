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
IN_FULL, IN_BRIEF = "evaluation", "comparators"  # slots


def predictor(options: Options, models: Iterable[api.Model]) -> api.Predictor:
    return api.Predictor(outcome=options.outcome, link="logit", models=tuple(models))


def names(options: Options) -> list[str]:
    """In order of their call on what a small site may release."""
    return [*_in_full(options), WEIGHTED, SIMPLE, *[RATES] * (options.outcome_rates and not options.site_traits)]


def _in_full(options: Options) -> list[str]:
    """The others get only AUCs, which leaves more of what a site may release for these."""
    return [STACKED, OWN, *[TRAITS] * bool(options.site_traits)]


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


def slots(options: Options) -> dict[str, api.Slot]:
    variables = (options.outcome, *options.predictors, options.baseline or options.outcome)
    purposes = {
        IN_FULL: "How well the models predict for the test patients",
        IN_BRIEF: "The AUCs of simpler ways to combine the models, for the test patients",
    }
    size = len(names(options))
    return {slot: api.evaluation.slot(text, variables, size=size, exchanges=(3,)) for slot, text in purposes.items()}


def drafts(stacks: Sequence[Stack], site: str, options: Options) -> dict[str, api.Draft]:
    """Both keep the models' positions, and both have the stacked model, from which differences are taken."""
    models, in_full = at_site(stacks, site, options), _in_full(options)
    others = {name: None if name in in_full[1:] else model for name, model in models.items()}
    return {
        IN_FULL: scores({name: models[name] for name in in_full}, options),
        IN_BRIEF: scores(others, options, brief=True),
    }


def collect(replies: Mapping[str, api.AnalysisReply], options: Options) -> api.evaluation.Evaluation:
    full, brief = (api.evaluation.collect(replies, slot, names(options)) for slot in (IN_FULL, IN_BRIEF))
    others = {site: [sheet for sheet in output.sheets if sheet.model] for site, output in brief.sites.items()}
    joined = {site: one.replace(sheets=(*one.sheets, *others.get(site, ()))) for site, one in full.sites.items()}
    return full.replace(sites=joined)
