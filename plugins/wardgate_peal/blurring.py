"""Noise in the patients' weights, which only the site knows.

Where most patients keep the same visits, their weights are the same, and a recipient can combine the sums so that
they all cancel and a patient with unusual visits remains. With noise they never cancel: each leaves a little of their
own outcome in every combination. Omitting n patients costs as much accuracy as a blur of √n, and a blur of about 1
is usually enough.
"""

import numpy as np

from wardgate.api import Array
from wardgate_peal.patients import between
from wardgate_peal.structure import inverse_where_known, of_eigenvalues

MOST_SHARE = 0.4


class Blur:
    def __init__(self, information: Array, patterns: Array) -> None:
        self._shape, mean = information.shape, information.mean(axis=-1)
        self._whitening = of_eigenvalues(lambda values: np.sqrt(inverse_where_known(values)), mean)
        # A patient with unusually many visits must not stand out by their noise.
        self._loudness = (np.einsum("iim->m", between(self._whitening, information)) / len(mean)).clip(1)
        # Any combination of the patterns then gets noise in proportion to its own effect on the weights.
        overlaps = np.einsum("aij,bji->ab", patterns @ mean, patterns @ mean)
        self._mixing = of_eigenvalues(lambda values: np.sqrt(values.clip(0)), overlaps)

    def share(self, blur: float) -> float:
        """Of each patient's weight, for noise that in all is as large as `blur` patients."""
        return float(min(blur / np.sqrt(self._shape[-1]), MOST_SHARE))

    def noise(self, seed: tuple[int, int], blur: float, order: int) -> Array:
        """To add to the middle of U′·U, for each derivative of this order."""
        shape = (*[len(self._mixing)] * order, *self._shape)
        if not blur:
            return np.zeros(shape)
        noise = np.random.default_rng(seed).uniform(-1, 1, shape) * np.sqrt(3 / len(self._whitening))
        noise = np.einsum("ia,...abm->...ibm", self._whitening, self._whitening @ noise)
        if order == 2:
            noise = (noise + noise.swapaxes(0, 1)) / np.sqrt(2)
        for axis in range(order):
            noise = np.moveaxis(np.tensordot(self._mixing, noise, (1, axis)), 0, axis)
        return noise * self.share(blur) / self._loudness
