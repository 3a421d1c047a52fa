"""The entries in results.json, and the paragraph for a paper."""

from typing import Any

from wardgate.api.formatting import counted
from wardgate_survival.cox_rounds import MAX_WEIGHT, CoxModels
from wardgate_survival.messages import Curve, Model, Points, Result
from wardgate_survival.presenting import spell_time


def _points(points: Points, name: str = "survival") -> list[dict[str, Any]]:
    return [
        {"time": point.time, name: point.estimate, "low": point.low, "high": point.high, "exact": point.exact}
        for point in points
    ]


def _group(curve: Curve, result: Result) -> dict[str, Any]:
    difference = result.curves.differences.get(curve.label)
    return {
        "patients": curve.patients,
        "events": curve.events,
        "median": dict(zip(("estimate", "low", "high"), curve.median, strict=True)),
        "survival_at": _points(curve.at_times),
        "restricted_mean": curve.restricted_mean and curve.restricted_mean.model_dump(),
        "restricted_mean_difference": difference and difference.model_dump(),
        "at_risk": dict(zip((f"{time:g}" for time in result.curves.at_risk_times), curve.at_risk, strict=False)),
    }


def _model(model: Model) -> dict[str, Any]:
    keys = {"coefficients", "tests", "thin", "subgroups", "distance", "subgroup_distances", "exact"}
    fields = model.model_dump(mode="json", include=keys)
    tests = [test.replace(term=test.term or "(all)").model_dump() for test in model.proportional]
    return fields | {"proportional_hazards": tests, "not_estimated": model.held}


def summarise(result: Result) -> dict[str, Any]:
    """With several causes, the keys at the top are of the last, and `causes` has each one's."""
    curves, causes = result.curves, result.causes
    of_cause: dict[str, dict[str, Any]] = {cause: {"coefficients": [], "log_rank": None} for cause in causes}
    for model in result.models:
        of_cause[model.cause] |= _model(model)
    for cause, test in result.log_rank.items():
        of_cause[cause]["log_rank"] = test.model_dump()
    summary = of_cause[causes[-1]] | {
        "exact": all(model.exact for model in result.models)
        if result.models
        else all(curve.has_exact_events for curve in curves.groups),
        "curves": {curve.label: _points(curve.steps) for curve in curves.groups},
        "smooth_curves": {curve.label: _points(curve.smooth) for curve in curves.groups if curve.smooth},
        "groups": {curve.label: _group(curve, result) for curve in curves.groups},
        "restricted_mean_until": curves.mean_until,
        "predicts_by": result.predicts_by,
    }
    everyone = curves.overall or curves.groups[0]
    if everyone.has_exact_events or not summary["exact"]:  # a report takes the count to be as exact as the analysis
        summary["patients"] = everyone.patients
    if curves.overall:
        summary["overall"] = _group(curves.overall, result) | {"curve": _points(curves.overall.steps)}
    if result.treatment:
        summary["treatment_model"] = [coefficient.model_dump() for coefficient in result.treatment]
    if len(causes) > 1:
        for at, cause in enumerate(causes):
            of_cause[cause]["incidence"] = {
                curve.label: _points(curve.incidence[at], "incidence") for curve in curves.groups if curve.incidence
            }
        summary["causes"] = of_cause
    return summary


def methods_text(cox: CoxModels, result: Result) -> str:
    options, label, curves = cox.options, cox.design.label, result.curves
    source = "masked totals" if result.in_totals else "sums, with noise added,"
    sentences = [
        f"Survival was estimated by the life-table method from the {source} of {counted(result.sites, 'site')}, "
        f"for patients with complete data, in steps of at least {curves.k} events. "
        "Intervals use Greenwood's variance on the log-log scale, with the variance of the privacy noise added."
    ]
    if options.entry:
        sentences.append(f"Patients were at risk from {label(options.entry)}.")
    if options.horizon:
        sentences.append(f"Follow-up was censored at {spell_time(cox, options.horizon)}.")
    smooth = [curve.label for curve in curves.groups if curve.smooth]
    if smooth:
        sentences.append(f"With few events ({', '.join(smooth)}), the hazard was smoothed by a natural spline.")
    if len(result.causes) > 1:
        sentences.append("Cumulative incidence is Aalen and Johansen's, and hazards are cause-specific.")
    if result.log_rank:
        sentences.append("Groups were compared by the log-rank test (Cox's score test), stratified by site.")
    if result.models:
        terms = ", ".join(map(cox.terms[0].title, cox.terms[0].terms))
        if options.baseline == "shared":
            sentences.append(
                f"Hazard ratios for {terms} are from a proportional hazards model, with one natural "
                "spline of the log baseline hazard for all sites."
            )
        else:
            sentences.append(
                f"Hazard ratios for {terms} are from Cox regression stratified by site, with Efron's method for ties."
            )
    if result.treatment:
        balanced = ", ".join(map(cox.treatment_terms.title, cox.treatment_terms.terms))
        sentences.append(
            f"That model, but not the curves, was weighted by the inverse probability of treatment "
            f"given {balanced}, capped at {MAX_WEIGHT}, with robust errors."
        )
    if any(model.proportional for model in result.models):
        sentences.append("Proportional hazards were checked by Grambsch and Therneau's score test.")
    if options.subgroups:
        sentences.append("Effects in subgroups come from interaction terms.")
    return " ".join(sentences)
