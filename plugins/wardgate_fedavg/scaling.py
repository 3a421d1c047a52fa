"""Standardised inputs, which make a penalty and a step mean the same whatever scale the study gave a number."""

from typing import Self

import numpy as np

from wardgate import api
from wardgate_fedavg.layout import Layout

_MIN_SD = 1e-6
MIN_LEVEL_SCALE = 0.2  # that of a level which 1% of patients have


def level_scales(layout: Layout, means: api.Array) -> api.Array:
    """In a network, twice the SD of each level's indicator (Gelman, 2008). Any other input has 1.

    Unscaled, a rare level would lose much of its effect to the weight decay, since so few patients pull against it.
    """
    is_level = [bool(layout.hidden) and isinstance(column, api.Level) for column in layout.inputs]
    return np.where(is_level, np.sqrt(np.maximum(4 * means * (1 - means), MIN_LEVEL_SCALE**2)), 1)


class Scaling(api.Record):
    """Every input is centred. A number is also divided by its standard deviation."""

    centres: api.Floats
    scales: api.Floats

    @classmethod
    def of(cls, layout: Layout, design: api.Array, shares: api.Array | None = None) -> Self:
        is_number = np.array([isinstance(column, api.Value) for column in layout.inputs])
        means = np.average(design, axis=0, weights=shares)
        sd = np.sqrt(np.average((design - means) ** 2, axis=0, weights=shares))
        scales = np.where(is_number & (sd > _MIN_SD), sd, level_scales(layout, means))
        return cls(centres=api.rounded(means, 8), scales=api.rounded(scales, 8))

    def apply(self, design: api.Array) -> api.Array:
        return (design - self.centres) / self.scales

    def standardise(self, layout: Layout, weights: api.Array) -> api.Array:
        """The weights of the same model on standardised inputs."""
        weights = weights.copy()
        first = layout.blank.blocks(weights)[0]
        first[:, -1] += first[:, :-1] @ self.centres
        first[:, :-1] *= self.scales
        return weights

    def restore(self, layout: Layout, weights: api.Array) -> api.Array:
        weights = weights.copy()
        first = layout.blank.blocks(weights)[0]
        first[:, :-1] /= self.scales
        first[:, -1] -= first[:, :-1] @ self.centres
        return weights

    def first_weights(self, layout: Layout) -> api.Array:
        """Standardised. Random weights are taken as they are, so that every unit begins amid the patients."""
        weights = layout.first_weights()
        return weights if layout.options.warm_start is None else self.standardise(layout, weights)
