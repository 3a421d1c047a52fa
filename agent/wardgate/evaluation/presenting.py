"""An evaluation as blocks, for the report and the window."""

from wardgate.blocks import Block, Text
from wardgate.evaluation import plots, tables
from wardgate.evaluation.collected import Evaluation
from wardgate.evaluation.view import View
from wardgate.methods.design import Design


def blocks(evaluation: Evaluation, design: Design, *, own: int | None = None) -> list[Block]:
    """`own` is the position of each site's own model, over which the first model's gain is then shown."""
    if not evaluation.sites:
        reasons = evaluation.reasons() or ("No site sent any figures.",)
        return [Text(text=" ".join(["The models could not be evaluated on held-out patients.", *reasons]), tone="note")]
    return blocks_of(View.of(evaluation, design), own)


def blocks_of(view: View, own: int | None = None) -> list[Block]:
    return [
        *tables.models_by_set(view),
        *tables.differences(view),
        *(() if own is None else plots.gain_over_own(view, own)),
        *plots.calibration_curves(view),
        *tables.calibration(view),
        *tables.thresholds(view),
        *tables.overall(view),
        *(() if view.exact else tables.by_site(view)),
        *tables.withheld(view),
    ]
