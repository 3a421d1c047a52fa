"""The coordinator's picture of one site's likelihood, from the sums of `expansion.py`.

Let M̄ be the patients' mean information, in the covariance's shape, E = M − M̄, Δ = G − G₀ and K = (I + ΔM̄)⁻¹Δ. Then

    F(G) = F(G₀) − Σ U′(K − KEK + …)U
    g(G) = g(G₀) + m log|I + ΔM̄| − Σ tr((KE)²)/2 + Σ tr((KE)³)/3 − …

The first terms are exact where all patients have the same visits. Of the later ones, those that would single
patients out are not sent, and are taken at their expectation given the visits.
"""

from itertools import permutations
from typing import Self

import numpy as np

from wardgate.api import Array, CrossProductsOutput, Floats, Record
from wardgate_peal.expansion import anchor
from wardgate_peal.fitting import Pooled
from wardgate_peal.structure import Structure, inverse_where_known, of_eigenvalues
from wardgate_peal.terms import Terms
from wardgate_peal.totals import Totals

# About how wrong slope matrices are when carried over from the exchange before, as a share.
INHERITED = 0.15


class Series(Record):
    """Polynomials in the coordinates of K."""

    patients: int
    rows: int
    order: int  # of the residuals' totals: 0, 1 or 2
    has_cubes: bool
    missing: float  # the share of patients who are not in the slope matrices
    base_blur: float
    slope_blur: float
    matrix_blur: float
    anchored: bool  # whether the residuals were taken around the pooled coefficients
    centre: Floats
    information: Floats  # M̄
    sums: Floats
    own_contrast: Floats  # of the site alone
    sum_slopes: Floats
    bend: Floats  # the K that stands in for KEK in the slope matrices, as a quadratic form
    corner_curvature: Floats
    log_determinant: float
    determinant_slopes: Floats
    cubic: Floats  # of the deviance
    determinant_curvature: Floats  # the mean of tr((KE)²)
    change: Floats  # the mean square size of KM, as a quadratic form
    unevenness: Floats  # and that of KE

    @classmethod
    def read(
        cls, output: CrossProductsOutput, terms: Terms, centre: Array, pooled: Pooled | None, before: Self | None
    ) -> Self:
        """`centre` is where the site was asked to expand, and `before` its series from the exchange before."""
        structure, patients, size = terms.structure, output.patients, len(terms.structure)
        if output.matrices.shape not in [(count, terms.width, terms.width) for count in (1, 1 + size)]:
            raise ValueError("the matrices do not fit the model")
        totals, sums, has_slopes = Totals.read(output.totals, size), output.matrices[0], len(output.matrices) > 1
        information = structure.matrix(totals.information / structure.cells / patients)
        sum_slopes = output.matrices[1:].copy() if has_slopes else np.zeros((size, *sums.shape))
        missing, matrix_blur = totals.omitted if has_slopes else 1.0, totals.matrix_blur
        centre = before.centre if before and totals.stays else centre
        if before and before.missing < missing and not has_slopes:
            sum_slopes, missing = before.slopes_at(centre, structure), before.missing
            matrix_blur = float(np.hypot(before.matrix_blur, INHERITED))
        even_bend = structure.coordinates(structure.patterns[:, None] @ information @ structure.patterns)  # KM̄K
        even = patients * even_bend @ structure.traces(information)
        squares = even if totals.squares is None else totals.squares
        bend, cubic = _from_cubes(totals, even, even_bend)
        unevenness = _size(squares - even, even)
        determinant_slopes, corner = np.zeros(size), np.zeros((size, size))
        if totals.slopes is not None:
            contrast, covariance = anchor(terms, sums, pooled)
            if missing or matrix_blur or totals.slope_blur:  # the totals supply what the matrices lack
                determinant_slopes = np.tensordot(sum_slopes, covariance, 2) - totals.leverage
                sum_slopes[:, -1, -1] += totals.slopes - sum_slopes @ contrast @ contrast
            if totals.curvature is None:
                corner = (squares - even) * (contrast @ sums @ contrast) / output.rows
            else:
                corner = totals.curvature - even_bend @ totals.slopes
            corner -= bend @ totals.slopes
        return cls(
            patients=patients,
            rows=output.rows,
            order=(totals.slopes is not None) + (totals.curvature is not None),
            has_cubes=totals.cubes is not None,
            missing=missing,
            base_blur=totals.base_blur,
            slope_blur=totals.slope_blur,
            matrix_blur=matrix_blur,
            anchored=pooled is not None,
            centre=centre,
            information=information,
            sums=sums,
            own_contrast=anchor(terms, sums, None)[0],
            sum_slopes=sum_slopes,
            bend=bend,
            corner_curvature=corner,
            log_determinant=totals.log_determinant,
            determinant_slopes=determinant_slopes,
            cubic=cubic,
            determinant_curvature=(squares - even) / patients,
            change=(even + unevenness) / patients,
            unevenness=unevenness / patients,
        )

    def slopes_at(self, centre: Array, structure: Structure) -> Array:
        inverse = np.linalg.inv(np.eye(structure.size) + (centre - self.centre) @ self.information)
        return np.tensordot(structure.coordinates(inverse @ structure.patterns @ inverse.T), self.sum_slopes, 1)


def _size(form: Array, unit: Array) -> Array:
    """Where one variance rises and another falls, tr((KE)²) can cancel though KE is large. This form cannot."""
    root = of_eigenvalues(lambda values: 1 / np.sqrt(inverse_where_known(values)), unit)
    return root @ of_eigenvalues(np.abs, np.linalg.solve(root, np.linalg.solve(root, form).T)) @ root


def _from_cubes(totals: Totals, even: Array, even_bend: Array) -> tuple[Array, Array]:
    """Two expectations that Σ tr((KM)³) gives.

    A covariate that is constant within patients has U = M·constant. So Σ U′KEKU is about Σ U′BU, for the B that
    makes Σ M(KEK − B)M vanish. And a residual has uu′ of about σ²M, which gives the deviance's third-order term.
    """
    if totals.cubes is None or totals.squares is None:
        return np.zeros_like(even_bend), np.zeros_like(even_bend)
    mixed, sizes = even_bend @ totals.squares, np.sqrt(totals.squares.diagonal().clip(1e-300))
    inverse = np.linalg.pinv(totals.squares / sizes / sizes[:, None], 1e-5) / sizes / sizes[:, None]
    cubic = mixed - 2 * totals.cubes / 3 - even_bend @ even / 3
    return (totals.cubes - mixed) @ inverse, np.mean([cubic.transpose(axes) for axes in permutations(range(3))], axis=0)
