"""Which figures an evaluation gives for one model at one level."""

from wardgate.evaluation import curves
from wardgate.evaluation.results import Estimate, FigureName, Sheet
from wardgate.evaluation.risks import LARGE_NOISE, Risks


def in_full(sheet: Sheet, risks: Risks, k: int, *, with_curves: bool) -> Sheet:
    """Adds all that `detail="full"` has beyond the AUC, its differences and the thresholds.

    Figures that depend on the shape of the distributions are left out where they would be mostly noise.
    """
    has_shape = risks.noise_share < LARGE_NOISE
    figures: dict[FigureName, Estimate | None] = {
        "brier": risks.brier(),
        "mean_prediction": risks.mean(risks.risks).within(0, 1),
        "observed": risks.observed(),
        "intercept": risks.intercept(),
    }
    if has_shape:
        figures |= {"slope": risks.slope(), "pr_auc": risks.average_precision()}
        sheet = sheet.replace(bins=curves.bins(risks, k))
    if has_shape and with_curves:
        drawn = {
            "roc": curves.roc(risks),
            "calibration": curves.calibration(risks),
            "net_benefit": curves.net_benefit(risks),
        }
        sheet = sheet.replace(curves={name: curve for name, curve in drawn.items() if curve})
    return sheet.replace(figures=sheet.figures | {name: figure for name, figure in figures.items() if figure})
