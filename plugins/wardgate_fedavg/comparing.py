"""Fits and comparisons that never pass a gate: a site's own, and a rehearsal's pooled one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate_fedavg import coefficients, consensus, newton
from wardgate_fedavg.answering import Trainer, descent
from wardgate_fedavg.imputing import impute
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import FEDERATED, FINAL_MODELS, Result, Task
from wardgate_fedavg.schedule import Schedule
from wardgate_fedavg.scoring import scores

POOLED = "Pooled"


def at_site(layout: Layout, result: Result, site: api.Site) -> api.Adapted:
    tuned = Trainer(layout, site).fine_tuned(result.weights)
    part = Schedule(layout).scored_part
    models = (result.weights, site.kept.local if site.kept else None, tuned)
    shown = ev.local_blocks(scores(layout, part, "full", *models), site.cohort, FINAL_MODELS) if part else []
    return api.Adapted(None if tuned is None else layout.predictor(tuned), shown)


def pooled_fit(layout: Layout, cohorts: list[api.Cohort], rounds: int) -> api.Array:
    """The same model on all training rows, with no level merged. A network gets as many epochs as the rounds had."""
    options = layout.options
    parts = [cohort.train.only(*layout.variables).having(options.outcome).first for cohort in cohorts]
    values = {name: np.concatenate([rows.values[name] for rows in parts]) for name in layout.variables}
    sample = api.Sample(
        api.Rows.of(layout.design.variables, values), cohorts[0].k, layout.inputs, options.outcome, layout.link
    )
    sample = sample.filled(impute(sample) if options.missing == "impute" else {})
    start, free = layout.first_weights(), np.ones(layout.size, bool)
    if layout.hidden:
        steps = descent(layout, Task(weights=start), POOLED)
        steps = replace(steps, epochs=steps.epochs * rounds, proximal=0.0)
        return steps.run(sample, layout.blank.with_flat(start), free, np.random.default_rng(options.seed))
    pull = consensus.prior(layout, sample.design.var(axis=0), options.ridge or 0, 1e-6)
    pull += np.diag(len(sample) * (options.weight_decay or 0) * layout.penalised)
    zero = np.zeros(layout.size)
    return newton.minimise(sample, zero, pull, zero, free)


def _exact_curve(
    layout: Layout, result: Result, pooled: api.Array, cohorts: Mapping[str, api.Cohort], part: api.Part
) -> list[api.Figure]:
    """Small sites withhold the scores of most rounds, which a rehearsal can still show."""
    draft = scores(layout, part, "brief", pooled, *(one.weights for one in result.rounds))
    ticks = tuple(str(number) for number in range(1, len(result.rounds) + 1))
    exact = ev.pooled(dict.fromkeys(cohorts, draft), cohorts, (POOLED, *ticks), layout.design)
    aucs = [auc for model in range(len(ticks) + 1) if (auc := exact.auc(model)) is not None]
    if len(ticks) < 2 or len(aucs) <= len(ticks):
        return []
    rounds = tuple(map(float, range(len(ticks))))
    marks = (
        api.Line(label=FEDERATED, x=rounds, y=tuple(aucs[1:]), markers=True),
        api.Line(label=POOLED, x=rounds, y=(aucs[0],) * len(ticks), dashed=True),
    )
    limits = (min(aucs) - 0.03, min(max(aucs) + 0.03, 1))
    panel = api.Panel(
        x_label="Round", y_label=f"AUC on all {part} patients", x_ticks=ticks, y_limits=limits, marks=marks
    )
    return [api.Figure(title="Each round beside the pooled fit", panels=(panel,))]


def with_pooled(
    layout: Layout, result: Result, sites: Mapping[str, api.Site], adapted: Mapping[str, api.Predictor]
) -> api.Comparison:
    cohorts = {name: site.cohort for name, site in sites.items()}
    weights = pooled_fit(layout, list(cohorts.values()), len(result.rounds))
    shown: list[api.Block] = [] if layout.hidden else [coefficients.beside_pooled(layout, result, weights)]
    if not (part := Schedule(layout).scored_part):
        return api.Comparison(shown, {"pooled_weights": weights.tolist()})
    shared = scores(layout, part, "full", result.weights, weights)
    federated = shared.predictors[0]
    own = {name: site.kept.local for name, site in sites.items() if site.kept}
    local = {name: layout.predictor(weights) for name, weights in own.items() if weights is not None}
    # A site with no model of its own would use the federated one, so every column covers the same patients.
    drafts = {
        name: shared.replace(
            predictors=(
                *shared.predictors,
                local.get(name, federated),
                adapted.get(name, federated),
            )
        )
        for name in sites
    }
    exact = ev.pooled(drafts, cohorts, (FEDERATED, POOLED, *FINAL_MODELS[1:]), layout.design)
    note = api.Text(text="A site with no model of its own is scored with the federated one in its place.", tone="note")
    notes = [] if len(local) == len(sites) else [note]
    return api.Comparison(
        [*exact.blocks(), *notes, *_exact_curve(layout, result, weights, cohorts, part), *shown],
        {"pooled_weights": weights.tolist(), "comparison": exact.summary()},
    )
