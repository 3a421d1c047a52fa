"""The analysis's part of the report and of results.json."""

from typing import Any, Final

import numpy as np

from wardgate import api
from wardgate.api import counted
from wardgate.api import evaluation as ev
from wardgate_fedavg import coefficients, wording
from wardgate_fedavg.coordinating import MISFIT
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import FEDERATED, FINAL_MODELS, OWN, Result, Round

EVENTS_PER_WEIGHT = 10
FIRST_PEER = 2  # among a round's scored models, after the federated one and the site's own
NONE = "–"
SHOWN: Final = ("auc", "mse")


def blocks(layout: Layout, result: Result) -> list[api.Block]:
    shown: list[api.Block] = [*_problems(layout, result), api.Text(text=wording.overview(layout, result))]
    if result.final:
        shown += ev.blocks(result.final, layout.design, own=FINAL_MODELS.index("Local only"))
    if not layout.hidden:
        shown.append(coefficients.table(layout, result))
    shown += [*_learning_curve(result), _progress(result)]
    if result.rounds[0].test.sites:
        shown += [_site_by_site(layout, result), _rounds_by_model(layout, result)]
    if result.degrees:
        shown.append(_degrees(layout, result))
    return shown + [api.Text(text=note, tone="note") for note in _notes(layout, result)]


def _problems(layout: Layout, result: Result) -> list[api.Text]:
    texts = [f"{site} was left out of round {number}, because {MISFIT}." for site, number in result.refused.items()]
    if layout.options.by_degree and (not result.degrees or len(result.rounds) == 1):
        texts.append("The non-IID degree had no effect. It needs the sites' summaries, and acts from the second round.")
    return [api.Text(text=text, tone="problem") for text in texts]


def _notes(layout: Layout, result: Result) -> list[str]:
    options, notes = layout.options, []
    weights = layout.size if layout.hidden else (1 + np.count_nonzero(result.learned)) * max(layout.outputs - 1, 1)
    classes = [counts for site, counts in result.classes.items() if site in result.patients]
    if len(classes) == len(result.patients):
        events, what = int(np.sum(classes, axis=0).min()), "training patients in the outcome's rarest class"
    else:
        events, what = sum(result.patients.values()), "training patients"
    if events < EVENTS_PER_WEIGHT * weights:
        notes.append(
            f"There are {events:,} {what} for {weights} parameters, or {events / weights:.1f} for each. With fewer "
            f"than {EVENTS_PER_WEIGHT} events per parameter, a model may be overfitted and its coefficients unstable."
        )
    change = result.rounds[-1].change
    if change is not None and len(result.rounds) > 1 and change > max(options.tolerance or 0, 0.05):
        notes.append(
            f"The last round still changed the predictions by {change:.0%} of their spread. More rounds would bring "
            "the coefficients closer to those of a pooled fit."
        )
    if options.algorithm == "mime-lite" and (short := sum(one.gradients < len(one.sites) for one in result.rounds)):
        notes.append(
            f"In {counted(short, 'round')}, a site's gate let its weights leave but not its gradient. "
            "The momentum then came from the other sites, if any."
        )
    return notes


def _measure(layout: Layout) -> str:
    return "AUC" if isinstance(layout.outcome, api.Category) else "root mean squared error"


def _same_sites(reporting: list[set[str]]) -> list[str] | None:
    """Those that reported every round, so that a change of sites does not pass for learning. Failing that, all."""
    some = [sites for sites in reporting if sites]
    return sorted(set.intersection(*some)) or None if some else None


def _loss_sites(result: Result) -> list[str] | None:
    return _same_sites([set(one.validation.reporting("loss")) for one in result.rounds])


def _auc_sites(result: Result) -> list[str] | None:
    return _same_sites([{site for site in one.test.sites if one.test.site_auc(site)} for one in result.rounds])


def _losses(result: Result) -> list[float | None]:
    sites = _loss_sites(result)
    return [one.validation.loss(0, sites) for one in result.rounds]


def _aucs(result: Result) -> list[ev.Estimate | None]:
    sites = _auc_sites(result)
    return [one.test.auc(sites=sites) for one in result.rounds]


def _learning_curve(result: Result) -> list[api.Figure]:
    ticks = tuple(str(number) for number in range(1, len(result.rounds) + 1))
    losses = {at: loss for at, loss in enumerate(_losses(result)) if loss is not None}
    aucs = {at: auc for at, auc in enumerate(_aucs(result)) if auc}
    panels = []
    if len(losses) > 1:
        line = api.Line(x=tuple(losses), y=tuple(losses.values()), markers=True)
        # With no room around it, one step of rounding would look like a plunge.
        room = 0.1 * max(map(abs, line.y)) + 1e-9
        limits = (min(line.y) - room, max(line.y) + room)
        panels.append(
            api.Panel(x_label="Round", y_label="Validation loss", x_ticks=ticks, y_limits=limits, marks=(line,))
        )
    if len(aucs) > 1:
        values, low, high = zip(*((one.value, one.low, one.high) for one in aucs.values()), strict=True)
        line = api.Line(x=tuple(aucs), y=values, band=(low, high), markers=True)
        panels.append(api.Panel(x_label="Round", y_label="Test AUC, with 95% interval", x_ticks=ticks, marks=(line,)))
    caption = "The federated model, at the sites that reported every round, if any did. Test scores decide nothing."
    return [api.Figure(title="Learning curve", panels=tuple(panels), caption=caption)] if panels else []


def _progress(result: Result) -> api.Table:
    columns = {
        "Round": [f"{n}{' (the model)' * (n == result.chosen)}" for n in range(1, len(result.rounds) + 1)],
        "Sites that trained": [str(len(one.sites)) for one in result.rounds],
        "Validation loss": [NONE if loss is None else f"{loss:.3f}" for loss in _losses(result)],
        "Test AUC": [ev.show(auc) if auc else NONE for auc in _aucs(result)],
        "Change in predictions": [
            NONE if one.change is None or not at else f"{one.change:.1%}" for at, one in enumerate(result.rounds)
        ],
    }
    columns = {name: cells for name, cells in columns.items() if set(cells) != {NONE}}
    notes = [
        f"{name}: from {counted(len(sites), 'site')} that could report each of these rounds."
        for name, sites in (("Validation loss", _loss_sites(result)), ("Test AUC", _auc_sites(result)))
        if sites
    ]
    if "Change in predictions" in columns:
        notes.append("The change is a share of the spread of the patients' linear predictors.")
    rows = tuple(zip(*columns.values(), strict=True))
    return api.Table(title="Rounds", columns=tuple(columns), rows=rows, notes=tuple(notes))


def _cells(one: Round, site: str, trained_at: tuple[str, ...]) -> list[str]:
    """At one test site, the score of the model trained at each of the named sites."""
    positions = {name: FIRST_PEER + at for at, name in enumerate(one.peers)} | {site: 1}
    scored = [positions.get(name) if name in one.sites else None for name in trained_at]
    return [NONE if position is None else one.test.cell(site, position) for position in scored]


def _site_by_site(layout: Layout, result: Result) -> api.Table:
    first, final = result.rounds[0], result.final or ev.Evaluation()
    own = [OWN] * (first.peers != first.sites)
    return api.Table(
        title=f"Training site by test site: {_measure(layout)}",
        columns=("Tested at", *own, *(f"Trained at {name}" for name in first.peers), FEDERATED),
        rows=tuple(
            (site, *_cells(first, site, (site,) * len(own) + first.peers), final.cell(site))
            for site in first.test.sites
        ),
        notes=(
            "Each site's model is from the first round, and has seen only that site's patients.",
            *first.test.reasons(SHOWN),
        ),
    )


def _rounds_by_model(layout: Layout, result: Result) -> api.Table:
    peers = result.rounds[0].peers
    rows: list[tuple[str, ...]] = []
    for site in layout.design.sites:
        its = [
            (str(number), *_cells(one, site, peers or (site,)), one.test.cell(site))
            for number, one in enumerate(result.rounds, 1)
        ]
        its = [row for row in its if any(map(str.isdigit, "".join(row[1:])))]
        rows += [(f"Tested at {site}",), *its] if its else []
    return api.Table(
        title=f"Rounds by model: test {_measure(layout)}",
        columns=("Round", *([f"Trained at {name}" for name in peers] or [OWN]), FEDERATED),
        rows=tuple(rows),
        notes=(
            "A site's model is local in round 1. After that it is the last federated model, fine-tuned at that site.",
            "A round with no figure is not listed. Small test parts withhold the scores of models that are much "
            "alike, since their difference would rest on a few patients.",
        ),
    )


def _degrees(layout: Layout, result: Result) -> api.Table:
    strength = layout.options.noniid_strength or 0
    return api.Table(
        title=f"Non-IID degree from {result.benchmark}, and each site's regularisation",
        columns=("Site", "Degree D", "γ = β·D"),
        rows=tuple((site, f"{degree:.2f}", f"{strength * degree:.2g}") for site, degree in result.degrees.items()),
    )


def summary(layout: Layout, result: Result) -> dict[str, Any]:
    entries: dict[str, Any] = {
        "model": layout.options.model,
        "algorithm": layout.options.algorithm,
        "stopped": result.stop,
        "chosen_round": result.chosen,
        "weights": result.weights.tolist(),
        "rounds": [
            {
                "sites": list(one.sites),
                "validation_loss": loss,
                "test_auc": auc.value if auc else None,
                "weights": one.weights.tolist(),
            }
            for one, loss, auc in zip(result.rounds, _losses(result), _aucs(result), strict=True)
        ],
    }
    if not layout.hidden:
        entries["coefficients"] = [
            {"term": one.term, "estimate": one.estimate} | ({"level": one.level} if one.level else {})
            for one in coefficients.coefficients(layout, result, result.weights)
        ]
    if result.refused:
        entries["refused"] = result.refused
    if result.degrees:
        entries |= {"benchmark": result.benchmark, "degrees": result.degrees}
    return entries | (dict(ev.summary(result.final, layout.design)) if result.final else {})
