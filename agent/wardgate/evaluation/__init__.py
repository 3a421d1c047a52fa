"""Evaluation, written once for every prediction method. Plugins reach it as `wardgate.api.evaluation`."""

from wardgate_gate.scoring.sheets import Estimate, Interval, ScoresOutput
from wardgate_gate.statistics.scores import Scores

from wardgate.evaluation.collected import Evaluation, collect, slot
from wardgate.evaluation.presenting import blocks
from wardgate.evaluation.summarising import summary
from wardgate.evaluation.ungated import Pooled, local, local_blocks, pooled
from wardgate.evaluation.wording import level_label, show

__all__ = [
    "Estimate",
    "Evaluation",
    "Interval",
    "Pooled",
    "Scores",
    "ScoresOutput",
    "blocks",
    "collect",
    "level_label",
    "local",
    "local_blocks",
    "pooled",
    "show",
    "slot",
    "summary",
]
