"""Evaluation, written once for every prediction method. Plugins import `wardgate.api.evaluation` as `ev`.

    slots |= ev.slots("test", "How well the models predict", variables, size=2, exchanges=(3,))  # plan
    scores = ev.Scores(part="test", outcome=outcome, predictors=(network, own), shares=task.shares)
    drafts |= ev.drafts("test", scores, site.name, design)                      # answer, at every site
    evaluation = ev.collect(replies, "test", ["Network", "Own model"], design)  # combine
    ev.blocks(evaluation, design, own=1)                                        # present
    ev.summary(evaluation, design)                                              # summarise
    ev.local_blocks(scores, cohort, names)                                      # adapt: exact, from the rows
    ev.pooled(scores_by_site, cohorts, names, design).blocks()                  # compare: likewise

The fields of `Scores`:

- `predictors`: as many at every site. For None, the first stands in, in a total.
- `detail`: "full"; "brief" for AUCs; "loss" for a stop rule, which reads `evaluation.loss_difference(1)`.
- `main`: False for a round on the way.
- `shares` and `spread`: the outcome's share at each level, and the logits' SD, the same at every site. Without
  `shares`, a rare outcome's AUC is several times noisier.
- `thresholds`: up to eight risks to classify at.

With `by_site=False`, `drafts` sends a site's own sums only where there is no total. `slot` gives a slot by site alone.
`fit_logistic` fits a small penalised logistic regression, as for recalibration.

The gate's sums go through `sums`, `denoising` and `noisy`, and rows through `exact`. Both ways end in `risks`.
"""

from wardgate.evaluation.collecting import collect, drafts, slot, slots
from wardgate.evaluation.presenting import blocks
from wardgate.evaluation.recalibration import fit_logistic
from wardgate.evaluation.results import Estimate, Evaluation, Interval
from wardgate.evaluation.summarising import summary
from wardgate.evaluation.ungated import Pooled, local, local_blocks, pooled
from wardgate.evaluation.wording import level_label, show
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.statistics.evaluation import Scores, ScoresOutput

__all__ = [
    "Estimate",
    "Evaluation",
    "Interval",
    "Part",
    "Pooled",
    "Scores",
    "ScoresOutput",
    "blocks",
    "collect",
    "drafts",
    "fit_logistic",
    "level_label",
    "local",
    "local_blocks",
    "pooled",
    "show",
    "slot",
    "slots",
    "summary",
]
