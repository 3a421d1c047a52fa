"""An evaluation's entries in results.json."""

from typing import Any

from wardgate_gate.scoring.figures import MAIN
from wardgate_gate.scoring.material import levels_of
from wardgate_gate.scoring.sheets import Estimate, FigureName

from wardgate.evaluation.collected import Evaluation
from wardgate.evaluation.combining import rates
from wardgate.evaluation.wording import level_label, validation_sets
from wardgate.methods.design import Design
from wardgate_gate.variables import Variable


def summary(evaluation: Evaluation, design: Design) -> dict[str, Any]:
    """`test_auc` and `test_error` are the first model's, at the sites that could report them."""
    details: dict[str, Any] = {
        "models": list(evaluation.names),
        "sets": {},
        "sites": {},
        "withheld": evaluation.withheld,
    }
    errors = {}
    if first := next(iter(evaluation.sites.values()), None):
        outcome = design.variables[first.outcome]
        for name, sites in validation_sets(design, first.part, evaluation.sites).items():
            details["sets"][name] = _entries(evaluation, outcome, sites)
        for site in evaluation.sites:
            details["sites"][site] = _entries(evaluation, outcome, [site], alone=True)
            if found := evaluation.figure("mse" if first.scaling else "accuracy", MAIN, None, [site]):
                errors[site] = round(found.value if first.scaling else 1 - found.value, 6)
    aucs = {site: found.value for site in evaluation.sites if (found := evaluation.site_auc(site))}
    return {"evaluation": details, "test_auc": aucs, "test_error": errors}


def _numbers(estimate: Estimate) -> dict[str, float]:
    return {name: round(getattr(estimate, name), 6) for name in ("value", "low", "high")[: 3 if estimate.se else 1]}


def _entries(evaluation: Evaluation, outcome: Variable, sites: list[str], *, alone: bool = False) -> dict[str, Any]:
    """Model → level → figure."""
    entries: dict[str, Any] = {}
    for model, label in enumerate(evaluation.names):
        for level in (None, *levels_of(outcome)):
            sheets, entry = evaluation.sheets(model, level, sites).values(), dict[str, Any]()
            names: dict[FigureName, None] = {name: None for sheet in sheets for name in sheet.figures}
            for name in names:
                if found := evaluation.figure(name, model, level, sites):
                    count = {} if alone else {"sites": sum(name in sheet.figures for sheet in sheets)}
                    entry["rmse" if name == "mse" else name] = _numbers(found) | count
            for cut in sorted({cut for sheet in sheets for cut in sheet.tables}):
                tables = [sheet.tables[cut] for sheet in sheets if cut in sheet.tables]
                entry[cut] = {name: _numbers(rate) for name, rate in rates(tables).items() if rate}
                entry[cut] |= dict(tables[0]) if alone else {"sites": len(tables)}
            for sheet in sheets if alone else ():
                entry |= {"bins": [dict(one) for one in sheet.bins]} if sheet.bins else {}
                entry |= {"withheld": sheet.withheld} if sheet.withheld else {}
            if entry:
                entries.setdefault(label, {})[level_label(outcome, level)] = entry
    return entries
