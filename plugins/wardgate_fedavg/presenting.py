"""The analysis's part of the report and of results.json."""

from typing import Any

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate_fedavg import coefficients, wording
from wardgate_fedavg.coordinating import WRONG_SHAPE
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import FEDERATED, FINAL_MODELS, OWN, Result

EVENTS_PER_WEIGHT = 10
MAX_SETTLED_CHANGE = 0.1
NONE = "–"
LOCAL = FINAL_MODELS.index("Local only")


def blocks(layout: Layout, result: Result) -> list[api.Block]:
    overview = api.Text(text=wording.overview(layout, result), place="main" if result.final else "finding")
    shown: list[api.Block] = [*_problems(layout, result), overview]
    if result.final:
        shown += ev.blocks(result.final, layout.design, own=LOCAL)
    if not layout.hidden:
        shown.append(coefficients.table(layout, result))
    shown += [*_learning_curve(result), _progress(result), *_site_by_site(layout, result), *_by_round(layout, result)]
    if result.degrees:
        shown.append(_degrees(layout, result))
    return shown + [api.Text(text=note, tone="note") for note in _notes(layout, result)]


def _problems(layout: Layout, result: Result) -> list[api.Text]:
    texts = [
        f"{site} was left out of round {number}, because {WRONG_SHAPE}." for site, number in result.refused.items()
    ]
    if layout.options.uses_noniid_degree and (not result.degrees or len(result.rounds) == 1):
        texts.append("The non-IID degree had no effect. It needs the sites' summaries, and acts from the second round.")
    return [api.Text(text=text, tone="problem") for text in texts]


def _notes(layout: Layout, result: Result) -> list[str]:
    notes = []
    unlearned = coefficients.unlearned(layout, result)
    if unlearned:
        listed = "; ".join(f"{layout.design.label(name)}: {', '.join(levels)}" for name, levels in unlearned.items())
        notes.append(
            "The model could not learn these levels, as `predict` will say. Too few patients had them, or they follow "
            f"from other predictors. {listed}."
        )
    weights = layout.size if layout.hidden else (1 + sum(result.is_learned)) * max(layout.outputs - 1, 1)
    events = min(result.class_sizes, default=result.size)
    if events < EVENTS_PER_WEIGHT * weights:
        who = "training patients in the outcome's rarest class" if result.class_sizes else "training patients"
        notes.append(
            f"There are fewer than {EVENTS_PER_WEIGHT} {who} for each of the model's {weights} parameters. "
            "It may be overfitted, and its coefficients unstable."
        )
    if layout.hidden and result.rounds[result.chosen - 1].trainers:
        notes.append(
            "A network that is made from sites' weights can greatly understate the risk of a rare group. Check the "
            "groups that matter, or use a regression."
        )
    change = result.rounds[-1].change
    if result.stop != "settled" and not layout.hidden and change and change > MAX_SETTLED_CHANGE:
        notes.append(
            f"The last round still changed the predictions by {change:.0%} of their spread. More rounds would bring "
            "the coefficients closer to those of a pooled fit."
        )
    return notes


def _measure(layout: Layout) -> str:
    return "AUC" if isinstance(layout.outcome, api.Category) else "root mean squared error"


def _aucs(result: Result) -> list[ev.Estimate | None]:
    """The chosen round has the final evaluation's, which has less noise."""
    aucs = [result.of_rounds.auc(number) if result.of_rounds else None for number in range(len(result.rounds))]
    if result.final and any(scored.part == "test" for scored in result.final.sets.values()):
        aucs[result.chosen - 1] = result.final.auc()
    return aucs


def _learning_curve(result: Result) -> list[api.Figure]:
    ticks = tuple(str(number) for number in range(1, len(result.rounds) + 1))
    losses = {x: round_.validation_loss for x, round_ in enumerate(result.rounds) if round_.validation_loss is not None}
    aucs = {x: auc for x, auc in enumerate(_aucs(result)) if auc}
    panels = []
    if len(losses) > 1:
        line = api.Line(x=tuple(losses), y=tuple(losses.values()), markers=True)
        # With no room around it, a little noise would look like a plunge.
        room = 0.1 * max(map(abs, line.y)) + 1e-9
        limits = (min(line.y) - room, max(line.y) + room)
        panels.append(
            api.Panel(x_label="Round", y_label="Validation loss", x_ticks=ticks, y_limits=limits, marks=(line,))
        )
    if len(aucs) > 1:
        values, low, high = zip(*((auc.value, auc.low, auc.high) for auc in aucs.values()), strict=True)
        line = api.Line(x=tuple(aucs), y=values, band=(low, high), markers=True)
        panels.append(api.Panel(x_label="Round", y_label="Test AUC, with 95% interval", x_ticks=ticks, marks=(line,)))
    caption = "The federated model. Each figure has its own noise, and test scores decide nothing."
    if not panels:
        return []
    return [api.Figure(title="Learning curve", panels=tuple(panels), caption=caption, place="appendix")]


def _progress(result: Result) -> api.Table:
    rounds = result.rounds
    columns = {
        "Round": [f"{n} (the model)" if n == result.chosen else str(n) for n in range(1, len(rounds) + 1)],
        "Sites": [str(len(round_.sites)) for round_ in rounds],
        "Of those, sent weights": [str(round_.trainers or NONE) for round_ in rounds],
        "Validation loss": [
            NONE if round_.validation_loss is None else f"{round_.validation_loss:.3f}" for round_ in rounds
        ],
        "Test AUC": [ev.show(auc) if auc else NONE for auc in _aucs(result)],
        "Change in predictions": [NONE if round_.change is None else f"{round_.change:.1%}" for round_ in rounds],
    }
    columns = {name: cells for name, cells in columns.items() if set(cells) != {NONE}}
    note = "The change is a share of the spread of the patients' linear predictors."
    return api.Table(
        title="Rounds",
        columns=tuple(columns),
        rows=tuple(zip(*columns.values(), strict=True)),
        notes=(note,) if "Change in predictions" in columns else (),
        place="appendix",
    )


def _cell(evaluation: ev.Evaluation | None, site: str, model: int) -> str:
    if not evaluation or site not in evaluation.sites:
        return NONE
    auc = evaluation.site_auc(site, model)
    if auc:
        return ev.show(auc)
    error = evaluation.sites[site].figure("mse", model)
    return f"{error.value:.3g}" if error else NONE


def _site_by_site(layout: Layout, result: Result) -> list[api.Table]:
    peers = result.of_peers.names if result.of_peers else ()
    rows = []
    for site in layout.design.sites:
        others = [
            _cell(result.final, site, LOCAL) if peer == site else _cell(result.of_peers, site, position)
            for position, peer in enumerate(peers)
        ]
        if any(cell != NONE for cell in others):
            rows.append((site, *others, _cell(result.final, site, 0)))
    table = api.Table(
        title=f"Training site by test site: {_measure(layout)}",
        columns=("Tested at", *(f"Trained at {name}" for name in peers), FEDERATED),
        rows=tuple(rows),
        notes=("A site's model has seen only its own patients. Sites with too few test patients are not listed.",),
        place="appendix",
    )
    return [table] if rows else []


def _by_round(layout: Layout, result: Result) -> list[api.Table]:
    rows: list[tuple[str, ...]] = []
    count = len(result.rounds)
    for site in layout.design.sites:
        federated = [_cell(result.of_rounds, site, model) for model in range(count)]
        own = [_cell(result.of_rounds, site, count + model) for model in range(count)]
        if any(cell != NONE for cell in own):
            cells = zip(own, federated, strict=True)
            rows += [(f"Tested at {site}",), *((str(number), *pair) for number, pair in enumerate(cells, 1))]
    table = api.Table(
        title=f"Rounds by model: test {_measure(layout)}",
        columns=("Round", OWN, FEDERATED),
        rows=tuple(rows),
        notes=("A site's model is local in round 1. After that it is the last federated one, trained further there.",),
        place="appendix",
    )
    return [table] if rows else []


def _degrees(layout: Layout, result: Result) -> api.Table:
    strength = layout.options.noniid_strength or 0
    return api.Table(
        title=f"Non-IID degree from {result.benchmark}, and each site's regularisation",
        columns=("Site", "Degree D", "γ = β·D"),
        rows=tuple((site, f"{degree:.2f}", f"{strength * degree:.2g}") for site, degree in result.degrees.items()),
        place="appendix",
    )


def summary(layout: Layout, result: Result) -> dict[str, Any]:
    entries: dict[str, Any] = {
        "model": layout.options.model,
        "algorithm": layout.options.algorithm,
        "patients": result.size,
        "stopped": result.stop,
        "chosen_round": result.chosen,
        "weights": layout.converted(result.weights, to_study=True).tolist(),
        "units": {name: units.model_dump(exclude_none=True) for name, units in result.units.items()},
        "rounds": [
            {
                "sites": list(round_.sites),
                "validation_loss": round_.validation_loss,
                "test_auc": round(auc.value, 6) if auc else None,
                "weights": layout.converted(round_.weights, to_study=True).tolist(),
            }
            for round_, auc in zip(result.rounds, _aucs(result), strict=True)
        ],
    }
    if not layout.hidden:
        entries["coefficients"] = [
            {"term": found.name, "estimate": found.estimate} | ({"level": found.level} if found.level else {})
            for found in coefficients.coefficients(layout, result.weights, result.references)
        ]
    if result.refused:
        entries["refused"] = result.refused
    if result.degrees:
        entries |= {"benchmark": result.benchmark, "degrees": result.degrees}
    return entries | (dict(ev.summary(result.final, layout.design)) if result.final else {})
