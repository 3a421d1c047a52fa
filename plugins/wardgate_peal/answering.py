"""A site's drafts."""

import numpy as np

from wardgate.api import TOO_FEW, TOO_RICH, Answer, Design, Draft, Refusal, Site, Variances, summaries
from wardgate_peal.alone import fit_alone
from wardgate_peal.expansion import Expansion
from wardgate_peal.knots import usable_knots
from wardgate_peal.messages import CENTRE, MOST_EXCHANGES, SUMS, VARIANCES, Kept, Task
from wardgate_peal.options import Options
from wardgate_peal.patients import Patients
from wardgate_peal.protecting import Search
from wardgate_peal.terms import Terms

MOST_EXTRA_BLUR = 0.2


def describe_and_fit(options: Options, design: Design, site: Site) -> Answer:
    """The first exchange."""
    rows = site.cohort.for_model(options.outcome)
    drafts: dict[str, Draft] = summaries.drafts(site.cohort, options.variables, "patients")
    drafts |= summaries.drafts(site.cohort, options.variables, "rows")
    if rows.patients < site.cohort.k:
        return Answer(drafts, {VARIANCES: TOO_FEW.name})
    knots = options.spline.knots if options.spline else ()
    if options.spline and not knots:
        knots = usable_knots(np.quantile(rows.values[options.time], options.spline.quantiles), options, design)
    terms = Terms(options, design, knots)
    if rows.patients <= max(terms.width, 3 * len(terms.structure) + 3):
        return Answer(drafts, {VARIANCES: TOO_RICH.name})
    fit = fit_alone(Patients(terms, rows), terms.structure)
    values = np.append(1, terms.structure.coordinates(fit.patient[0])) * fit.profile.residual
    return Answer({**drafts, VARIANCES: Variances(outcome=options.outcome, values=values)})


def expand(terms: Terms, task: Task, site: Site) -> Answer:
    """The second exchange, and the third."""
    rows, structure = site.cohort.for_model(terms.options.outcome), terms.structure
    if rows.patients < site.cohort.k:
        return Answer(skipped={SUMS: TOO_FEW.name})
    given = task.centres.get(site.name, task.centre)
    if given is None or given.shape != (len(structure),):
        raise Refusal("The coordinator's task holds no variances that fit this model. Tell the coordinator.")
    patients, centre, room = Patients(terms, rows), structure.covariance(given), rows.patients - 1
    drafts: dict[str, Draft | list[Draft]] = {}
    if terms.options.patient_variances == "per-site" and site.step < MOST_EXCHANGES:
        room -= 2 * len(structure) + 1  # the gate counts every variance that the plan allows
        if rows.patients <= terms.width:
            return Answer(skipped={SUMS: TOO_RICH.name})
        own = structure.coordinates(fit_alone(patients, structure, centre, task.residual).patient[0])
        own = np.array([float(f"{value:.2g}") for value in own])  # as the coordinator will have them
        centre, drafts[CENTRE] = structure.covariance(own), Variances(outcome=terms.options.outcome, values=own)
    kept: Kept | None = site.kept if task.pooled else None
    earlier = [Expansion(terms, patients, kept.centre, None).draft(kept.recipe)] if kept else []
    expansion = Expansion(terms, patients, centre, task.pooled)
    search = Search(expansion, site.cohort, earlier, room)
    best = search.best(int(site.rng.integers(2**63)))
    if site.step < MOST_EXCHANGES:
        best = search.leaving_room(best, terms.options.tolerance)
    # New matrices and the old ones together can single patients out, unless the new ones are blurred past use.
    if kept and (best.slope_blur is None or best.base_blur > kept.recipe.base_blur + MOST_EXTRA_BLUR):
        staying = Expansion(terms, patients, kept.centre, task.pooled)
        if same := Search(staying, site.cohort, earlier, room).again(kept.recipe):
            expansion, best = staying, same
    drafts[SUMS] = [expansion.draft(recipe) for recipe in search.alternatives(best)]
    return Answer(drafts, kept=Kept(centre=centre, recipe=best))
