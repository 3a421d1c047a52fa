"""How figures, levels and validation sets are put into words."""

from collections.abc import Iterable, Sequence

from wardgate.evaluation.results import Estimate, FigureName, SetName
from wardgate.study.design import Design
from wardgate.summaries.formatting import fixed
from wardgate_gate.cohort.criteria import Criterion, Part
from wardgate_gate.models.predictions import is_graded
from wardgate_gate.variables import Category, Variable

NONE = "–"
ROUGH_NOISE = 0.01  # a figure with this much noise gets two decimals, and without an interval it is marked

TITLES: dict[FigureName, str] = {
    "loss": "Mean loss",
    "accuracy": "Accuracy",
    "mse": "Root mean squared error",
    "mean_prediction": "Mean prediction",
    "observed": "Share with the outcome",
    "auc": "AUC",
    "difference": "Difference in AUC",
    "pr_auc": "Precision-recall AUC",
    "brier": "Brier score",
    "intercept": "Calibration intercept",
    "slope": "Calibration slope",
}


def _decimals(estimate: Estimate) -> int:
    return 2 if estimate.noise >= ROUGH_NOISE or abs(estimate.value) >= 10 else 3


def shared_decimals(column: Sequence[Estimate | None]) -> int:
    """For figures that stand under each other: those that the roughest leaves."""
    return min((_decimals(estimate) for estimate in column if estimate), default=3)


def show(estimate: Estimate | None, decimals: int | None = None) -> str:
    """With no more decimals than its noise leaves."""
    if estimate is None:
        return NONE
    is_rough = estimate.noise >= ROUGH_NOISE
    decimals = decimals or _decimals(estimate)
    value, low, high = (fixed(number, decimals) for number in (estimate.value, estimate.low, estimate.high))
    if estimate.se:
        return f"{value} ({low} to {high})"
    return f"≈{value}" if is_rough else value


def level_label(outcome: Variable, level: int | None) -> str:
    if level is None or not isinstance(outcome, Category):
        return "overall"
    has_worse = is_graded(outcome) and level < len(outcome.levels) - 1
    return f"{outcome.levels[level]} or worse" if has_worse else outcome.levels[level]


def validation_sets(design: Design, part: Part, sites: Iterable[str]) -> dict[SetName, list[str]]:
    """The sites of each set that has any. Sites that only evaluate are never mixed with those that trained."""
    inside: SetName = "temporal" if isinstance(getattr(design.split, part, None), Criterion) else "held_out"
    sets: dict[SetName, list[str]] = {inside: [], "external": []}
    external = set(design.evaluate_only)
    for site in sites:
        if part == "train" or design.has_part(site, part):
            sets["external" if site in external else inside].append(site)
    return {name: members for name, members in sets.items() if members}


def set_title(name: SetName, design: Design, part: Part) -> str:
    if name == "temporal":
        return f"Temporal ({getattr(design.split, part).describe(design.variables)})"
    return {"held_out": "Held-out patients", "external": "External sites", "all": "All held-out patients"}[name]
