"""Local training by mini-batch steps, for FedAvg, FedProx and Mime Lite.

The backward pass and Adam are written out: torch.optim takes over a second to load, and at these sizes
autograd's bookkeeping costs more than the arithmetic. The tests compare both with torch's own.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from wardgate import api
from wardgate_fedavg.tensors import mean_of, tensor, with_ones

if TYPE_CHECKING:
    from torch import Tensor

ADAM_MEAN, ADAM_SQUARE, ADAM_EPSILON = 0.9, 0.999, 1e-8


@dataclass(frozen=True)
class Descent:
    """Each step follows gradient + decay·w + proximal·(w − start) + drift, times the rate."""

    epochs: int
    batch_size: int
    rate: float
    adam: bool
    decay: api.Array  # for each weight
    proximal: float = 0.0
    drift: api.Array | None = None

    def run(self, sample: api.Sample, start: api.Network, free: api.Array, rng: np.random.Generator) -> api.Array:
        """The trained weights. Only the `free` ones move."""
        import torch

        with torch.inference_mode():
            weights, moves = tensor(start.flat), tensor(free)
            pull = tensor(self.decay + self.proximal)
            offset = tensor(-self.proximal * start.flat + (0 if self.drift is None else self.drift))
            gradient, mean, square = (torch.zeros_like(weights) for _ in range(3))
            backward = _Backward(start.shape, sample.link, weights, gradient)
            design, target = with_ones(sample.design), tensor(sample.target)
            # Batches are of equal size, since a last one of a few patients would leave their mark on the weights.
            batches, step = -(-len(sample) // self.batch_size), 0
            for _ in range(self.epochs):
                order = torch.from_numpy(rng.permutation(len(sample)))
                for x, y in zip(design[order].tensor_split(batches), target[order].tensor_split(batches), strict=True):
                    step += 1
                    backward.fill(x, y)
                    direction = torch.addcmul(offset, pull, weights).add_(gradient, alpha=1 / x.shape[0]).mul_(moves)
                    if not self.adam:
                        weights.add_(direction, alpha=-self.rate)
                        continue
                    mean.lerp_(direction, 1 - ADAM_MEAN)
                    square.lerp_(direction.mul_(direction), 1 - ADAM_SQUARE)
                    unbiased = (1 - ADAM_SQUARE**step) ** 0.5
                    size = self.rate * unbiased / (1 - ADAM_MEAN**step)
                    weights.addcdiv_(mean, square.sqrt().add_(ADAM_EPSILON * unbiased), value=-size)
            return weights.numpy()


class _Backward:
    """Writes the summed loss's gradient in place. Inputs come with a last column of ones, for the biases."""

    def __init__(self, shape: tuple[int, ...], link: api.Link, weights: "Tensor", gradient: "Tensor") -> None:
        import torch

        sizes = [(units, sources + 1) for sources, units in pairwise(shape)]

        def blocks(flat: "Tensor") -> list["Tensor"]:
            parts = torch.split(flat, [rows * columns for rows, columns in sizes])
            return [part.view(size) for part, size in zip(parts, sizes, strict=True)]

        self._torch, self._link, self._slopes = torch, link, blocks(gradient)
        self._forward = [block.T for block in blocks(weights)]
        self._back = [block[:, :-1] for block in blocks(weights)]

    def fill(self, x: "Tensor", y: "Tensor") -> None:
        torch, signals, hidden = self._torch, [x], []
        for block in self._forward[:-1]:
            hidden.append(signals[-1].mm(block).relu_())
            signals.append(torch.constant_pad_nd(hidden[-1], (0, 1), 1.0))
        back = mean_of(signals[-1].mm(self._forward[-1]), self._link).sub_(y)
        for depth in reversed(range(len(signals))):
            torch.mm(back.T, signals[depth], out=self._slopes[depth])
            if depth:
                back = back.mm(self._back[depth]).mul_(hidden[depth - 1].sign())
