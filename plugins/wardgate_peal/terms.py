"""The model's columns. Sums are taken on centred and scaled ones, and mapped back to the data's own units."""

from dataclasses import dataclass
from itertools import combinations, product
from math import prod
from typing import TypeVar

import numpy as np

from wardgate.api import Array, Column, Design, Level, Number, One, Product, Spline, Value
from wardgate_peal.likelihood import Layout
from wardgate_peal.options import Options
from wardgate_peal.structure import Structure

INTERCEPT = "(Intercept)"
T = TypeVar("T")


@dataclass(frozen=True)
class _Factor:
    """In the data's units it is origin + spread × its column."""

    label: str
    column: Value | Level | Spline
    origin: float = 0
    spread: float = 1


class Terms:
    """W is `columns` and then the outcome. Its first column is 1, whether or not the model has an intercept."""

    def __init__(self, options: Options, design: Design, knots: tuple[float, ...]) -> None:
        self.options, self.design, self.knots = options, design, knots
        self.outcome, self.scale = Value(variable=options.outcome), design.number(options.outcome, "outcome")
        self.columns: list[Column] = [One()]
        self._positions: dict[frozenset[_Factor], int] = {frozenset(): 0}
        fixed = [("", ())] * options.intercept + [
            (":".join(term), factors)
            for term in options.terms
            for factors in product(*(self._factors(name, self._may_centre(term), knots) for name in term))
        ]
        varying = [()] * options.site_intercept + [
            (factor,) for name in options.site_slopes for factor in self._factors(name, True)
        ]
        for factors in (*(factors for _, factors in fixed), *varying):
            self._add(factors)
        self.term_of = [term for term, _ in fixed]
        self.labels = [_label(factors) for _, factors in fixed]
        self._basis, self._triangle = np.linalg.qr(np.column_stack([self._raw(factors) for _, factors in fixed]))
        self.site_labels = [_label(factors) for factors in varying]
        self._site = np.array([self._raw(factors) for factors in varying]).reshape(-1, self.width).T
        self._set_patient_effects()

    @property
    def width(self) -> int:
        return len(self.columns) + 1

    def _factors(self, name: str, centred: bool, knots: tuple[float, ...] = ()) -> list[_Factor]:
        variable = self.design.variables[name]
        if not isinstance(variable, Number):
            return [_Factor(f"{name}[{level}]", Level(variable=name, level=level)) for level in variable.levels[1:]]
        if knots and name == self.options.time:
            columns = (Spline(variable=name, knots=knots, index=index) for index in range(len(knots) + 1))
            return [_Factor(f"spline({name})[{column.index + 1}]", column) for column in columns]
        return [_Factor(name, Value(variable=name, centred=centred), variable.origin * centred, variable.spread)]

    def _may_centre(self, term: tuple[str, ...]) -> bool:
        """Centring a product brings in its lower-order terms, so it needs them all in the model."""
        numbers = [name for name in term if isinstance(self._factors(name, True, self.knots)[0].column, Value)]
        present = [set(), *map(set, self.options.terms)]
        return all(set(term) - set(dropped) in present for dropped in _subsets(numbers))

    def _add(self, factors: tuple[_Factor, ...]) -> None:
        if frozenset(factors) not in self._positions:
            self._positions[frozenset(factors)] = len(self.columns)
            columns = tuple(factor.column for factor in factors)
            self.columns.append(Product(factors=columns) if len(columns) > 1 else columns[0])

    def _raw(self, factors: tuple[_Factor, ...]) -> Array:
        """The product in the data's units, as a combination of W's columns."""
        combination = np.zeros(self.width)
        for dropped in _subsets([factor for factor in factors if factor.origin]):
            kept = frozenset(factors) - set(dropped)
            combination[self._positions[kept]] = prod(f.origin for f in dropped) * prod(f.spread for f in kept)
        return combination

    def _set_patient_effects(self) -> None:
        shape = self.options.patient_covariance
        # Independence, and a common variance, are statements about the data's own origin and units.
        slopes = [f for name in self.options.patient_slopes for f in self._factors(name, shape == "correlated")]
        self.random: tuple[Column, ...] = (One(), *(factor.column for factor in slopes))
        self.patient_labels = [INTERCEPT, *(factor.label for factor in slopes)]
        self.structure = Structure(len(self.random), shape)
        spreads = np.array([1, *(factor.spread for factor in slopes)], float)
        self.random_units = spreads if shape == "common-slopes" else np.ones(len(spreads))  # Z = random × these
        self._patient_to_data = np.diag(self.random_units / spreads)
        self._patient_to_data[0, 1:] = [-factor.origin / factor.spread for factor in slopes]

    def layout(self, sites: int) -> Layout:
        """One site cannot be told from the fixed effects, so it keeps only the random effects that they lack."""
        outcome = np.eye(self.width)[-1]
        outcome[0] = 0 if self.options.intercept else self.scale.origin / self.scale.spread
        site = self._site[:, self.site_effects(sites)]
        site = site / self._site_units(sites)
        structure = Structure(site.shape[1], self.options.site_covariance)
        return Layout(self._basis, outcome, site, structure, self.options.criterion == "REML")

    def site_effects(self, sites: int) -> Array:
        """Flags those of `site_labels` that a network of this size can estimate."""
        beyond = self._site - self._basis @ (self._basis.T @ self._site)
        return (np.linalg.norm(beyond, axis=0) > 1e-9 * np.linalg.norm(self._site, axis=0)) | (sites > 1)

    def _site_units(self, sites: int) -> Array:
        return np.linalg.norm(self._site[:, self.site_effects(sites)], axis=0)

    def fixed_in_data_units(self, contrast: Array, covariance: Array) -> tuple[Array, Array]:
        """From v, for which Wv is the residual, and its covariance."""
        back = np.linalg.solve(self._triangle, self._basis.T) * self.scale.spread
        estimates = back @ (self.layout(1).outcome - contrast)
        estimates[0] += self.scale.origin * self.options.intercept
        return estimates, back @ covariance @ back.T

    def patient_to_data(self) -> Array:
        return self._patient_to_data * self.scale.spread

    def site_to_data(self, sites: int) -> Array:
        return np.diag(self.scale.spread / self._site_units(sites))

    def deviance_in_data_units(self, deviance: float, rows: int) -> float:
        if self.options.criterion == "ML":
            return float(deviance + 2 * rows * np.log(self.scale.spread))
        basis = np.log(np.abs(self._triangle.diagonal())).sum()
        return float(deviance + 2 * (rows - len(self.labels)) * np.log(self.scale.spread) + 2 * basis)


def _subsets(items: list[T]) -> list[tuple[T, ...]]:
    return [subset for size in range(len(items) + 1) for subset in combinations(items, size)]


def _label(factors: tuple[_Factor, ...]) -> str:
    return ":".join(factor.label for factor in factors) or INTERCEPT
