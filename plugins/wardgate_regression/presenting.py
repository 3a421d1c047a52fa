"""The result as text, tables and figures."""

from wardgate import api
from wardgate.api import modelling
from wardgate_regression import wording
from wardgate_regression.messages import Coefficients, Fit, Weighting
from wardgate_regression.models import MAIN, TREATMENT, Models

BALANCED = 0.1  # the usual limit on a standardised difference (Austin, 2009)


def lines_of(models: Models, fit: Fit, coefficients: Coefficients, marked: tuple[str, ...]) -> list[modelling.Line]:
    lacking = "too noisy" if fit.noisy else "too few patients"
    notes = dict.fromkeys(fit.unlearned, lacking) | dict.fromkeys(fit.collinear, "collinear")
    for name, label in fit.references.items():
        first = models.design.category(name, "predictors").levels[0]
        notes |= {f"{name}[{first}]": "too few patients", label: "reference"}
    return modelling.lines(models.terms[MAIN], coefficients, thin=marked, notes=notes)


def _marked(fit: Fit) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The adjusted and the crude estimates that have noise. Where all do, the table's note says so instead."""
    if not fit.noisy:
        return fit.thin, fit.crude_with_noise
    if len(fit.crude_with_noise) == len(fit.crude):
        return (), ()
    return tuple(row.term for row in fit.coefficients), fit.crude_with_noise


def blocks(models: Models, fit: Fit) -> list[api.Block]:
    options, measure, ratio = models.options, wording.measure(models), models.options.family != "linear"
    marked, marked_crude = _marked(fit)
    outcome, adjusted = models.design.label(options.outcome), lines_of(models, fit, fit.coefficients, marked)
    crude = (
        [line for line in lines_of(models, fit, fit.crude, marked_crude) if len(line.term) == 1] if fit.crude else []
    )
    notes = [wording.patients(models, fit), wording.accuracy(fit)]
    if any(len(line.term) > 1 for line in adjusted):
        notes.append("A term that is also in an interaction is shown where its partner is at its reference, or at 0.")
    if fit.dispersion is not None:
        what = (
            "The residual standard deviation is" if options.family == "linear" else "The variance is μ + αμ², with α ="
        )
        notes.append(f"{what} {fit.dispersion:.3g}.")
    plot = [line for line in adjusted if line.coefficient]
    found: list[api.Block] = [api.Text(text=text, tone="problem") for text in wording.problems(models, fit)]
    found.append(api.Text(text=_finding(models, fit, adjusted), place="finding"))
    found.append(
        modelling.coefficient_table(outcome, measure, adjusted, ratio=ratio, crude=crude, tests=fit.tests, notes=notes)
    )
    if any(line.drawn for line in plot):
        found.append(modelling.forest_plot(f"{outcome}: each term", measure, plot, ratio=ratio, place="finding"))
    found.append(api.Text(text=wording.about_sites(models, fit)))
    if fit.subgroups:
        exposure = options.exposure or ""
        found += modelling.subgroup_blocks(models.terms[MAIN], exposure, fit.subgroups, measure, ratio=ratio)
    if fit.weighting:
        found += _weighting(models, fit.weighting)
    site = {"none": "", "fixed": ", with one intercept for all sites", "random": ", for a typical site"}[fit.site]
    return [*found, api.Text(text=f"The saved model{site}: {wording.equation(models, fit)}", place="appendix")]


def _finding(models: Models, fit: Fit, adjusted: list[modelling.Line]) -> str:
    options, first = models.options, models.options.predictors[0]
    own = [line for line in adjusted if line.term == ((first,) if isinstance(first, str) else first)]
    reference = next((line.name.rsplit(": ", 1)[-1] for line in own if line.note == "reference"), "")
    shown = [line for line in own if line.coefficient and line.drawn][:4]
    title, outcome = models.terms[MAIN].title(own[0].term), models.design.label(options.outcome)
    if not shown:
        test = next((test for test in fit.tests if test.term == ":".join(own[0].term)), None)
        return f"{outcome} and {title}: " + (
            f"for the whole term, {modelling.p_equals(test.p)}." if test else "no estimate."
        )
    kind = "weighted " if options.is_weighted else "adjusted " if len(options.predictors) > 1 else ""
    against = f", against {reference}" if reference else ""
    estimates = "; ".join(
        f"{line.marked_name}{against}, {modelling.spell_estimate(line, options.family != 'linear')}" for line in shown
    )
    partners = [term for term in models.terms[MAIN].terms if set(own[0].term) < set(term)]
    caution = f" That holds at the reference of what {title} interacts with." if partners else ""
    return f"{outcome}, {kind}{wording.measure(models)} (95% CI). {estimates}.{caution}"


def _weighting(models: Models, weighting: Weighting) -> list[api.Block]:
    terms = models.terms[TREATMENT]
    lines = modelling.lines(terms, weighting.coefficients, thin=weighting.thin)
    names = [line.name.split(", per ")[0] for line in lines if line.note != "reference"]
    values = {"Before": [row.before for row in weighting.balance], "After": [row.after for row in weighting.balance]}
    cells = [["too noisy" if value is None else f"{value:z.3f}" for value in column] for column in values.values()]
    worst = max((abs(value) for value in values["After"] if value is not None), default=None)
    notes = ["Each is the difference in means, over the unweighted standard deviation within the two groups."]
    marks: list[api.Guide | api.Points] = [api.Guide(axis="x", at=BALANCED)]
    for label, column in values.items():
        shown = {at: abs(value) for at, value in enumerate(column) if value is not None}
        marks.append(api.Points(label=label, x=tuple(shown.values()), y=tuple(shown)))
    panel = api.Panel(x_label="Absolute standardised difference", y_ticks=tuple(names), marks=tuple(marks))
    found: list[api.Block] = [
        api.Table(
            title="Balance before and after weighting",
            columns=("Term", "Before", "After"),
            rows=tuple(zip(names, *cells, strict=True)),
            notes=tuple(notes),
        ),
        api.Figure(title="Balance before and after weighting", panels=(panel,)),
        modelling.coefficient_table(
            f"Treatment model: {models.design.label(weighting.propensity.treatment)}", "odds ratio", lines, ratio=True
        ),
    ]
    if worst and worst > BALANCED:
        text = f"After weighting, a standardised difference of {worst:.2f} remains. Add splines or interactions."
        found.insert(0, api.Text(text=text, tone="problem"))
    return found
