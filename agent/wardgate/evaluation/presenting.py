"""An evaluation as blocks, for the report and the window."""

from collections import Counter

from wardgate.display.blocks import Block, Text
from wardgate.evaluation import forest_plots, plots, tables
from wardgate.evaluation.results import Evaluation
from wardgate.evaluation.view import View
from wardgate.study.design import Design
from wardgate_gate.findings import reason_for
from wardgate_gate.protection.minimum_cell import TOO_FEW
from wardgate_gate.words import counted


def blocks(evaluation: Evaluation, design: Design, *, own: int | None = None) -> list[Block]:
    """The main AUC, the table of AUCs and the calibration curve are marked as findings.

    `own` is the position of each site's own model, over which the first model's gain is then shown.
    """
    reasons = [_reason(rule, sites) for rule, sites in sorted(Counter(evaluation.withheld.values()).items())]
    if not evaluation.sets and not evaluation.sites:
        why = reasons or ["There are too few of them, or too few with each outcome."]
        return [Text(text=" ".join(["The models could not be evaluated on held-out patients.", *why]), tone="note")]
    view = View.of(evaluation, design)
    shown = [
        *(Text(text=text, place="finding") for text in tables.headline_sentences(view)),
        *blocks_of(view, own),
        *forest_plots.by_site(view),
        *forest_plots.gain_over_own(view, own),
        *tables.by_site(view),
    ]
    return [*shown, Text(text=" ".join(reasons), tone="note", place="appendix")] if reasons else shown


def _reason(rule: str, sites: int) -> str:
    why = "too few patients or events are held out there" if rule == TOO_FEW.name else reason_for(rule)
    return f"There are no figures by site for {counted(sites, 'site')}, because {why}."


def blocks_of(view: View, own: int | None = None) -> list[Block]:
    place = "main" if view.exact else "finding"
    return [
        *(table.replace(place=place) for table in tables.headline(view, own)),
        *(block.replace(place=place) if block.kind == "figure" else block for block in plots.roc_and_calibration(view)),
        *tables.calibration(view),
        *plots.decision_curves(view),
        *tables.thresholds(view),
        *tables.overall(view),
    ]
