"""What a site sees of its own patients. None of it leaves."""

import numpy as np

from wardgate.api import Array, Block, Figure, Line, Points, Rows, Site, Table, Text, modelling
from wardgate.api.formatting import decimals_for, fixed, listed
from wardgate.api.specialised import random_effects
from wardgate_peal.curves import POINTS, columns_at, course_panel, curve, mean_curve, profile_over
from wardgate_peal.exact import complete_rows, products_of
from wardgate_peal.messages import Result
from wardgate_peal.terms import Terms

PERIODS = 10


class LocalModel:
    """The network's model with this site's own effects. It finds them from its own rows."""

    def __init__(self, terms: Terms, result: Result, site: Site) -> None:
        self._terms, self._result = terms, result
        self._rows = complete_rows(terms.options, site)
        self._patient_covariance = result.patient_covariance(site.name)
        self._patients = self._effects_of(self._rows) if len(self._rows) else None
        layout = terms.layout(len(result.contributions))
        coefficients = np.array([effect.estimate for effect in result.estimates.fixed])
        self._typical, covariance = terms.fixed_from_data_units(coefficients, result.estimates.covariance)
        sums = self._patients.sums if self._patients else np.zeros((terms.width, terms.width))
        effects = random_effects.SiteEffects(sums, layout.site, result.site_covariance(terms))
        self._contrast = effects.within @ self._typical
        self._covariance = effects.spread(covariance / result.residual) * result.residual

    def _effects_of(self, rows: Rows) -> random_effects.PatientEffects:
        return random_effects.PatientEffects(products_of(self._terms, rows), self._patient_covariance)

    def overview(self) -> list[Block]:
        if not self._patients:
            return [Text(text="This site has no visits with every variable of the model.")]
        terms, rows = self._terms, self._rows
        times, observed = rows.values[terms.options.time], rows.values[terms.options.outcome]
        columns = columns_at(terms, rows)  # with the observed outcome, so a contrast gives the residuals
        own = (self._contrast @ self._patients.effects).T[rows.patient] * terms.random_units
        here = observed - terms.scale.spread * (columns @ self._contrast)
        network = observed - terms.scale.spread * (columns @ self._typical)
        personal = here + terms.scale.spread * (modelling.build(terms.random, rows) * own).sum(axis=1)
        cuts = np.quantile(times, np.arange(1, PERIODS) / PERIODS)
        _, period = np.unique(np.searchsorted(cuts, times), return_inverse=True)

        def means(values: Array) -> tuple[float, ...]:
            return tuple((np.bincount(period, values) / np.bincount(period)).tolist())

        panel = course_panel(
            terms,
            Points(label="Observed", x=means(times), y=means(observed)),
            Line(label="Model, with this site's effects", x=means(times), y=means(here)),
            Line(label="Model, for a typical site", x=means(times), y=means(network), dashed=True),
        )
        decimals = decimals_for(self._result.estimates.residual_sd, 3)
        sources = "A typical site", "This site's effects", "Each patient's own visits"
        errors = tuple(
            (name, fixed(np.mean(error), decimals), fixed(np.sqrt(np.mean(error**2)), decimals))
            for name, error in zip(sources, observed - np.array([network, here, personal]), strict=True)
        )
        caption = f"Means over up to {PERIODS} periods with similar numbers of visits."
        return [
            Figure(title="How the model fits this site's visits", panels=(panel,), caption=caption),
            Table(
                title=f"Observed less predicted {terms.options.outcome}",
                columns=("Predicted from", "Mean", "Root mean square"),
                rows=errors,
                notes=("Look up a patient to see their own predicted course.",),
            ),
        ]

    def patient(self, rows: Rows) -> list[Block]:
        terms, options = self._terms, self._terms.options
        rows = rows.having(*options.variables)
        if not len(rows):
            return [Text(text="This patient has no visit with every variable of the model.", tone="problem")]
        seen = rows.values[options.time]
        low, high = terms.design.number(options.time, "time").range
        ahead = min(max(high if not self._patients else self._rows.values[options.time].max(), seen.max()), high)
        times = np.linspace(seen.min() if seen.min() < ahead else low, ahead, POINTS)
        latest = np.argsort(seen)[(np.searchsorted(np.sort(seen), times, side="right") - 1).clip(0)]
        course = profile_over(terms, times, {name: rows.values[name][latest] for name in options.variables})
        own = self._effects_of(rows)
        columns, random = columns_at(terms, course), modelling.build(terms.random, course) * terms.random_units
        personal = columns - random @ own.effects[..., 0]
        variances = ((personal @ self._covariance) * personal).sum(axis=1)
        variances += ((random @ own.uncertainty[..., 0]) * random).sum(axis=1) * self._result.residual
        similar = mean_curve(terms, "Similar patients here", times, columns, self._contrast, self._covariance)
        panel = course_panel(
            terms,
            curve(terms, "This patient", times, -personal @ self._contrast, variances),
            similar.replace(band=None, dashed=True),
            Points(label="Measured", x=tuple(seen.tolist()), y=tuple(rows.values[options.outcome].tolist())),
        )
        caption = (
            "The 95% band is for the patient's underlying course; single measurements scatter around it. "
            "Covariates keep their values from the latest visit."
        )
        figure = Figure(title=f"Predicted course of {options.outcome}", panels=(panel,), caption=caption)
        return [*self._unknown_terms(columns), figure]

    def _unknown_terms(self, columns: Array) -> list[Text]:
        """A warning, if these rows of W have a level or a number whose effect could not be estimated."""
        labels = self._terms.fixed.labels
        unknown = [label for label in self._result.estimates.unknown if columns[:, labels.index(label)].any()]
        if not unknown:
            return []
        text = (
            f"The network could not estimate {listed(unknown)}, which applies to this patient. "
            "The course takes it to have no effect."
        )
        return [Text(text=text, tone="problem")]
