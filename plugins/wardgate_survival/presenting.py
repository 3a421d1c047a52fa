"""A survival analysis's section of the report."""

import math
from collections.abc import Iterator, Sequence

from wardgate import api
from wardgate.api import modelling
from wardgate.api.formatting import p_value
from wardgate_survival.cox_rounds import CoxModels
from wardgate_survival.figures import curve_figure
from wardgate_survival.messages import Curve, Interval, Model, Points, Result

_MEASURE = "hazard ratio"
_FAR = 0.1  # standard errors from converged


def present(cox: CoxModels, result: Result) -> list[api.Block]:
    blocks: list[api.Block] = [api.Text(text=text, tone="problem") for text in _problems(result)]
    blocks.append(api.Text(text=_finding(cox, result), place="finding"))
    if any(curve.steps for curve in result.curves.groups):
        blocks += [curve_figure(cox.options, cox.design, result), _summary_table(cox, result)]
    for model in result.models:
        blocks += _model_blocks(cox, model, f" for {model.cause}" if len(result.causes) > 1 else "")
    if result.treatment:
        rows = modelling.lines(cox.treatment_terms, result.treatment, thin=result.unbalanced)
        title = f"The model behind the weights: {cox.design.label(cox.exposure)}"
        blocks.append(modelling.coefficient_table(title, "odds ratio", rows, ratio=True, place="appendix"))
    if result.predicts_by:
        text = f"The model file gives the risk by {spell_time(cox, result.predicts_by)} at an average site."
        blocks.append(api.Text(text=text, tone="note"))
    return blocks


def spell_time(cox: CoxModels, time: float) -> str:
    return f"{time:,g} {cox.design.number(cox.options.time, 'time').unit}".strip()


def _problems(result: Result) -> Iterator[str]:
    for curve in result.curves.groups:
        if not curve.steps:
            yield f"There is no curve for {curve.label}: too few of its patients or events could be counted."
        elif curve.is_partial:
            yield (
                f"The curve for {curve.label} lacks a site that had too few events to release alone, so it may "
                "overstate the risk. With three sites or more besides the coordinator's, every patient counts."
            )
        if curve.starts_at > 0:
            yield (
                f"Too few of {curve.label} had entered before {curve.starts_at:g}, so its curve is of those who were "
                "still free of the event then."
            )
    if result.unbalanced:
        yield f"The weights do not balance {', '.join(result.unbalanced)}, which too few patients have."
    for model in result.models:
        of_cause = f" of {model.cause}" if len(result.causes) > 1 else ""
        if model.distance > _FAR:
            yield (
                f"The Cox model{of_cause} did not converge. A predictor may be very skewed, or decide the outcome: "
                "use bands of it, or leave it out."
            )
        for name in (name for name, distance in model.subgroup_distances.items() if distance > _FAR):
            yield f"The effects{of_cause} in the subgroups of {name} did not converge. Use broader levels of it."
        for label in (label for label, note in model.held.items() if note == "reference"):
            yield (
                f"In the Cox model{of_cause}, {label} is the reference, because almost nobody has the first level. "
                "Anyone in that level is counted with it. Check the sites' codes, or put a common level first."
            )
        if model.partial:
            yield (
                f"Some sums of the Cox model{of_cause} lack a site that had too few events. Use broader levels, or "
                "three sites or more."
            )


def _count(count: int | None, k: int) -> str:
    return f"<{k}" if count is None else f"{count:,}"


def _finding(cox: CoxModels, result: Result) -> str:
    curves, sentences = result.curves, []
    everyone = curves.overall or curves.groups[0]
    about = "" if everyone.has_exact_events else "about "
    events = f"fewer than {curves.k}" if everyone.events is None else f"{about}{everyone.events:,}"
    sentences.append(f"There were {events} events among {_count(everyone.patients, curves.k)} patients.")
    for model in result.models:
        rows = [
            line
            for line in modelling.lines(cox.terms[0], model.coefficients, thin=model.thin, notes=model.held)
            if line.term == cox.terms[0].terms[0]
        ]
        shown = [line for line in rows if line.coefficient and line.drawn]
        if 0 < len(shown) <= 3 and not any(cox.exposure in term for term in cox.terms[0].terms[1:]):
            kind = "weighted " if cox.is_weighted else "adjusted " if len(cox.terms[0].terms) > 1 else ""
            reference = next((line.name.rpartition(": ")[2] for line in rows if line.note == "reference"), "")
            against = f", against {reference}" if reference else ""
            of_cause = f" of {model.cause}" if len(result.causes) > 1 else ""
            ratios = " and ".join(f"{modelling.spell_estimate(line, True)} for {line.marked_name}" for line in shown)
            sentences.append(f"The {kind}hazard ratio{of_cause} (95% CI) was {ratios}{against}.")
    return " ".join(sentences)


def _summary_table(cox: CoxModels, result: Result) -> api.Table:
    curves, options = result.curves, cox.options
    columns: Sequence[Curve] = (*curves.groups, *([curves.overall] if curves.overall else []))
    decimals = max(0, 2 - math.floor(math.log10(curves.mean_until)))

    def number(value: float | None) -> str:
        return "not reached" if value is None else f"{value:z,.{decimals}f}".replace("-", "−")

    def interval(of: Interval | None) -> str:
        return f"{number(of.estimate)} ({number(of.low)} to {number(of.high)})" if of else ""

    def percent(points: Points, time: float) -> str:
        found = next((point for point in points if point.time == time), None)
        return f"{found.estimate:.1%} ({found.low:.1%} to {found.high:.1%})" if found else "too few at risk"

    def median(curve: Curve) -> str:
        middle, low, high = map(number, curve.median)
        return "" if not curve.steps else middle if curve.median[1] is None else f"{middle} ({low} to {high})"

    def events(curve: Curve) -> str:
        count = _count(curve.events, curves.k)
        return count if curve.has_exact_events or curve.events is None else f"about {count}"

    rows = [
        ("Patients", *(_count(curve.patients, curves.k) for curve in columns)),
        ("Events", *map(events, columns)),
        ("Median time to an event", *map(median, columns)),
    ]
    for time in sorted(set(options.times)):
        rows.append((f"Event-free at {spell_time(cox, time)}", *(percent(curve.at_times, time) for curve in columns)))
        for at, cause in enumerate(result.causes if len(result.causes) > 1 else ()):
            cells = (percent(curve.incidence_at_times[at] if curve.steps else (), time) for curve in columns)
            rows.append((f"Incidence of {cause} by {spell_time(cox, time)}", *cells))
    rows.append(
        (
            f"Restricted mean, up to {spell_time(cox, curves.mean_until)}",
            *(interval(curve.restricted_mean) for curve in columns),
        )
    )
    if curves.differences:
        cells = (interval(curves.differences.get(curve.label)) for curve in curves.groups)
        rows.append((f"Difference from {curves.groups[0].label}", *cells, ""))
    heads = (*(curve.label for curve in curves.groups if options.by), "All patients")
    notes = ("Brackets hold 95% confidence intervals, which include the privacy noise.",)
    return api.Table(title="Time to an event", columns=("", *heads), rows=tuple(rows), notes=notes)


def _term_title(terms: modelling.Terms, term: str) -> str:
    names = tuple(term.split(":"))
    return terms.title(names) if set(names) <= set(terms.variables) else term or "All together"


def _model_blocks(cox: CoxModels, model: Model, of_cause: str) -> Iterator[api.Block]:
    terms = cox.terms[0]
    rows = modelling.lines(terms, model.coefficients, thin=model.thin, notes=model.held)
    notes = [
        "All sites share one baseline hazard."
        if cox.options.baseline == "shared"
        else "Each site has its own baseline hazard."
    ]
    if model.noisy:
        notes.append("All its sums have noise, which the intervals include.")
    elif model.distance <= _FAR:
        notes.append(f"The estimates are within about {max(model.distance, 0.01):.1g} standard errors of convergence.")
    if model.proportional:
        *each, together = model.proportional
        doubtful = [
            terms.title(tuple(test.term.split(":")))
            for test in each
            if test.p < 0.05 and set(test.term.split(":")) <= set(terms.variables)
        ]
        notes.append(f"Test of proportional hazards: {modelling.p_equals(together.p)}.")
        if doubtful:
            notes.append(f"The effect of {', '.join(doubtful)} may change with time, so its ratio is an average.")
    else:
        notes.append(
            "Proportional hazards were not tested: that needs exact, unweighted totals and a baseline for each site."
        )
    title = f"Hazard ratios{of_cause}"
    yield modelling.coefficient_table(title, _MEASURE, rows, ratio=True, tests=model.tests, notes=notes)
    if sum(bool(line.coefficient and line.drawn) for line in rows) > 1:
        yield modelling.forest_plot(title, _MEASURE, rows, ratio=True)
    if model.subgroups:
        yield from modelling.subgroup_blocks(terms, cox.exposure, model.subgroups, _MEASURE + of_cause, ratio=True)
    if model.proportional:
        cells = tuple(
            (
                _term_title(terms, test.term),
                f"{test.statistic:.2f}",
                str(test.df),
                p_value(test.p),
            )
            for test in model.proportional
        )
        yield api.Table(
            title=f"Tests of proportional hazards{of_cause}",
            columns=("Term", "χ²", "df", "p"),
            rows=cells,
            place="appendix",
        )
