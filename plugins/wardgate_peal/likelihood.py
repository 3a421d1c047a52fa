"""The profiled deviance, from each site's F = Σ W′V⁻¹W and g = Σ log|V| over its patients.

All variances are relative to the residual one. A contrast v is a vector for which Wv is a residual.
"""

from dataclasses import dataclass

import numpy as np

from wardgate.api import Array, random_effects
from wardgate_peal.structure import Structure

COLLINEAR = 1e-6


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
