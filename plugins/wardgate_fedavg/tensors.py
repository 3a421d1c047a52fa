"""The one place where torch is loaded, and each link's mean and loss."""

from typing import TYPE_CHECKING

import numpy as np

from wardgate import api

if TYPE_CHECKING:
    from torch import Tensor

_ROWS_AT_ONCE = 4096


def tensor(array: api.Array) -> "Tensor":
    import torch

    # One thread is the fastest at these sizes, and makes sums repeat exactly.
    torch.set_num_threads(1)
    return torch.tensor(array, dtype=torch.float64).contiguous()


def with_ones(design: api.Array) -> "Tensor":
    """With a last column for the biases. The rows are turned in blocks, so that the table is copied only once."""
    inputs = tensor(np.empty(0)).new_ones((len(design), design.shape[1] + 1))
    for start in range(0, len(design), _ROWS_AT_ONCE):
        inputs.numpy()[start : start + _ROWS_AT_ONCE, :-1] = design[start : start + _ROWS_AT_ONCE]
    return inputs


def mean_of(raw: "Tensor", link: api.Link) -> "Tensor":
    if link == "softmax":
        return raw.softmax(1)
    return raw.sigmoid() if link == "logit" else raw.exp() if link == "log" else raw


def summed_loss(raw: "Tensor", target: "Tensor", link: api.Link) -> float:
    """Minus the log-likelihood, up to a constant. Under every link its gradient is the mean less the target."""
    if link == "softmax":
        normaliser = raw.logsumexp(1)
    else:
        normaliser = raw.logaddexp(raw.new_zeros(1)) if link == "logit" else raw.exp() if link == "log" else raw**2 / 2
    return float(normaliser.sum() - (raw * target).sum())
