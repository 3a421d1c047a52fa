"""A regression's exact fit at one site, under a quadratic pull toward given weights."""

from typing import TYPE_CHECKING

import numpy as np

from wardgate import api
from wardgate_fedavg.tensors import mean_of, summed_loss, tensor, with_ones

if TYPE_CHECKING:
    from torch import Tensor

MOST_STEPS = 100
MOST_HALVINGS = 60
# Curvature only steers the steps, so at a large site a part of the patients is enough for it.
MOST_PATIENTS_FOR_CURVATURE = 50_000


def minimise(sample: api.Sample, centre: api.Array, pull: api.Array, tilt: api.Array, free: api.Array) -> api.Array:
    """Of loss(w) + tilt′(w − centre) + ½(w − centre)′ pull (w − centre), over the `free` weights."""
    import torch

    x, y = with_ones(sample.design), tensor(sample.target)
    origin, metric, slope, chosen = tensor(centre), tensor(pull), tensor(tilt), torch.from_numpy(np.flatnonzero(free))
    stride = -(-len(sample) // MOST_PATIENTS_FOR_CURVATURE)

    def evaluate(shift: "Tensor") -> tuple["Tensor", float]:
        raw = x @ (origin + shift).view(y.shape[1], -1).T
        return raw, summed_loss(raw, y, sample.link) + float(shift @ (slope + metric @ shift / 2))

    shift = torch.zeros_like(origin)
    raw, value = evaluate(shift)
    for _ in range(MOST_STEPS):
        mean = mean_of(raw, sample.link)
        gradient = (((mean - y).T @ x).ravel() + slope + metric @ shift)[chosen]
        hessian = stride * _hessian(x[::stride], mean[::stride], sample.link) + metric
        step = torch.zeros_like(shift)
        step[chosen] = torch.linalg.solve(hessian[chosen][:, chosen], gradient)
        if float(step[chosen] @ gradient) < 1e-8 + 1e-12 * abs(value):
            return (origin + shift - step).numpy()
        for _ in range(MOST_HALVINGS):
            raw, tried = evaluate(shift - step)
            if tried <= value:
                break
            step /= 2
        shift, value = shift - step, tried
    return (origin + shift).numpy()


def _hessian(x: "Tensor", mean: "Tensor", link: api.Link) -> "Tensor":
    import torch

    if link == "identity":
        return x.T @ x
    if link != "softmax":
        return x.T @ (x * (mean * (1 - mean) if link == "logit" else mean))
    spread = (mean[:, :, None] * x[:, None, :]).flatten(1)
    return torch.block_diag(*(x.T @ (x * chance[:, None]) for chance in mean.T)) - spread.T @ spread  # type: ignore[no-untyped-call]
