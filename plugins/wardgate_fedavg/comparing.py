"""Comparisons that never pass a gate: a site's own, and a rehearsal's with the pooled fit."""

from collections.abc import Mapping

import numpy as np

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate_fedavg import coefficients, local
from wardgate_fedavg.answering import SiteModels, scores
from wardgate_fedavg.imputing import filled, impute
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import FEDERATED, FINAL_MODELS, Result
from wardgate_fedavg.schedule import Schedule

POOLED = "Pooled"
# Larger differences from the pooled fit are material. That of the means is a share of the pooled model's.
MAX_AUC_LOSS, MAX_MEAN_GAP = 0.01, 0.05
MAX_RISK_GAP, RISK_QUANTILE = 0.05, 0.99


def at_site(layout: Layout, result: Result, site: api.Site) -> api.Adapted:
    own, tuned = SiteModels(layout, site).own_and_tuned(result.weights)
    shown: list[api.Block] = []
    part = Schedule(layout).scored_part
    if part:
        draft = scores(layout, part, "full", result.class_sizes, result.weights, own, tuned)
        shown = ev.local_blocks(draft, site.cohort, FINAL_MODELS)
    return api.Adapted(None if tuned is None else coefficients.predictor(layout, result, tuned), shown)


def _all_rows(layout: Layout, cohorts: Mapping[str, api.Cohort]) -> api.Rows:
    parts = [layout.rows_of(cohort) for cohort in cohorts.values()]
    values = {name: np.concatenate([rows.values[name] for rows in parts]) for name in layout.variables}
    return api.Rows.of(layout.design.variables, values)


def pooled_fit(layout: Layout, cohorts: Mapping[str, api.Cohort], rounds: int) -> api.Array:
    """The same model on every eligible training patient of every site, whether or not the site contributed."""
    rows = _all_rows(layout, cohorts)
    fills = impute(layout, rows, min(cohort.k for cohort in cohorts.values())) if layout.imputes else {}
    return local.pooled(layout, filled(rows, fills), rounds)


def _differences(layout: Layout, rows: api.Rows, weights: api.Array, pooled: api.Array) -> list[str]:
    ours, theirs = (layout.predictor(fit).predict(rows) for fit in (weights, pooled))
    if isinstance(layout.outcome, api.Number):
        gap = float(ours.mean() - theirs.mean())
        is_material = abs(gap) > MAX_MEAN_GAP * rows.values[layout.options.outcome].std()
        return [f"its mean prediction is {ours.mean():.3g} against {theirs.mean():.3g}"] if is_material else []
    level = int(np.argmax(np.abs(ours.mean(axis=0) / theirs.mean(axis=0) - 1)))
    mean, pooled_mean, found = ours[:, level].mean(), theirs[:, level].mean(), []
    if abs(mean / pooled_mean - 1) > MAX_MEAN_GAP:
        found.append(f"its mean chance of “{layout.outcome.levels[level]}” is {mean:.1%} against {pooled_mean:.1%}")
    # Two networks can predict equally well and still disagree on single patients.
    gap = float(np.quantile(np.abs(ours - theirs).max(axis=1), RISK_QUANTILE))
    if gap > MAX_RISK_GAP and not layout.hidden:
        found.append(f"the risks of {1 - RISK_QUANTILE:.0%} of patients differ by over {gap:.2f}")
    return found


def _rounds_figure(
    layout: Layout, result: Result, pooled: api.Array, cohorts: Mapping[str, api.Cohort], part: ev.Part
) -> list[api.Figure]:
    if len(result.rounds) < 2 or isinstance(layout.outcome, api.Number):
        return []
    draft = scores(layout, part, "brief", result.class_sizes, pooled, *result.round_weights)
    ticks = tuple(str(number) for number in range(1, len(result.rounds) + 1))
    exact = ev.pooled(dict.fromkeys(cohorts, draft), cohorts, (POOLED, *ticks), layout.design)
    aucs = [auc for auc in map(exact.auc, range(len(ticks) + 1)) if auc is not None]
    if len(aucs) <= len(ticks):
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
    return [api.Figure(title="Each round beside the pooled fit", panels=(panel,), place="appendix")]


def with_pooled(
    layout: Layout, result: Result, sites: Mapping[str, api.Site], adapted: Mapping[str, api.Predictor]
) -> api.Comparison:
    cohorts = {name: site.cohort for name, site in sites.items()}
    weights = pooled_fit(layout, cohorts, len(result.rounds))
    differences = _differences(layout, _all_rows(layout, cohorts), result.weights, weights)
    summary: dict[str, object] = {"pooled_weights": api.rounded(layout.converted(weights, to_study=True)).tolist()}
    shown: list[api.Block] = []
    part = Schedule(layout).scored_part
    if part:
        drafts = {}
        for name, site in sites.items():
            # A site with no model of its own would use the federated one, so every column covers the same patients.
            own = SiteModels(layout, site).kept.trained.get(1, result.weights)
            draft = scores(layout, part, "full", result.class_sizes, result.weights, weights, own)
            drafts[name] = draft.replace(predictors=(*draft.predictors, adapted.get(name, draft.predictors[0])))
        exact = ev.pooled(drafts, cohorts, (FEDERATED, POOLED, *FINAL_MODELS[1:]), layout.design)
        ours, theirs = exact.auc(0), exact.auc(1)
        if ours is not None and theirs is not None and theirs - ours > MAX_AUC_LOSS:
            differences.append(f"its AUC is {ours:.3f} against {theirs:.3f}")
        shown = [*exact.blocks(), *_rounds_figure(layout, result, weights, cohorts, part)]
        summary["comparison"] = exact.summary()
    if not layout.hidden:
        shown.append(coefficients.beside_pooled(layout, result, weights))
    if differences:
        text = f"This model differs from one fitted to all the rows together: {'; '.join(differences)}."
        shown.insert(0, api.Text(text=text, tone="problem", place="finding"))
    return api.Comparison(shown, summary)
