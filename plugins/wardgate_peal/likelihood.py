"""The profiled deviance (Bates and others, 2015), and the notation of this package.

For one patient, W = [X y] holds the model's columns and the outcome, centred and scaled. Z holds the columns of the
patient's random effects, G is those effects' covariance, and V = I + ZGZ′. All variances are relative to the residual
one. The likelihood needs only F = Σ W′V⁻¹W and g = Σ log|V| over each site's patients.

A contrast is v = (−β, 1), so that Wv is the residual. A slope of F is minus its derivative in a variance parameter.
"""

from dataclasses import dataclass

import numpy as np

from wardgate.api import Array
from wardgate.api.specialised import random_effects
from wardgate_peal.structure import Structure

COLLINEAR = 1e-6  # the share of a column's sum of squares that the earlier ones may leave, if it follows from them


@dataclass(frozen=True)
class Layout:
    """The model's parts, as combinations of W's columns."""

    fixed: Array
    outcome: Array
    site: Array
    site_structure: Structure
    restricted: bool  # REML


class Profile:
    """The deviance at the best fixed effects, and at the best residual variance unless one is given."""

    def __init__(
        self, layout: Layout, sums: Array, log_determinant: float, rows: int, site: Array, residual: float | None = None
    ) -> None:
        self._layout, fixed = layout, layout.fixed
        self.sites = random_effects.SiteEffects(sums, layout.site, site)
        total = self.sites.sums.sum(axis=0)
        root = np.linalg.cholesky(fixed.T @ total @ fixed)
        whitened = np.linalg.solve(root, fixed.T)
        self.covariance = whitened.T @ whitened
        self.contrast = layout.outcome - self.covariance @ total @ layout.outcome
        squares = self.contrast @ total @ self.contrast
        if not squares > 0:
            raise np.linalg.LinAlgError("no residual variation is left")
        freedom = rows - fixed.shape[1] * layout.restricted
        self.residual = float(residual or squares / freedom)
        self.deviance = float(
            log_determinant
            + self.sites.log_determinant
            + 2 * np.log(root.diagonal()).sum() * layout.restricted
            + freedom * np.log(2 * np.pi * self.residual)
            + squares / self.residual
        )

    def gradients(self) -> tuple[Array, Array]:
        """In each site's F, and in the covariance of the site effects."""
        weight = np.outer(self.contrast, self.contrast) / self.residual + self.covariance * self._layout.restricted
        crossed = self._layout.site.T @ self.sites.sums
        in_site = crossed @ self._layout.site - crossed @ weight @ crossed.swapaxes(1, 2)
        return self.sites.spread(weight), in_site.sum(axis=0)


def independent_columns(products: Array) -> list[int]:
    """Those that the earlier ones do not explain, to within rounding."""
    left, kept = products.copy(), []
    for position in range(len(left)):
        if left[position, position] > COLLINEAR * products[position, position] + 1e-14 * products.max():
            kept.append(position)
            left -= np.outer(left[position], left[position]) / left[position, position]
    return kept
