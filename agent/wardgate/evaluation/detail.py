"""Which figures an evaluation gives for one model at one level."""

from wardgate.evaluation import curves
from wardgate.evaluation.results import Estimate, FigureName, ModelResult
from wardgate.evaluation.risks import LARGE_NOISE, Risks

_MAX_NOISE = 1.0  # the SD of an intercept's or a slope's


def with_full_detail(result: ModelResult, risks: Risks, k: int, *, with_curves: bool) -> ModelResult:
    """Adds all that `detail="full"` has beyond the AUC, its differences and the thresholds.

    A figure is left out where it would be mostly noise, or where the grid cannot resolve the risks.
    """
    has_shape = risks.noise_share < LARGE_NOISE and risks.can_be_ranked
    figures: dict[FigureName, Estimate | None] = {
        "brier": risks.brier(),
        "mean_prediction": risks.mean(risks.risks).within(0, 1),
        "observed": risks.observed(),
        "intercept": risks.intercept() if risks.is_within_grid else None,
        "slope": risks.slope() if has_shape and risks.is_within_grid else None,
        "pr_auc": risks.average_precision() if has_shape else None,
    }
    kept = {name: figure for name, figure in figures.items() if figure and figure.noise < _MAX_NOISE}
    result = result.replace(figures=result.figures | kept, bins=curves.bins(risks, k) if has_shape else ())
    if not (has_shape and with_curves):
        return result
    drawn = {
        "roc": curves.roc(risks),
        "calibration": curves.calibration(risks) if "slope" in kept else None,
        "net_benefit": curves.net_benefit(risks),
    }
    return result.replace(curves={name: curve for name, curve in drawn.items() if curve})
