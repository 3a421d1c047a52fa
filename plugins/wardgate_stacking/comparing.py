"""What a rehearsal adds: the pooled models, the paper's recipe, exact AUCs, and the curve against network size."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wardgate import api
from wardgate_stacking import network_size, paper, variants
from wardgate_stacking.boosting import Trainer
from wardgate_stacking.coding import Coding
from wardgate_stacking.options import PAPER, Options
from wardgate_stacking.pooling import PooledRows
from wardgate_stacking.presenting import level_labels
from wardgate_stacking.stack import Stacked

MAX_QUICK_SIZE = 2_000_000  # training patients × predictors × classes. Past it, the paper's recipe is slow
MATERIAL_AUC, MATERIAL_RISK = 0.005, 0.02  # the second is a share of the observed rate
SET_TITLES = {"held_out": "Held-out patients", "temporal": "Later patients", "external": "External sites", "all": "All"}


def compare(
    result: Stacked,
    sites: Mapping[str, api.Site],
    adapted: Mapping[str, api.Predictor],
    options: Options,
    design: api.Design,
) -> api.Comparison:
    training, test = PooledRows.of(sites, "train", options), PooledRows.of(sites, "test", options)
    first, labels = next(iter(sites.values())), level_labels(options, design)
    differences = _mean_risks(result, training, labels)
    if not len(test.rows):
        return api.Comparison(_opening(differences))
    is_quick = len(training.rows) * len(options.predictors) * (len(labels) + 1) <= MAX_QUICK_SIZE
    with_paper = is_quick if options.paper_comparison is None else options.paper_comparison
    trainer = Trainer(training.rows, options.predictors, first.cohort.k, first.rng)
    recipes = {variants.POOLED: options, variants.POOLED_DEEP: PAPER} if with_paper else {variants.POOLED: options}
    pooled = {
        name: variants.predictor(options, (trainer.fit(options.outcome, level, settings) for level in labels))
        for name, settings in recipes.items()
    }
    models = {
        site: {**variants.at_site(result.stacks, site, options), variants.ADAPTED: adapted.get(site), **pooled}
        for site in sites
    }
    drafts = {site: variants.scores(models[site], options).replace(detail="brief") for site in sites}
    cohorts = {name: site.cohort for name, site in sites.items()}
    exact = api.evaluation.pooled(drafts, cohorts, [*models[first.name]], design)
    differences += _auc_gaps(exact, labels)
    blocks, summary = [*_opening(differences), *exact.blocks()], dict[str, Any](exact_auc=exact.summary())
    if not with_paper:
        note = "Row-level stacking and deep pooled trees were not run. Set paper_comparison = true to add them."
        blocks.append(api.Text(text=note, tone="note"))
    elif found := _papers_aucs(training, test, design, first.rng):
        blocks.append(_papers_table(found, labels))
        for name, aucs in found.items():
            grades = (api.evaluation.level_label(design.variables[options.outcome], level) for level in labels)
            defined = {grade: auc for grade, auc in zip(grades, aucs, strict=True) if auc is not None}
            summary["exact_auc"].setdefault(name, {})[variants.PAPER] = defined
    if options.network_size_draws:
        seed = int(first.rng.integers(2**63))
        curve = network_size.curve(result, training, test, dict(sites), design, seed)
        if curve:
            blocks.append(network_size.figure(curve, SET_TITLES, labels[1], options.network_size_draws))
        summary["network_size"] = curve
    return api.Comparison(blocks, summary)


def _mean_risks(result: Stacked, training: PooledRows, labels: dict[int, str]) -> list[str]:
    """This also shows where the sites that could contribute differ from the rest."""
    sentences = []
    for stack in result.stacks:
        risk = api.modelling.sigmoid(stack.stacked().raw(training.rows)).mean()
        rate = np.mean(training.outcomes >= stack.level)
        if abs(risk - rate) > MATERIAL_RISK * rate:
            sentences.append(
                f"For {labels[stack.level]}, the stacked model's mean risk is {risk:.1%}, and the rate among all the "
                f"training patients is {rate:.1%}."
            )
    return sentences


def _auc_gaps(exact: api.evaluation.Pooled, labels: dict[int, str]) -> list[str]:
    sentences = []
    for level, label in labels.items():
        stacked, pooled = (exact.auc(model, level) for model in (0, exact.evaluation.names.index(variants.POOLED)))
        if stacked is not None and pooled is not None and pooled - stacked > MATERIAL_AUC:
            sentences.append(
                f"For {label}, the stacked model's test AUC is {stacked:.3f}, and that of trees trained on all the "
                f"rows together is {pooled:.3f}."
            )
    return sentences


def _opening(differences: list[str]) -> list[api.Block]:
    if not differences:
        return []
    text = " ".join(["The result differs from what pooling all the eligible rows gives.", *differences])
    return [api.Text(text=text, tone="problem", place="finding")]


def _papers_aucs(
    training: PooledRows, test: PooledRows, design: api.Design, rng: np.random.Generator
) -> dict[str, list[float | None]]:
    """For each validation set, the AUC at each threshold."""
    options = training.options
    coding = Coding(training.rows, options.predictors)
    matrix, fold = coding.matrix(training.rows), training.rows.fold
    masks = {site: training.site == site for site in np.unique(training.site)}
    sites = {site: (matrix[here], training.outcomes[here], fold[here]) for site, here in masks.items()}
    classes = len(design.category(options.outcome, "outcome").levels)
    risks = paper.risks(sites, coding.matrix(test.rows), classes, rng)
    if risks is None:
        return {}
    sets: dict[str, api.Array | bool] = {**test.sets(design), "all": True}
    return {
        name: [test.auc(risks[:, level - 1], level, among) for level in range(1, classes)]
        for name, among in sets.items()
    }


def _papers_table(found: dict[str, list[float | None]], labels: dict[int, str]) -> api.Table:
    sets = [name for name in found if name != "all"]
    rows = []
    for level, label in labels.items():
        aucs = (found[name][level - 1] for name in sets)
        rows.append((label, *("undefined" if auc is None else f"{auc:.3f}" for auc in aucs)))
    note = (
        "Stacking as first published: trees of depth 5 at each site, and more trees on their predictions for a fifth "
        "of the training patients. It sends a row for each of those patients, so no live study can run it."
    )
    columns = ("Outcome", *(SET_TITLES[name] for name in sets))
    title = "AUC of row-level stacking, from all the rows"
    return api.Table(title=title, columns=columns, rows=tuple(rows), notes=(note,))
