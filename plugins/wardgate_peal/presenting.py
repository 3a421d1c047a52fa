"""The result as text and tables."""

from collections.abc import Mapping
from typing import Any

from wardgate.api import Block, Table, Text, counted, summaries
from wardgate_peal import figures
from wardgate_peal.inference import Estimates
from wardgate_peal.messages import Result
from wardgate_peal.terms import INTERCEPT, Terms
from wardgate_peal.troubles import SMALL_SITES, singular_fit, who_and_why

count, fixed, decimals_for = summaries.formatting.count, summaries.formatting.fixed, summaries.formatting.decimals_for
p_value, listed = summaries.formatting.p_value, summaries.formatting.listed
MAX_NOTES, MAX_ROWS = 3, 20


def present(terms: Terms, result: Result, others: Mapping[str, Mapping[str, Any]]) -> list[Block]:
    estimates, options, label = result.estimates, terms.options, terms.design.label
    is_counted = all(one.route == "in a total" for one in result.contributions.values())
    about = "" if is_counted else "about "
    blocks: list[Block] = [Text(text=text, tone="problem") for text in _problems(terms, result)]
    blocks += [
        Text(
            text=f"A linear mixed model of {label(options.outcome)} over {label(options.time)}, fitted by "
            f"{options.criterion} to {about}{count(estimates.rows)} visits of {about}{count(estimates.patients)} "
            f"patients at {counted(len(result.contributions), 'site')}. {closeness(result)}"
        ),
        _fixed_effects(terms, estimates).replace(place="finding"),
        *figures.trajectories(terms, result),
        figures.forest(terms, {"": estimates}, "Fixed effects"),
        _tests(estimates),
        _variances(terms, result),
        *figures.time_histogram(terms, result),
    ]
    appendix: list[Block] = [*_site_effects(estimates), _contributions(result)]
    if not any(other.get("method") == "describe" for other in others.values()):
        appendix += summaries.cohort_tables(result.diagnostics.patients, "Patients at their first visit")
        appendix += summaries.cohort_tables(result.diagnostics.visits, "All visits")
    return blocks + [block.replace(place="appendix") for block in appendix]


def closeness(result: Result) -> str:
    if result.has_full_noise:
        return "The sums had the gate's full noise, and the standard errors, intervals and tests include it."
    return (
        f"After {result.exchanges} exchanges, each fixed effect and its standard error is estimated to lie within "
        f"{rough(result.error)} standard errors of a fit to the same sites' pooled rows."
    )


def rough(value: float) -> str:
    return fixed(value, decimals_for(value))


def _problems(terms: Terms, result: Result) -> list[str]:
    problems = []
    if result.left_out:
        problems.append(f"{who_and_why(result.left_out)} {SMALL_SITES}")
    if unknown := result.estimates.unknown:
        problems.append(
            f"{listed(unknown)} could not be estimated: too few patients are in a level, or the term follows from the "
            "others. Those patients stay in the fit, as if the term had no effect. Join thin levels, or remove it."
        )
    if result.has_full_noise:
        problems.append(
            "The intervals are wider than those of the pooled rows, because sums get full noise on a repeat, or where "
            "they could otherwise be solved for a few patients. The variances are rough, and there is no deviance."
        )
    elif result.error > terms.options.tolerance:
        remedy = "One more exchange may narrow it." if result.exchanges < 3 else "A simpler model would come closer."
        if terms.options.time not in terms.options.site_slopes and len(result.contributions) > 1:
            remedy += f" If the sites' trends differ, add {terms.options.time} to `site_slopes`."
        problems.append(
            f"The fit may be up to {rough(result.error)} standard errors from the pooled one, which is more than the "
            f"study's tolerance of {terms.options.tolerance:g}. {remedy}"
        )
    if result.held_back:
        problems.append(
            "The patient variances stopped at the edge of the region that the sites' sums describe, so they are "
            'rough. Sites may differ too much to share them: try patient_variances = "per-site".'
        )
    if not result.converged:
        problems.append("The optimiser stopped before the variances had settled. Remove a random slope, and run again.")
    return problems


def _fixed_effects(terms: Terms, estimates: Estimates) -> Table:
    rows: list[tuple[str, ...]] = []
    for one in estimates.fixed:
        if one.term in estimates.unknown:
            rows.append((one.term, "not estimated", *[summaries.formatting.NONE] * 4))
            continue
        estimate, se, low, high = (fixed(v, decimals_for(one.se)) for v in (one.estimate, one.se, one.low, one.high))
        rows.append((one.term, estimate, se, f"{low} to {high}", _freedom(one.df), p_value(one.p)))
    notes = [
        "In the data's own units. A category is compared with its first level. Intervals and p-values use Student's t, "
        "with few degrees of freedom (df) for effects that rest on differences between sites."
    ]
    if terms.knots:
        notes.append("A spline's coefficients mean little one by one: read the predicted courses and the term's test.")
    columns = ("Term", "Estimate", "Standard error", "95% interval", "df", "p")
    return Table(title="Fixed effects", columns=columns, rows=tuple(rows), notes=tuple(notes))


def _freedom(df: float) -> str:
    return fixed(df, int(df < 10))


def _tests(estimates: Estimates) -> Table:
    return Table(
        title="Tests of the fixed terms",
        columns=("Term", "F", "Coefficients", "df", "p"),
        rows=tuple((t.term, fixed(t.f, 2), str(t.columns), _freedom(t.df), p_value(t.p)) for t in estimates.tests),
        notes=(
            "Wald tests. A term that is also in an interaction is tested with its partner at 0 or its first level.",
        ),
    )


def variance_rows(estimates: Estimates) -> dict[tuple[str, str], float]:
    """(Level, quantity) → value."""
    rows: dict[tuple[str, str], float] = {}
    for spread in estimates.spreads:
        level = f"Between {spread.level}s" + (f" at {spread.site}" if spread.site else "")
        rows |= {(level, f"SD of {term}"): float(sd) for term, sd in zip(spread.terms, spread.sds, strict=True)}
        rows |= {(level, f"Correlation of {a} and {b}"): value for (a, b), value in spread.correlations().items()}
    return rows | {("Between visits", "Residual SD"): estimates.residual_sd}


def variance_text(quantity: str, value: float, figures: int = 3) -> str:
    return fixed(value, figures - 1 if quantity.startswith("Correlation") else decimals_for(value, figures))


def _variances(terms: Terms, result: Result) -> Table:
    estimates, criterion = result.estimates, terms.options.criterion
    notes = []
    if estimates.deviance is not None and estimates.aic is not None and estimates.bic is not None:
        notes.append(
            f"{criterion} deviance {fixed(estimates.deviance, 1)}, AIC {fixed(estimates.aic, 1)}, "
            f"BIC {fixed(estimates.bic, 1)}. They carry noise, so compare them only within this study"
            + (", and between models with the same fixed effects." if criterion == "REML" else ".")
        )
    notes += [singular_fit(spread) for spread in estimates.spreads if spread.singular][:MAX_NOTES]
    if not terms.site_effects(len(result.contributions)).all():
        notes.append("With one site, its effects cannot be told from the fixed ones, so they are left out.")
    if terms.options.patient_variances == "per-site" and any(
        "total" in one.route for one in result.contributions.values()
    ):
        notes.append("A site's own variances have noise, and those of the smallest sites are not shown.")
    rows = tuple((*key, variance_text(key[1], value)) for key, value in variance_rows(estimates).items())
    table = Table(title="Variance components", columns=("Level", "Quantity", "Estimate"), rows=rows, notes=tuple(notes))
    return table.replace(place="appendix") if len(rows) > MAX_ROWS else table


def _site_effects(estimates: Estimates) -> list[Table]:
    rows = tuple(
        (one.site, one.term, fixed(one.estimate, decimals_for(one.se)), fixed(one.se, decimals_for(one.se)))
        for one in estimates.site_effects
    )
    note = "How far each site lies from the fixed effects, shrunk toward zero where it has few patients."
    columns = ("Site", "Term", "Estimate", "Standard error")
    return [Table(title="Site effects", columns=columns, rows=rows, notes=(note,))] if rows else []


def _contributions(result: Result) -> Table:
    def size(number: int | None) -> str:
        return "too few to show" if number is None else count(number)

    rows = tuple((site, size(one.patients), size(one.rows), one.route) for site, one in result.contributions.items())
    notes = ("Every patient counts in the fit, whatever their attendance. A site's numbers have noise.",)
    columns = ("Site", "Patients", "Visits", "Sums sent")
    return Table(title="What each site contributed", columns=columns, rows=rows, notes=notes)


def entries(terms: Terms, result: Result) -> dict[str, Any]:
    estimates = result.estimates
    return {
        **estimate_entries(estimates),
        "covariance": estimates.covariance.tolist(),
        "tests": [dict(test) for test in estimates.tests],
        "site_effects": [dict(effect) for effect in estimates.site_effects],
        "criterion": terms.options.criterion,
        "aic": estimates.aic,
        "bic": estimates.bic,
        "patients": estimates.patients,
        "visits": estimates.rows,
        "knots": list(result.knots),
        "error_bound": result.error,
        "full_noise": result.has_full_noise,
        "converged": result.converged and not result.held_back,
        "singular": any(spread.singular for spread in estimates.spreads),
        "sites": {site: dict(one) for site, one in result.contributions.items()},
    }


def estimate_entries(estimates: Estimates) -> dict[str, Any]:
    return {
        "fixed": [
            dict.fromkeys(dict(effect)) | {"term": effect.term} if effect.term in estimates.unknown else dict(effect)
            for effect in estimates.fixed
        ],
        "residual_sd": estimates.residual_sd,
        "random": [
            {
                "level": spread.level,
                "site": spread.site,
                "sd": dict(zip(spread.terms, spread.sds.tolist(), strict=True)),
                "correlations": [{"terms": list(pair), "value": r} for pair, r in spread.correlations().items()],
            }
            for spread in estimates.spreads
        ],
        "deviance": estimates.deviance,
    }


def methods_text(terms: Terms, result: Result) -> str:
    options, sites = terms.options, len(result.contributions)
    shape = {
        "correlated": "correlated",
        "independent": "independent",
        "common-slopes": "independent, with one variance for all slopes",
    }[options.patient_covariance]
    text = (
        f"We modelled {options.outcome} by a linear mixed model, fitted by {options.criterion}, with fixed effects of "
        f"{listed([' × '.join(term) for term in options.terms], 50)}{' and no intercept' * (not options.intercept)}. "
    )
    if terms.knots:
        text += f"Time entered as a natural cubic spline with knots at {listed([f'{k:g}' for k in terms.knots], 20)}. "
    text += "Patients had a random intercept"
    text += f" and slope of {listed(options.patient_slopes, 50)} ({shape})" * bool(options.patient_slopes)
    text += ", with variances of their own at each site. " if options.patient_variances == "per-site" else ". "
    if varying := [label for label, kept in zip(terms.site_labels, terms.site_effects(sites), strict=True) if kept]:
        parts = ["intercept" if label == INTERCEPT else f"slope of {label}" for label in varying]
        text += f"Sites had a random {listed(parts, 50)}. "
    return text + (
        "The model was fitted by a variant of PEAL in which sites share only sums over their patients, describing "
        f"their likelihood around a common point. {closeness(result)}"
    )
