"""The result as text and tables."""

from collections.abc import Mapping
from typing import Any

from wardgate.api import Block, Table, Text, modelling, summaries
from wardgate.api.formatting import NONE, count, counted, decimals_for, fixed, listed, p_value
from wardgate_peal import figures
from wardgate_peal.inference import Estimates
from wardgate_peal.messages import Result, Route
from wardgate_peal.problems import SMALL_SITES, singular_fit, who_and_why
from wardgate_peal.terms import Terms

MAX_NOTES, MAX_ROWS = 3, 20


def present(terms: Terms, result: Result, others: Mapping[str, Mapping[str, Any]]) -> list[Block]:
    estimates, options, label = result.estimates, terms.options, terms.design.label
    is_counted = all(sent.route == Route.TOTAL for sent in result.contributions.values())
    about = "" if is_counted else "about "
    blocks: list[Block] = [Text(text=text, tone="problem") for text in _problems(terms, result)]
    blocks += [
        Text(
            text=f"A linear mixed model of {label(options.outcome)} over {label(options.time)}, fitted by "
            f"{options.criterion} to {about}{count(estimates.rows)} visits of {about}{count(estimates.patients)} "
            f"patients at {counted(len(result.contributions), 'site')}. {closeness(result)}"
        ),
        *_finding(terms, estimates),
        _fixed_effects(terms, estimates).replace(place="finding"),
        *figures.trajectories(terms, result),
        *figures.forest(terms, estimates),
        _tests(terms, estimates),
        _variances(terms, result),
        *figures.time_histogram(terms, result),
    ]
    appendix: list[Block] = [*_site_effects(terms, estimates), _contributions(result)]
    if not any(other.get("method") == "describe" for other in others.values()):
        appendix += summaries.cohort_tables(result.diagnostics.patients, "Patients at their first visit")
        appendix += summaries.cohort_tables(result.diagnostics.visits, "All visits")
    return blocks + [block.replace(place="appendix") for block in appendix]


def closeness(result: Result) -> str:
    if result.has_full_noise:
        return "The sums had the gate's full noise, and the standard errors, intervals and tests include it."
    return (
        f"After {result.exchanges} exchanges, each fixed effect and its standard error is estimated to lie within "
        f"{two_figures(result.error)} standard errors of a fit to the same sites' pooled rows."
    )


def two_figures(value: float) -> str:
    return fixed(value, decimals_for(value))


def _problems(terms: Terms, result: Result) -> list[str]:
    problems = []
    if result.left_out:
        problems.append(f"{who_and_why(result.left_out)} {SMALL_SITES}")
    if result.estimates.unknown:
        unknown = listed([terms.in_words(label) for label in result.estimates.unknown])
        problems.append(
            f"{unknown} could not be estimated: too few patients are in a level, or the term "
            "follows from the others. Those patients stay in the fit, as if the term had no effect. "
            "Join thin levels, or remove it."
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
        if result.skewed:
            remedy = (
                f"Sites give less weight to the few patients who are far out on {listed(result.skewed)}. "
                "Its logarithm, as a column of the extracts, would come closer."
            )
        problems.append(
            f"The fit may be up to {two_figures(result.error)} standard errors from the pooled one, which is more "
            f"than the study's tolerance of {terms.options.tolerance:g}. {remedy}"
        )
    if result.held_back:
        problems.append(
            "The patient variances stopped at the edge of the region that the sites' sums describe, so they are "
            'rough. Sites may differ too much to share them: try patient_variances = "per-site".'
        )
    if not result.converged:
        problems.append("The optimiser stopped before the variances had settled. Remove a random slope, and run again.")
    return problems


def _finding(terms: Terms, estimates: Estimates) -> list[Block]:
    """The slope of time, and what changes it. A spline has no one slope."""
    time, label = terms.options.time, terms.design.label
    if terms.knots:
        return []
    per = modelling.per_step(1, terms.design.number(time, "time").unit)
    per_time, slopes = f"{label(time)}, {per}", []
    for effect, term in zip(estimates.fixed, terms.term_of, strict=True):
        if time in term.split(":") and effect.term not in estimates.unknown:
            decimals = decimals_for(effect.se)
            estimate, low, high = (fixed(value, decimals) for value in (effect.estimate, effect.low, effect.high))
            others = terms.in_words(effect.term).split(" × ")
            others.remove(per_time)
            slope = f"{estimate} ({low} to {high})"
            slopes.append(f"“{' × '.join(others)}” adds {slope}" if others else slope)
    if not 0 < len(slopes) <= MAX_NOTES:
        return []
    if not terms.design.number(time, "time").unit:
        per = f"per unit of {label(time)}"
    text = f"Change in {label(terms.options.outcome)} {per} (95% CI): {'; '.join(slopes)}."
    return [Text(text=text, place="finding")]


def _fixed_effects(terms: Terms, estimates: Estimates) -> Table:
    rows: list[tuple[str, ...]] = []
    for effect in estimates.fixed:
        if effect.term in estimates.unknown:
            rows.append((terms.in_words(effect.term), "not estimated", *[NONE] * 4))
            continue
        values = effect.estimate, effect.se, effect.low, effect.high
        estimate, se, low, high = (fixed(value, decimals_for(effect.se)) for value in values)
        rows.append((terms.in_words(effect.term), estimate, se, f"{low} to {high}", _df(effect.df), p_value(effect.p)))
    notes = [
        "In the data's own units. A category is compared with its first level. Intervals and p-values use Student's t, "
        "with few degrees of freedom (df) for effects that rest on differences between sites."
    ]
    if terms.knots:
        notes.append("A spline's coefficients mean little one by one: read the predicted courses and the term's test.")
    columns = ("Term", "Estimate", "Standard error", "95% interval", "df", "p")
    return Table(title="Fixed effects", columns=columns, rows=tuple(rows), notes=tuple(notes))


def _df(df: float) -> str:
    return fixed(df, int(df < 10))


def _tests(terms: Terms, estimates: Estimates) -> Table:
    rows = []
    for test in estimates.tests:
        title = terms.fixed.title(tuple(test.term.split(":")))
        rows.append((title, fixed(test.f, 2), str(test.columns), _df(test.df), p_value(test.p)))
    note = "Wald tests. A term that is also in an interaction is tested with its partner at 0 or its first level."
    columns = ("Term", "F", "Coefficients", "df", "p")
    return Table(title="Tests of the fixed terms", columns=columns, rows=tuple(rows), notes=(note,))


def variance_rows(terms: Terms, estimates: Estimates) -> dict[tuple[str, str], float]:
    """(Level, quantity) → value."""
    rows: dict[tuple[str, str], float] = {}
    words = terms.random_effect_in_words
    for effects in estimates.spreads:
        level = f"Between {effects.level}s" + (f" at {effects.site}" if effects.site else "")
        for term, sd in zip(effects.terms, effects.sds.tolist(), strict=True):
            rows[level, f"SD of {words(term)}"] = sd
        for (first, second), correlation in effects.correlations().items():
            rows[level, f"Correlation of {words(first)} and {words(second)}"] = correlation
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
    notes += [singular_fit(terms, effects) for effects in estimates.spreads if effects.singular][:MAX_NOTES]
    if not terms.has_site_effect(len(result.contributions)).all():
        notes.append("With one site, its effects cannot be told from the fixed ones, so they are left out.")
    routes = {contribution.route for contribution in result.contributions.values()}
    if terms.options.patient_variances == "per-site" and routes & {Route.TOTAL, Route.NOISY_TOTAL}:
        notes.append("A site's own variances have noise, and those of the smallest sites are not shown.")
    rows = tuple((*key, variance_text(key[1], value)) for key, value in variance_rows(terms, estimates).items())
    table = Table(title="Variance components", columns=("Level", "Quantity", "Estimate"), rows=rows, notes=tuple(notes))
    return table.replace(place="appendix") if len(rows) > MAX_ROWS else table


def _site_effects(terms: Terms, estimates: Estimates) -> list[Table]:
    rows = []
    for effect in estimates.site_effects:
        cells = (fixed(value, decimals_for(effect.se)) for value in (effect.estimate, effect.se))
        rows.append((effect.site, terms.in_words(effect.term), *cells))
    note = "How far each site lies from the fixed effects, shrunk toward zero where it has few patients."
    columns = ("Site", "Term", "Estimate", "Standard error")
    return [Table(title="Site effects", columns=columns, rows=tuple(rows), notes=(note,))] if rows else []


def _contributions(result: Result) -> Table:
    def size(number: int | None) -> str:
        return "too few to show" if number is None else count(number)

    rows = tuple(
        (site, size(sent.patients), size(sent.rows), sent.route.value) for site, sent in result.contributions.items()
    )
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
        "singular": any(effects.singular for effects in estimates.spreads),
        "sites": {site: sent.model_dump(mode="json") for site, sent in result.contributions.items()},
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
                "level": effects.level,
                "site": effects.site,
                "sd": dict(zip(effects.terms, effects.sds.tolist(), strict=True)),
                "correlations": [{"terms": list(pair), "value": r} for pair, r in effects.correlations().items()],
            }
            for effects in estimates.spreads
        ],
        "deviance": estimates.deviance,
    }


def methods_text(terms: Terms, result: Result) -> str:
    options, label = terms.options, terms.design.label
    fixed_terms = listed([terms.fixed.title(tuple(term)) for term in options.terms], len(options.terms))
    text = f"We modelled {label(options.outcome)} by a linear mixed model, fitted by {options.criterion}, "
    text += f"with fixed effects of {fixed_terms}{'' if options.intercept else ' and no intercept'}. "
    if terms.knots:
        text += f"Time entered as a natural cubic spline with knots at {figures.spelled_knots(terms)}. "
    text += "Patients had a random intercept"
    if options.patient_slopes:
        shape = options.patient_covariance.replace("common-slopes", "independent, with one variance for all slopes")
        text += f" and slope of {listed([*map(label, options.patient_slopes)], len(options.patient_slopes))} ({shape})"
    text += ", with variances of their own at each site. " if options.patient_variances == "per-site" else ". "
    labels = terms.site_labels(len(result.contributions))
    if labels:
        effects = [terms.random_effect_in_words(effect).removeprefix("the ") for effect in labels]
        text += f"Sites had a random {listed(effects, len(effects))}. "
    return text + (
        "The model was fitted by a variant of PEAL in which sites share only sums over their patients, describing "
        f"their likelihood around a common point. {closeness(result)}"
    )
