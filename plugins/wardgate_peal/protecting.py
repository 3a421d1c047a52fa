"""The richest sums that single nobody out. The gate's own check guides the search, and then has the last word."""

from collections.abc import Iterable, Sequence

import numpy as np

from wardgate.api import Array, Cohort, CrossProducts
from wardgate_peal.expansion import Expansion, Recipe
from wardgate_peal.totals import count_totals

BASE_BLURS = (0, 0.06, 0.12, 0.25, 0.5, 1, 2)
SLOPE_BLURS = (0, 0.5, 1, 2, 3)
MATRIX_BLURS = (0, 0.7, 1, 1.4, 2, 3)
CURVATURE_BLURS = (0, 2, 5)
TIGHT = 0.03
MOST_OMITTED = 0.2
MOST_ROUNDS = 4
# Above this many patients a second full draft costs much, and the first is rarely stopped.
LARGE = 3000


class Search:
    """`room` is how many matrices and totals the gate allows a site of this size."""

    def __init__(self, expansion: Expansion, cohort: Cohort, earlier: Sequence[CrossProducts], room: int) -> None:
        self._expansion, self._cohort, self._earlier, self._room = expansion, cohort, earlier, room

    def best(self, seed: int) -> Recipe:
        """Adds one kind of sum after another, in order of how much the fit needs it."""
        plainest = Recipe(seed=seed)
        if everything := self._first([plainest.replace(slope_blur=0, matrix_blur=0, curvature_blur=0, cubes=True)]):
            return everything
        base = self._first(plainest.replace(base_blur=blur) for blur in BASE_BLURS)
        if not base:
            return plainest
        # A base that only just passes leaves no room for anything more.
        bases = [base.replace(base_blur=blur) for blur in BASE_BLURS if blur >= base.base_blur][:3]
        sloped = self._first(one.replace(slope_blur=blur) for one in bases for blur in SLOPE_BLURS)
        if not sloped:
            return base
        best = self._with_matrices(sloped) or sloped
        best = cubed if self._has_room(cubed := best.replace(cubes=True)) else best
        return self._first(best.replace(curvature_blur=blur) for blur in CURVATURE_BLURS) or best

    def leaving_room(self, best: Recipe, tolerance: float) -> Recipe:
        """Where visits follow a schedule, only one exchange can have exact sums. A tight tolerance needs the last."""
        expected_error = (best.matrix_blur or 0) / np.sqrt(self._expansion.count) / 2
        if tolerance >= min(expected_error, TIGHT):
            return best
        blurred = best.replace(base_blur=1, slope_blur=0.7, matrix_blur=MATRIX_BLURS[-1], curvature_blur=None)
        return self._first([blurred]) or best

    def again(self, sent: Recipe) -> Recipe | None:
        """The matrices that were sent before, with the residuals taken around the pooled coefficients."""
        same = sent.replace(stays=True)
        return self._first([same, same.replace(curvature_blur=None)]) if sent.slope_blur is not None else None

    def alternatives(self, best: Recipe) -> list[Recipe]:
        """Richest first. The later ones are for where another analysis has sums of the same outcome."""
        if best.slope_blur is None or best.stays:
            return [best]
        plainest = Recipe(seed=best.seed, base_blur=max(best.base_blur, 1))
        sloped = plainest.replace(slope_blur=SLOPE_BLURS[-1])
        if self._expansion.count >= LARGE:
            return [best, sloped]
        exact = best.replace(matrix_blur=None, omitted=(), curvature_blur=None)
        blurred = sloped.replace(matrix_blur=MATRIX_BLURS[-1], omitted=best.omitted)
        return [
            best,
            *filter(self._has_room, [exact, blurred]),
            sloped,
            plainest,
            plainest.replace(base_blur=best.base_blur),
        ]

    def _with_matrices(self, sloped: Recipe) -> Recipe | None:
        """Omitting n patients costs about as much accuracy as a blur of √n, so the two grow together."""
        for blur in MATRIX_BLURS:
            recipe = sloped.replace(matrix_blur=blur)
            most = MOST_OMITTED * self._expansion.count if blur == MATRIX_BLURS[-1] else blur**2
            for _ in range(MOST_ROUNDS * self._has_room(recipe)):
                if not (flags := self._singled_out(recipe)).any():
                    return recipe
                omitted = tuple(sorted({*recipe.omitted, *np.flatnonzero(flags).tolist()}))
                if not len(recipe.omitted) < len(omitted) <= most:
                    break
                recipe = recipe.replace(omitted=omitted)
        return None

    def _first(self, recipes: Iterable[Recipe]) -> Recipe | None:
        return next((one for one in recipes if self._has_room(one) and not self._singled_out(one).any()), None)

    def _has_room(self, recipe: Recipe) -> bool:
        size = len(self._expansion.terms.structure)
        order = (recipe.slope_blur is not None) + (recipe.curvature_blur is not None)
        return count_totals(size, order, recipe.cubes) + 1 + size * (recipe.matrix_blur is not None) <= self._room

    def _singled_out(self, recipe: Recipe) -> Array:
        return self._expansion.draft(recipe).singles_out(self._cohort, self._earlier)
