"""The result as tables and figures, as entries of results.json, and as sentences for a paper."""

from typing import Any

from wardgate import api
from wardgate_stacking import lineup
from wardgate_stacking.importance import importance
from wardgate_stacking.meta import RATE
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Stack, Stacked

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
    if result.evaluation.names:
        shown += api.evaluation.blocks(result.evaluation, design, own=result.evaluation.names.index(lineup.OWN))
    else:
        shown.append(api.Text(text="The study has no test part, so the models were not evaluated.", tone="note"))
    return [*shown, _importance(result, labels), _weights(result, labels), *_traits(result, labels)]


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


def _sums_sent(stack: Stack, site: str) -> str:
    return "none" if site not in stack.informed else "every model" if stack.informed[site] > 1 else "their average"


def _weights(result: Stacked, labels: dict[int, str]) -> api.Table:
    rows: list[tuple[str, ...]] = []
    for stack in result.stacks:
        model = stack.stacked()
        rows += [(labels[stack.level],)] * (len(result.stacks) > 1)
        rows += [
            (site, f"{patients:,}", f"{len(forest.roots)}", f"{share:.3f}", _signed(weight), _sums_sent(stack, site))
            for site, patients, forest, share, weight in zip(
                stack.sites, stack.patients, stack.forests, stack.shares, model.weights, strict=False
            )
        ]
        rows.append(("Intercept", "", "", "", _signed(model.intercept), ""))
    return api.Table(
        title="The meta-model",
        columns=("Site's model", "Training patients", "Trees", "Share of patients", "Weight", "Site sent sums on"),
        rows=tuple(rows),
        notes=(
            "The stacked log-odds are the intercept plus each model's log-odds times its weight. Weights start from "
            "the shares, and usually add up to more than 1, because each site's trees are cautious.",
            *["The model also has terms for case mix, which it learned by comparing the sites."]
            * any(stack.case_mix for stack in result.stacks),
            "Only a large site can send sums on every model without one patient weighing too much in them.",
        ),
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
