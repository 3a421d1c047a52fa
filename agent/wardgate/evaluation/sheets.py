"""Which figures an evaluation gives for one model at one level."""

from collections.abc import Mapping

from wardgate.evaluation import curves
from wardgate.evaluation.results import Estimate, FigureName, Sheet
from wardgate.evaluation.risks import Risks


def named_thresholds(youden: float | None, chosen: tuple[float, ...]) -> dict[str, float]:
    named = {"half": 0.5} | ({} if youden is None else {"youden": youden})
    return named | {f"{risk:g}": risk for risk in sorted(chosen) if risk != 0.5}


def in_full(sheet: Sheet, risks: Risks, thresholds: Mapping[str, float], k: int, *, with_curves: bool) -> Sheet:
    """Adds all that `detail="full"` has beyond the AUC and its differences."""
    figures: dict[FigureName, Estimate | None] = {
        "brier": risks.brier(),
        "pr_auc": risks.average_precision(),
        "mean_prediction": risks.mean(risks.risks).within(0, 1),
        "observed": risks.observed(),
        "intercept": risks.intercept(),
        "slope": risks.slope(),
    }
    sheet = sheet.replace(
        figures=sheet.figures | {name: figure for name, figure in figures.items() if figure},
        thresholds={name: risks.classify(threshold, k) for name, threshold in thresholds.items()},
        bins=curves.bins(risks, k),
    )
    if not with_curves:
        return sheet
    drawn = {
        "roc": curves.roc(risks),
        "calibration": curves.calibration(risks),
        "net_benefit": curves.net_benefit(risks),
    }
    return sheet.replace(curves={name: curve for name, curve in drawn.items() if curve})
