"""An evaluation's entries in results.json."""

from typing import Any

from wardgate.evaluation.heterogeneity import across_sites
from wardgate.evaluation.results import MAIN, Estimate, Evaluation, FigureName, Performance
from wardgate.evaluation.wording import level_label, validation_sets
from wardgate.study.design import Design

_COMPARED_ACROSS_SITES: tuple[FigureName, ...] = ("auc", "difference", "intercept", "slope")


def summary(evaluation: Evaluation, design: Design) -> dict[str, Any]:
    """`test_auc` and `test_error` are the first model's, at the sites that could report them."""
    sets, errors = {}, {}
    for name, scored in evaluation.sets.items():
        groups = validation_sets(design, scored.part, evaluation.sites)
        sites = list(evaluation.sites) if name == "all" else groups.get(name, [])
        sets[name] = _entries(evaluation, design, scored, [evaluation.sites[site] for site in sites])
    for site, scored in evaluation.sites.items():
        found = scored.figure("mse" if scored.scaling else "accuracy", MAIN)
        if found:
            errors[site] = round(found.value if scored.scaling else 1 - found.value, 6)
    return {
        "evaluation": {
            "models": list(evaluation.names),
            "sets": sets,
            "sites": {site: _entries(evaluation, design, scored) for site, scored in evaluation.sites.items()},
            "withheld": evaluation.withheld,
        },
        "test_auc": {site: round(auc.value, 6) for site in evaluation.sites if (auc := evaluation.site_auc(site))},
        "test_error": errors,
    }


def _numbers(estimate: Estimate) -> dict[str, float]:
    names = ["value", *(("low", "high") if estimate.se else ()), *(("noise",) if estimate.noise else ())]
    return {name: round(getattr(estimate, name), 6) for name in names}


def _entries(
    evaluation: Evaluation, design: Design, scored: Performance, sites: list[Performance] | None = None
) -> dict[str, Any]:
    """Model → level → figure. A validation set comes with its sites."""
    entries: dict[str, Any] = {}
    behind = {} if sites is None else {"sites": scored.sites}
    for result in scored.results:
        entry: dict[str, Any] = {
            "rmse" if name == "mse" else name: _numbers(figure) | behind for name, figure in result.figures.items()
        }
        for name, table in result.thresholds.items():
            rates = {rate: _numbers(found) for rate, found in table.rates.items()}
            entry[name] = {**rates, "threshold": table.threshold, **table.counts, **behind}
        if result.bins:
            entry["bins"] = [dict(group) | {"risk": round(group.risk, 6)} for group in result.bins]
        if result.curves:
            entry["curves"] = {
                name: curve.model_dump(mode="json", exclude_defaults=True) for name, curve in result.curves.items()
            }
        for name in _COMPARED_ACROSS_SITES:
            between = across_sites(sites or [], name, result.model, result.level)
            if between:
                entry.setdefault("heterogeneity", {})[name] = {
                    "mean": _numbers(between.mean),
                    "tau": round(between.tau, 6),
                    "i2": round(between.i2, 6),
                    "prediction": [round(end, 6) for end in between.prediction],
                    "sites": between.sites,
                }
        by_level = entries.setdefault(evaluation.names[result.model], {})
        by_level[level_label(design.variables[scored.outcome], result.level)] = entry
    return entries
