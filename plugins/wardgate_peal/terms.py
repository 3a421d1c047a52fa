"""The mixed model's parts as combinations of W's columns, and the way back to the data's own units."""

from itertools import compress

import numpy as np

from wardgate.api import Array, Column, Design, One, Rows, Value, modelling
from wardgate_peal.likelihood import Layout
from wardgate_peal.options import Options
from wardgate_peal.structure import Structure

INTERCEPT = modelling.INTERCEPT


class Terms:
    """W is `columns` and then the outcome. Its first column is 1, whether or not the model has an intercept.

    `labels` and `term_of` have an entry for each fixed coefficient. `random` and `structure` describe a patient's
    random effects, and `layout` the sites'.
    """

    def __init__(self, options: Options, design: Design, knots: tuple[float, ...]) -> None:
        self.options, self.design, self.knots = options, design, knots
        self.outcome, self.scale = Value(variable=options.outcome), design.number(options.outcome, "outcome")
        self.fixed = modelling.Terms(design, options.terms, {options.time: knots} if knots else {})
        self._straight = modelling.Terms(design, ())  # a random slope of time is never a spline
        slopes = [factor for name in options.site_slopes for factor in self._straight.factors_of(name)]
        time = Value(variable=options.time)
        in_spline = {time} if knots and (options.time,) in options.terms else set()
        further = (factor.column for factor in slopes if factor.column not in in_spline)
        self.columns: list[Column] = list(dict.fromkeys((*self.fixed.columns, *further)))

        first, unit = int(not options.intercept), np.eye(self.width)
        term_of = {at: ":".join(term) for term, positions in self.fixed.positions.items() for at in positions}
        self.labels = self.fixed.labels[first:]
        self.term_of = [term_of.get(position, "") for position in range(first, len(self.fixed.labels))]
        in_data_units = unit[:, : len(self.fixed.labels)] @ np.linalg.inv(self.fixed.to_data)
        # The fit uses an orthonormal basis of the fixed effects, however far from zero the data lie.
        self._basis, self._triangle = np.linalg.qr(in_data_units[:, first:])
        self._to_data = np.linalg.solve(self._triangle, self._basis.T) * self.scale.spread

        self._site_labels = [INTERCEPT] * options.site_intercept + [factor.label for factor in slopes]
        site = [unit[0]] * options.site_intercept
        for factor in slopes:
            column = self._line_from_spline() if factor.column in in_spline else unit[self.columns.index(factor.column)]
            site.append(factor.origin * unit[0] + factor.spread * column)
        self._site = np.array(site).reshape(-1, self.width).T
        self._set_patient_effects()

    @property
    def width(self) -> int:
        return len(self.columns) + 1

    def in_words(self, label: str) -> str:
        """A fixed or random effect's label in the study's words."""
        if label in self.fixed.labels:
            return modelling.label_in_words(self.fixed, label)
        slopes = tuple(dict.fromkeys((*self.options.patient_slopes, *self.options.site_slopes)))
        return modelling.label_in_words(modelling.Terms(self.design, slopes), label)

    def random_effect_in_words(self, label: str) -> str:
        return "the intercept" if label == INTERCEPT else f"the slope of {self.in_words(label)}"

    def _line_from_spline(self) -> Array:
        """Time itself, which a natural spline spans."""
        name, combination = self.options.time, np.zeros(self.width)
        rows = Rows.of(self.design.variables, {name: np.linspace(*self.design.number(name, "time").range, 256)})
        used = [0, *self.fixed.positions[name,]]
        spline = modelling.build([self.columns[position] for position in used], rows)
        combination[used] = np.linalg.lstsq(spline, Value(variable=name).evaluate(rows, {}))[0]
        return combination

    def _set_patient_effects(self) -> None:
        shape = self.options.patient_covariance
        # Independence, and a common variance, are statements about the data's own origin and units.
        names, centred = self.options.patient_slopes, shape == "correlated"
        slopes = [factor for name in names for factor in self._straight.factors_of(name, centred)]
        self.random: tuple[Column, ...] = (One(), *(factor.column for factor in slopes))
        self.patient_labels = [INTERCEPT, *(factor.label for factor in slopes)]
        self.structure = Structure(len(self.random), shape)
        spreads = np.array([1, *(factor.spread for factor in slopes)], float)
        self.random_units = spreads if shape == "common-slopes" else np.ones(len(spreads))  # Z = random × these
        self.patient_to_data = self.scale.spread * np.diag(self.random_units / spreads)
        self.patient_to_data[0, 1:] = [-self.scale.spread * factor.origin / factor.spread for factor in slopes]

    def layout(self, sites: int) -> Layout:
        """One site cannot be told from the fixed effects, so it keeps only the random effects that they lack."""
        outcome = np.eye(self.width)[-1]
        outcome[0] = 0 if self.options.intercept else self.scale.origin / self.scale.spread
        site = self._site[:, self.has_site_effect(sites)]
        site = site / self._site_units(sites)
        structure = Structure(site.shape[1], self.options.site_covariance)
        return Layout(self._basis, outcome, site, structure, self.options.criterion == "REML")

    def has_site_effect(self, sites: int) -> Array:
        """Flags the site effects that a network of this size can estimate."""
        beyond = self._site - self._basis @ (self._basis.T @ self._site)
        return (np.linalg.norm(beyond, axis=0) > 1e-9 * np.linalg.norm(self._site, axis=0)) | (sites > 1)

    def site_labels(self, sites: int) -> list[str]:
        return list(compress(self._site_labels, self.has_site_effect(sites)))

    def _site_units(self, sites: int) -> Array:
        return np.linalg.norm(self._site[:, self.has_site_effect(sites)], axis=0)

    def fixed_in_data_units(self, contrast: Array, covariance: Array) -> tuple[Array, Array]:
        """The coefficients and their covariance, from a contrast and its covariance."""
        estimates = self._to_data @ (self.layout(1).outcome - contrast)
        estimates[0] += self.scale.origin * self.options.intercept
        return estimates, self._to_data @ covariance @ self._to_data.T

    def fixed_variances(self, covariance: Array) -> Array:
        """Of the coefficients, from a contrast's covariance."""
        return (self._to_data @ covariance @ self._to_data.T).diagonal()

    def fixed_from_data_units(self, estimates: Array, covariance: Array) -> tuple[Array, Array]:
        """The inverse of `fixed_in_data_units`."""
        forward = self._basis @ self._triangle / self.scale.spread
        origin = self.scale.origin * self.options.intercept * forward[:, 0]
        return self.layout(1).outcome - forward @ estimates + origin, forward @ covariance @ forward.T

    def site_to_data(self, sites: int) -> Array:
        """A factor for each site effect."""
        return self.scale.spread / self._site_units(sites)

    def deviance_in_data_units(self, deviance: float, rows: int) -> float:
        if self.options.criterion == "ML":
            return float(deviance + 2 * rows * np.log(self.scale.spread))
        basis = np.log(np.abs(self._triangle.diagonal())).sum()
        return float(deviance + 2 * (rows - len(self.labels)) * np.log(self.scale.spread) + 2 * basis)
