"""The sentences of a report."""

from wardgate.api import modelling
from wardgate.api.formatting import counted
from wardgate_regression.concluding import in_outcome_units
from wardgate_regression.messages import Fit
from wardgate_regression.models import MAIN, TREATMENT, Models

_NAMES = {
    "logistic": "logistic regression",
    "linear": "linear regression",
    "poisson": "Poisson regression",
    "negative-binomial": "negative binomial regression",
    "ordinal": "proportional odds regression",
    "relative-risk": "modified Poisson regression",
}
_MEASURES = {"logistic": "odds ratio", "linear": "difference", "ordinal": "odds ratio", "relative-risk": "risk ratio"}
NOT_CONVERGED = 0.5  # standard errors
_SHUT_BECAUSE = {
    "cap": "some patient's fitted mean is over the limit for exact sums",
    "weight": (
        "too few patients in a level, or in a cell of an interaction, carry weight in the fit: their fitted means are "
        "far below the highest, or their risks are near 0 or 1"
    ),
}


def measure(models: Models) -> str:
    return _MEASURES.get(models.options.family, "rate ratio" if models.options.offset else "ratio of means")


def listed(names: list[str] | tuple[str, ...]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def patients(models: Models, fit: Fit) -> str:
    def spelled(count: int | None, noun: str) -> str:
        if count is None:
            return f"<{fit.k} {noun}s"
        return f"about {counted(count, noun)}" if fit.noisy else counted(count, noun)

    parts = [spelled(fit.patients, "patient")]
    rows_repeat = models.design.repeated and (fit.noisy or fit.rows != fit.patients)
    parts += [spelled(fit.rows, "row")] if rows_repeat else []
    if fit.events is not None:
        parts.append(
            f"{spelled(fit.events, 'event')} among those rows" if rows_repeat else spelled(fit.events, "event")
        )
    why = "lacked a value or were not eligible" if models.options.eligibility else "lacked a value"
    left_out = "Nobody was left out"
    if fit.patients_left_out != 0:
        left_out = f"Left out: {spelled(fit.patients_left_out, 'patient')} who {why} for the study's models"
    each = " A patient counts once for each of their complete rows." if rows_repeat else ""
    return f"The fit has {listed(parts)}, at {counted(fit.sites, 'site')}.{each} {left_out}."


def problems(models: Models, fit: Fit) -> list[str]:
    found = []
    if fit.distance > NOT_CONVERGED:
        remedy = "Allow another exchange, use fewer terms, or narrow a skewed number's range."
        if fit.set_aside:
            remedy = f"{_set_aside(fit)} Use fewer terms, join levels, or use bands of a skewed number."
        found.append(
            f"The fit did not converge: an estimate may be {min(fit.distance, 99):.1f} standard errors from its final "
            f"value. Do not report it. {remedy}"
        )
    for name, label in fit.references.items():
        first = models.design.category(name, "predictors").levels[0]
        found.append(
            f"Nobody, or almost nobody, has the first level of {models.design.label(name)}, {first}, so {label} is the "
            "reference. Check the sites' codes, or put a common level first."
        )
    if fit.noisy and (fit.unlearned or fit.collinear):
        found.append(
            f"Left out, so that the other estimates are not adjusted for it: {listed(fit.unlearned + fit.collinear)}. "
            "The noise hides all that it adds to the other terms. Narrow a number's range, join a rare level to "
            "another, or remove a term that follows from others."
        )
    if fit.unlearned and not fit.noisy:
        found.append(
            f"Nobody, or too few patients, have {listed(fit.unlearned)} for an estimate. Any who do are counted with "
            "the reference. Check the sites' codes, or join the level to another."
        )
    if fit.collinear and not fit.noisy:
        earlier = "the other terms and the sites' intercepts" if fit.site == "fixed" else "the other terms"
        found.append(
            f"Collinear, and left out: {listed(fit.collinear)}. It is constant, or follows from {earlier}"
            f"{'' if fit.exact else ', as far as the noise lets one tell'}. Remove it, or one of those."
        )
    if fit.weighting and fit.weighting.omitted:
        found.append(
            f"The weights do not balance {listed(fit.weighting.omitted)}, where a treatment or an outcome has fewer "
            f"than {fit.k} patients. Join the level to a similar one."
        )
    return found


def about_sites(models: Models, fit: Fit) -> str:
    if fit.site_sd is not None:
        scale = "" if models.options.family == "linear" else " on the log scale"
        caution = " With this fit's noise, that figure is rough." if fit.noisy else ""
        return f"The sites' intercepts have a standard deviation of {fit.site_sd:.3g}{scale}.{caution}"
    if fit.site == "fixed":
        few = " Fewer than three sites cannot show how sites vary, so theirs are fixed, not random."
        return "Each site has its own intercept, which stays there." + (few if models.options.site == "random" else "")
    test = fit.site_test
    if not test:
        return "Whether sites differ could not be tested: their sums have too much noise, or there is only one."
    p = modelling.p_equals(test.p)
    if test.p >= 0.05:
        return f"There is no clear sign that sites differ beyond what the predictors explain ({p})."
    choices = '"fixed"' if fit.model.clusters else '"random" or "fixed"'  # a random intercept has no robust errors
    remedy = "" if models.options.errors == "site" else f" To allow for that, set site = {choices}."
    return f"Sites differ by more than the predictors explain ({p}).{remedy}"


def _set_aside(fit: Fit) -> str:
    assert fit.set_aside
    return f"The last exchange's sums were not used. They had noise, because {_SHUT_BECAUSE[fit.set_aside]}."


def accuracy(fit: Fit) -> str:
    distance = f"The estimates are within about {max(min(fit.distance, 99), 0.02):.2f} standard errors of convergence."
    if fit.noisy:
        return f"All of this fit's sums have noise, which the intervals and tests include. {distance}"
    said = [distance, _set_aside(fit)] if fit.set_aside else [distance]
    if fit.thin:
        causes = {"size": f"a level has fewer than {fit.k} patients or events", "weight": _SHUT_BECAUSE["weight"]}
        because = ", and because ".join(causes[cause] for cause in fit.thin_because)
        said.append(f"There is noise on {listed(fit.thin)}, because {because}.")
        if "size" in fit.thin_because:
            said.append(
                "If a level has no events, the outcome is separated there, and only one end of the interval means "
                "anything."
            )
        said.append("Join such a level to another for an exact fit.")
    return " ".join(said)


def equation(models: Models, fit: Fit) -> str:
    """From the very numbers in the model file."""
    model, terms = fit.model, models.terms[MAIN]
    intercept, *slopes = terms.to_data @ in_outcome_units(models, model)[0]
    pairs = zip(terms.labels[1:], slopes, strict=True)
    right = "".join(
        f" {'−' if value < 0 else '+'} {abs(value):.6g} × {label}" for label, value in pairs if abs(value) > 1e-12
    )
    name, levels = model.outcome, getattr(models.design.variables[model.outcome], "levels", ())
    if model.family == "ordinal":
        cuts = zip(levels[1:], (0, *model.further), strict=True)
        intercepts = ", ".join(f"{intercept - cut:.6g} for {level}" for level, cut in cuts)
        return f"logit P({name} is this level or later) = a{right}, where a is {intercepts}"
    mean = f"P({name} = {levels[-1]})" if levels else f"mean({name})"
    left = {"logistic": f"logit {mean}", "linear": mean}.get(model.family, f"log {mean}")
    return f"{left} = {intercept:.6g}{right}" + (f" + log({model.offset})" if model.offset else "")


def methods(models: Models, fit: Fit) -> str:
    options, design, terms = models.options, models.design, models.terms[MAIN]
    text = f"We fitted a {_NAMES[options.family]} of {design.label(options.outcome)} on "
    text += listed([terms.title(term) for term in terms.terms])
    text += f", with the log of {design.label(options.offset)} as an offset" if options.offset else ""
    said = [f"{text}, in the complete cases."]
    if options.eligibility:
        criteria = listed([criterion.describe(design.variables) for criterion in options.eligibility])
        said.append(f"It was limited to those in whom {criteria}.")
    for spline in options.splines:
        knots = listed([f"{knot:g}" for knot in spline.knots])
        said.append(f"We entered {design.label(spline.variable)} as a natural cubic spline with knots at {knots}.")
    if fit.weighting:
        treatment = models.terms[TREATMENT]
        said.append(
            "Patients were weighted by the inverse probability of their treatment, from a logistic model on "
            f"{listed([treatment.title(term) for term in treatment.terms])}. Weights were truncated at "
            f"{fit.weighting.propensity.max_weight:g} and treated as known."
        )
    if fit.site == "fixed":
        said.append("Each site had a fixed intercept, which was profiled out.")
    if fit.site == "random":
        said.append("Each site had a normal random intercept, fitted by maximum likelihood with adaptive quadrature.")
    if fit.model.clusters == "sites":
        said.append("Standard errors are robust, clustered by site.")
    elif fit.model.clusters:
        said.append(f"Standard errors are robust{', clustered by patient' if design.repeated else ''}.")
    if options.subgroups:
        said.append("Subgroup effects come from interaction terms, one variable at a time.")
    said.append("Intervals are 95% Wald intervals. The sites shared only sums of the score and the information.")
    if not fit.exact:
        said.append(
            f"{'All' if fit.noisy else 'Some'} sums had noise for privacy, which the intervals and tests include."
        )
    if fit.noisy:
        said.append("Each coefficient was shrunk towards no effect, as far as its noise warranted.")
    return " ".join(said)
