"""How figures, levels and validation sets are put into words."""

from collections.abc import Iterable
from typing import Literal

from wardgate_gate.scoring.material import is_graded
from wardgate_gate.scoring.sheets import Estimate, Name

from wardgate.methods.design import Design
from wardgate_gate.cohort.criteria import Criterion, Part
from wardgate_gate.variables import Category, Variable

SetName = Literal["held_out", "temporal", "external", "all"]
WITHHELD = "withheld"
NONE = "–"
ROUGH = 0.02  # a figure that was rounded to this step, or a coarser one, is marked

TITLES: dict[Name, str] = {
    "loss": "mean loss",
    "accuracy": "accuracy",
    "mse": "root mean squared error",
    "mean_prediction": "mean prediction",
    "auc": "AUC",
    "difference": "paired difference",
    "pr_auc": "precision-recall AUC",
    "brier": "Brier score",
    "intercept": "calibration intercept",
    "slope": "calibration slope",
    "half": "table at a risk of 0.5",
    "youden": "table at the Youden threshold",
    "bins": "calibration curve",
}


def show(estimate: Estimate | None) -> str:
    """With no more decimals than its rounding left."""
    if estimate is None:
        return WITHHELD
    decimals = 2 if estimate.step >= 0.01 or abs(estimate.value) >= 10 else 3
    value, low, high = (
        f"{round(number, decimals) + 0.0:,.{decimals}f}".replace("-", "−")
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return "≈" * (estimate.step >= ROUGH) + (f"{value} ({low} to {high})" if estimate.se else value)


def level_label(outcome: Variable, level: int | None) -> str:
    if level is None or not isinstance(outcome, Category):
        return "overall"
    return outcome.levels[level] + " or worse" * (is_graded(outcome) and level < len(outcome.levels) - 1)


def validation_sets(design: Design, part: Part, sites: Iterable[str]) -> dict[SetName, list[str]]:
    """The sites of each set that has any. Sites that only evaluate are never mixed with those that trained."""
    inside: SetName = "temporal" if isinstance(getattr(design.split, part, None), Criterion) else "held_out"
    sets: dict[SetName, list[str]] = {inside: [], "external": []}
    external = set(design.evaluate_only)
    for site in sites:
        sets["external" if site in external else inside].append(site)
    if sets["external"] and part == "test" and not design.split.test:
        del sets[inside]  # the sites that trained hold nobody out, so they withheld nothing
    return {name: members for name, members in sets.items() if members}


def set_title(name: SetName, design: Design, part: Part) -> str:
    if name == "temporal":
        return f"Temporal ({getattr(design.split, part).describe(design.variables)})"
    return {"held_out": "Held-out patients", "external": "External sites", "all": "All held-out patients"}[name]
