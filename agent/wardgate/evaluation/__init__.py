"""Evaluation, written once for every prediction method. Plugins reach it as `wardgate.api.evaluation`.

    from wardgate.api import evaluation as ev

    # plan: a slot by site, and one for the network's total
    slots |= ev.slots("test", "How well the models predict", variables, size=2, exchanges=(3,))

    # answer: at every site, even one with no patients in the part
    scores = ev.Scores(part="test", outcome=outcome, predictors=(network, own), shares=task.shares)
    drafts |= ev.drafts("test", scores, site.name, design)

    # combine: an Evaluation is a Record, for the method's Result
    evaluation = ev.collect(replies, "test", ["Network", "Own model"], design)
    evaluation.auc(), evaluation.site_auc(site), evaluation.loss()

    ev.blocks(evaluation, design, own=1)                # present
    ev.summary(evaluation, design)                      # summarise
    ev.local_blocks(scores, site.cohort, names)         # adapt: exact, and stays at the site
    ev.pooled(scores_by_site, cohorts, names, design)   # compare: exact, with .blocks(), .summary() and .auc()

Models go by position, and the others are compared with the first. `None` is a model that a site lacks, and in the
total the first stands in for it. Every site must give as many positions, and the same `shares` and `spread`.

`shares` are the outcome's noisy shares (or counts) by level, from an earlier exchange. They centre the sums on the
risks. Give them for a category: without them a rare outcome's AUC has several times the noise.
`Scores(thresholds=(0.1, 0.2))` are risks to classify at, besides 0.5 and Youden's.

Each model that is scored on a part gets more noise than the one before, so score few. The first model of a draft is a
main result, and goes ahead of the others. Give `main=False` for anything else, such as a round on the way.

A stop rule drafts `Scores(part="validation", predictors=(latest, best), detail="loss", …)` with
`ev.drafts(…, by_site=False)`. Then `evaluation.loss()` is the latest loss, and `evaluation.loss_difference(1)` is the
best model's loss less the latest's, paired and far less noisy. Its `noise` is the noise's SD.
"""

from wardgate.evaluation.collecting import collect, drafts, slot, slots
from wardgate.evaluation.presenting import blocks
from wardgate.evaluation.results import Estimate, Evaluation, Interval
from wardgate.evaluation.summarising import summary
from wardgate.evaluation.ungated import Pooled, local, local_blocks, pooled
from wardgate.evaluation.wording import level_label, show
from wardgate_gate.statistics.evaluation import Scores, ScoresOutput

__all__ = [
    "Estimate",
    "Evaluation",
    "Interval",
    "Pooled",
    "Scores",
    "ScoresOutput",
    "blocks",
    "collect",
    "drafts",
    "level_label",
    "local",
    "local_blocks",
    "pooled",
    "show",
    "slot",
    "slots",
    "summary",
]
