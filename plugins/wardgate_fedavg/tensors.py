"""The one place where torch is loaded, and each link's mean and loss."""

from typing import TYPE_CHECKING

from wardgate import api

if TYPE_CHECKING:
    from torch import Tensor


def tensor(array: api.Array) -> "Tensor":
    import torch

    # One thread is the fastest at these sizes, and makes sums repeat exactly.
    torch.set_num_threads(1)
    return torch.tensor(array, dtype=torch.float64).contiguous()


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
