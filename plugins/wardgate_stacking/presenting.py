"""The result as tables and figures, as entries of results.json, and as sentences for a paper."""

from typing import Any

from wardgate import api
from wardgate_stacking import lineup
from wardgate_stacking.importance import importance
from wardgate_stacking.meta import RATE
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Stacked

MOST_PREDICTORS_SHOWN = 20


def level_labels(options: Options, design: api.Design) -> dict[int, str]:
    outcome = design.category(options.outcome, "outcome")
    levels = range(1, len(outcome.levels))
    return {level: f"{options.outcome}: {api.evaluation.level_label(outcome, level)}" for level in levels}


def blocks(result: Stacked, options: Options, design: api.Design) -> list[api.Block]:
    labels = level_labels(options, design)
    trained = {site for stack in result.stacks for site in stack.sites}
    shown: list[api.Block] = [
        api.Text(
            text=f"The stacked model combines trees from {len(trained)} of the {len(design.sites)} sites. "
            "Every site also gets a copy adapted to its own patients, which stays there."
        )
    ]
    shown += [
        api.Text(
            text=f"No site could release sums for {labels[stack.level]}, so that model is the size-weighted average, "
            "and its risks have not been calibrated.",
            tone="problem",
        )
        for stack in result.stacks
        if not stack.informed
    ]
    bare = sorted({site for s in result.stacks for site, f in zip(s.sites, s.forests, strict=True) if not f.features})
    if bare:
        text = (
            f"{', '.join(bare)} could release no tree that protects small groups, and sent only a rate of the outcome."
        )
        shown.append(api.Text(text=text, tone="problem" if 2 * len(bare) > len(trained) else "note"))
    shown += _ignored(result, options, design)
    if result.evaluation.names:
        shown += api.evaluation.blocks(result.evaluation, design, own=result.evaluation.names.index(lineup.OWN))
    else:
        shown.append(api.Text(text="The study has no test part, so the models were not evaluated.", tone="note"))
    return [*shown, _importance(result, labels), _weights(result, labels), *_traits(result, labels)]


def _ignored(result: Stacked, options: Options, design: api.Design) -> list[api.Text]:
    """A number with a far too wide range has no cut to offer, whatever its effect."""
    used = frozenset[str]().union(*(forest.uses for stack in result.stacks for forest in stack.forests))
    names = [name for name in options.predictors if name not in used and design.variables[name].type == "number"]
    listed = api.summaries.formatting.listed(names, MOST_PREDICTORS_SHOWN)
    text = (
        f"No tree splits on {listed}. That does not show that it has no effect: trees can only cut a number on the "
        "study's grid. If its values crowd into one step, run the study with a narrower range or a finer grid."
    )
    return [api.Text(text=text, tone="problem" if len(names) <= MOST_PREDICTORS_SHOWN else "note")] * bool(names)


def _importance(result: Stacked, labels: dict[int, str]) -> api.Figure:
    panels = []
    for stack in result.stacks:
        top = dict(list(importance(stack.stacked()).items())[:MOST_PREDICTORS_SHOWN])
        bars = api.Bars(x=tuple(100 * share for share in top.values()), y=tuple(range(len(top))), colour=0)
        panels.append(api.Panel(title=labels[stack.level], x_label="Share (%)", y_ticks=tuple(top), marks=(bars,)))
    return api.Figure(
        title="The predictors that the stacked model leans on most",
        panels=tuple(panels),
        caption="Each predictor's share of the differences in log-odds that the trees' splits make. Released trees "
        "hold no counts, so a strong effect in a few patients ranks as high as one in many.",
    )


def _weights(result: Stacked, labels: dict[int, str]) -> api.Table:
    stacks, models = result.stacks, [stack.stacked() for stack in result.stacks]
    patients = {site: int(size) for stack in stacks for site, size in zip(stack.sites, stack.patients, strict=True)}
    weights = [dict(zip(stack.sites, model.weights, strict=False)) for stack, model in zip(stacks, models, strict=True)]
    rows = [
        (
            site,
            f"{size:,}",
            f"{size / sum(patients.values()):.3f}",
            *(_signed(its[site]) if site in its else "–" for its in weights),
            ("none", "the average", "every model")[min(2, max(stack.informed.get(site, 0) for stack in stacks))],
        )
        for site, size in sorted(patients.items(), key=lambda item: -item[1])
    ]
    notes = [
        "The stacked log-odds are the intercept plus each model's log-odds times its weight. Weights start from the "
        "shares. Only a large site can send sums on every model without one patient weighing too much in them."
    ]
    notes += ["The model also has terms for case mix, learned by comparing the sites."] * any(
        s.case_mix for s in stacks
    )
    titles = [f"Weight, {label}" for label in labels.values()] if len(stacks) > 1 else ["Weight"]
    return api.Table(
        title="The meta-model",
        columns=("Site's model", "Training patients", "Share", *titles, "Sent sums on"),
        rows=(*rows, ("Intercept", "", "", *(_signed(model.intercept) for model in models), "")),
        notes=tuple(notes),
    )


def _signed(value: float) -> str:
    return f"{round(value, 3) + 0.0:.3f}".replace("-", "−")


def _traits(result: Stacked, labels: dict[int, str]) -> list[api.Table]:
    names = dict.fromkeys(name for stack in result.stacks for name in stack.trait_effects)
    rows = tuple(
        (name, *(_signed(s.trait_effects[name]) if name in s.trait_effects else "–" for s in result.stacks))
        for name in names
    )
    notes = ["These terms are in the model with site traits, and not in the saved network model, which knows no site."]
    notes += [
        "The outcome rate is a site's log-odds of the outcome, less the network's. A site that sent no model, such as "
        "an external one, gets a fit without it."
    ] * (RATE in names)
    title = "Effects of site traits on the log-odds"
    return [api.Table(title=title, columns=("Trait", *labels.values()), rows=rows, notes=tuple(notes))] * bool(rows)


def summary(result: Stacked, options: Options, design: api.Design) -> dict[str, Any]:
    outcome, entries = design.variables[options.outcome], {}
    for stack in result.stacks:
        model = stack.stacked()
        entries[api.evaluation.level_label(outcome, stack.level)] = {
            "intercept": model.intercept,
            "weights": dict(zip(stack.sites, model.weights.tolist(), strict=False)),
            "models_in_sums": stack.informed,
            "trait_effects": stack.trait_effects,
            "importance": importance(model),
        }
    return {"meta_models": entries, **api.evaluation.summary(result.evaluation, design)}


def methods_text(result: Stacked, options: Options) -> str:
    traits = list(dict.fromkeys(name for stack in result.stacks for name in stack.trait_effects))
    sentences = [
        f"Each site with enough patients in both classes trained up to {options.trees} gradient-boosted trees of depth "
        f"{options.depth} with LightGBM (learning rate {options.learning_rate:g}"
        f"{', with early stopping' * options.early_stopping}), on {len(options.predictors)} predictors.",
        "There was one model for each grade or worse, and their risks were kept in order." * (len(result.stacks) > 1),
        "A logistic meta-model on the sites' log-odds was fitted by one penalised Newton step from their size-weighted "
        "average, from each site's gradient and Hessian, with its own model scored out of fold. These sums were "
        "blurred by about one patient's contribution, and no patient-level prediction left a site.",
        "The same step fitted linear terms for case mix, from differences between the sites' counts of each predictor."
        * any(stack.case_mix for stack in result.stacks),
        f"A second meta-model added site traits: {', '.join(traits)}." * bool(traits),
        "Each site then recalibrated the model to its own patients, and blended in its own trees.",
    ]
    return " ".join(filter(None, sentences))
