"""The result as tables and figures, as entries of results.json, and as sentences for a paper."""

from collections.abc import Mapping, Sequence
from typing import Any

from wardgate import api
from wardgate.api.formatting import counted, fixed, listed
from wardgate_stacking import variants
from wardgate_stacking.importance import importance
from wardgate_stacking.meta import RATE
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Stack, Stacked
from wardgate_stacking.terms import Term

MAX_SHOWN = 20  # predictors


def level_labels(options: Options, design: api.Design) -> dict[int, str]:
    outcome, name = design.category(options.outcome, "outcome"), design.label(options.outcome)
    return {level: f"{name}: {api.evaluation.level_label(outcome, level)}" for level in range(1, len(outcome.levels))}


def blocks(result: Stacked, options: Options, design: api.Design) -> list[api.Block]:
    labels, evaluation = level_labels(options, design), result.evaluation
    shown: list[api.Block] = [_contributions(result, design), *_problems(result, options, design)]
    if not evaluation.names:
        shown.append(api.Text(text="The models were not evaluated on test patients.", tone="note"))
    else:
        own = evaluation.names.index(variants.OWN) if variants.OWN in evaluation.names else None
        shown += api.evaluation.blocks(evaluation, design, own=own)
    tables = [*_traits(result, labels), _weights(result, labels), *_terms(result, labels, design)]
    return [*shown, _importance(result, labels, design), *tables]


def _contributions(result: Stacked, design: api.Design) -> api.Text:
    with_trees = {site for stack in result.stacks for site in stack.sites}
    with_sums = {site for stack in result.stacks for site in stack.informed}
    fitted = f"fitted to the patients of {len(with_sums)} of the {len(design.sites)} sites"
    if with_trees:
        text = f"The stacked model combines trees from {counted(len(with_trees), 'site')}, and was {fitted}."
    else:
        text = f"No site was large enough to send trees, so the model is a penalised logistic regression, {fitted}."
    return api.Text(text=f"{text} Every site also gets a copy adapted to its own patients, which stays there.")


def _problems(result: Stacked, options: Options, design: api.Design) -> list[api.Text]:
    labels, found = level_labels(options, design), []
    for stack in result.stacks:
        if not stack.converged:
            text = f"The fit for {labels[stack.level]} had not settled when the study ended, so its risks are rough."
            found.append(api.Text(text=text, tone="problem"))
    unlearned = [
        f"{design.label(name)} = {level}" if level else design.label(name)
        for stack in result.stacks
        for name, levels in stack.not_learned.items()
        for level in levels or ("",)
    ]
    unlearned = list(dict.fromkeys(unlearned))
    if unlearned:
        text = (
            f"The model could not learn {listed(unlearned, MAX_SHOWN)}. No tree sets it "
            "apart, and it has too few patients for a term, or is not in case_mix. It may still have an effect."
        )
        found.append(api.Text(text=text, tone="problem" if len(unlearned) <= MAX_SHOWN else "note"))
    used = frozenset[str]().union(*(forest.uses for stack in result.stacks for forest in stack.forests))
    numbers = [name for name in options.predictors if design.variables[name].type == "number"]
    unused = [design.label(name) for name in numbers if name not in used]
    if used and unused:
        text = (
            f"No tree splits on {listed(unused, MAX_SHOWN)}. Trees can only cut a number on "
            "the study's grid. If its values crowd into one step, run the study with a narrower range or a finer grid."
        )
        found.append(api.Text(text=text, tone="problem" if len(unused) <= MAX_SHOWN else "note"))
    return found


def _importance(result: Stacked, labels: dict[int, str], design: api.Design) -> api.Figure:
    panels = []
    for stack in result.stacks:
        top = dict(list(importance(stack.stacked(), design).items())[:MAX_SHOWN])
        bars = api.Bars(x=tuple(100 * share for share in top.values()), y=tuple(range(len(top))), colour=0)
        ticks = tuple(map(design.label, top))
        panels.append(api.Panel(title=labels[stack.level], x_label="Share (%)", y_ticks=ticks, marks=(bars,)))
    return api.Figure(
        title="The predictors that the stacked model leans on most",
        panels=tuple(panels),
        caption="Each predictor's share of the differences in log-odds that the trees and terms make. Released trees "
        "hold no counts, so a strong effect in a few patients ranks as high as one in many.",
    )


def _weights(result: Stacked, labels: dict[int, str]) -> api.Table:
    stacks, models = result.stacks, [stack.stacked() for stack in result.stacks]
    patients = {site: int(size) for stack in stacks for site, size in zip(stack.sites, stack.patients, strict=True)}
    weights = [dict(zip(stack.sites, model.weights, strict=False)) for stack, model in zip(stacks, models, strict=True)]
    by_size = sorted(patients, key=lambda site: -patients[site])
    rows = [(site, f"{patients[site]:,}", *_cells(site, weights)) for site in by_size]
    note = (
        "The stacked log-odds add up the intercept, each site's trees times their weight, and the predictors' terms. "
        "Weights start from the sites' shares of these patients, whose numbers carry noise."
    )
    titles = [f"Weight, {label}" for label in labels.values()] if len(stacks) > 1 else ["Weight"]
    return api.Table(
        title="The meta-model",
        columns=("Site's trees", "Training patients", *titles),
        rows=(*rows, ("Intercept", "", *(fixed(model.intercept, 3) for model in models))),
        notes=(note,),
        place="appendix",
    )


def _term_values(stack: Stack) -> dict[Term, float]:
    network = stack.meta.terms if stack.meta else None
    if not network:
        return {}
    pairs = zip(network.inputs, network.layers[0].weights[0].tolist(), strict=True)
    return {term: value for term, value in pairs if isinstance(term, api.Value | api.Level)}


def _term_label(term: Term, name: str, design: api.Design) -> str:
    if isinstance(term, api.Level):
        return f"{name} = {term.level}" if term.level else f"{name} missing"
    number = design.number(term.variable, "predictors")
    origin, spread = term.units(number)
    within = f", from {origin - term.limit * spread:g} to {origin + term.limit * spread:g}" if term.limit else ""
    return f"{name}, per {f'{spread:g} {number.unit}'.strip()} above {origin:g}{within}"


def _terms(result: Stacked, labels: dict[int, str], design: api.Design) -> list[api.Table]:
    values = [_term_values(stack) for stack in result.stacks]
    rows = tuple(
        (_term_label(term, design.label(term.variable), design), *_cells(term, values))
        for term in dict.fromkeys(term for at_threshold in values for term in at_threshold)
    )
    note = "Each is added to the log-odds. They correct what the trees already predict, and are not odds ratios."
    title, columns = "The predictors' terms in the meta-model", ("Term", *labels.values())
    return [api.Table(title=title, columns=columns, rows=rows, notes=(note,), place="appendix")] if rows else []


def _cells(key: object, by_threshold: Sequence[Mapping[Any, float]]) -> list[str]:
    return [fixed(values[key], 3) if key in values else "–" for values in by_threshold]


def _traits(result: Stacked, labels: dict[int, str]) -> list[api.Table]:
    names = dict.fromkeys(name for stack in result.stacks for name in stack.trait_effects)
    rows = tuple((name, *_cells(name, [stack.trait_effects for stack in result.stacks])) for name in names)
    notes = ["These terms are in the model with site traits, and not in the saved network model, which knows no site."]
    if RATE in names:
        notes.append(
            "The outcome rate is a site's log-odds of the outcome, less the network's. A site that sent no trees, such "
            "as an external one, gets a fit without it."
        )
    title, columns = "Effects of site traits on the log-odds", ("Trait", *labels.values())
    return [api.Table(title=title, columns=columns, rows=rows, notes=tuple(notes))] if rows else []


def summary(result: Stacked, options: Options, design: api.Design) -> dict[str, Any]:
    outcome, entries = design.variables[options.outcome], {}
    for stack in result.stacks:
        model = stack.stacked()
        entries[api.evaluation.level_label(outcome, stack.level)] = {
            "intercept": model.intercept,
            "weights": dict(zip(stack.sites, model.weights.tolist(), strict=False)),
            "models_in_sums": stack.informed,
            "trait_effects": stack.trait_effects,
            "terms": {_term_label(term, term.variable, design): value for term, value in _term_values(stack).items()},
            "not_learned": stack.not_learned,
            "importance": importance(model, design),
        }
    evaluation = api.evaluation.summary(result.evaluation, design)
    return {"meta_models": entries, "patients": result.patients or None, **evaluation}


def methods_text(result: Stacked, options: Options) -> str:
    traits = list(dict.fromkeys(name for stack in result.stacks for name in stack.trait_effects))
    sentences = []
    if any(stack.forests for stack in result.stacks):
        stopping = ", with early stopping" if options.early_stopping else ""
        sentences.append(
            f"Each site with enough patients in both classes grew up to {options.trees} gradient-boosted trees of "
            f"depth {options.depth} on {len(options.predictors)} predictors (learning rate {options.learning_rate:g}"
            f"{stopping}). LightGBM chose the splits on 40% of its training patients, and the leaves were fitted to "
            "all of them, with noise. A logistic meta-model combined the sites' log-odds, with each site's own "
            "scored out of fold."
        )
    if any(_term_values(stack) for stack in result.stacks):
        sentences.append("The logistic model had a linear term for a number and a term for each level of a category.")
    sentences.append(
        "It was fitted under Student's t priors, from the sum of the sites' gradients and Hessians, with noise. "
        "No patient-level prediction left a site."
    )
    if len(result.stacks) > 1:
        sentences.append("There was one model for each grade or worse, and their risks were kept in order.")
    if traits:
        sentences.append(f"A second meta-model added site traits: {', '.join(traits)}.")
    return " ".join([*sentences, "Each site then recalibrated the model to its own patients."])
