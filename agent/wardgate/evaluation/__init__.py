"""Evaluation, written once for every prediction method. Plugins reach it as `wardgate.api.evaluation`.

A method calls `slots` in its plan, `drafts` at each site, and `collect` on the replies. `blocks` and `summary` show the
`Evaluation`. `local` and `pooled` give exact figures from rows. docs/methods/evaluation.md has an example.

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
