"""A site's mini-batch training, and fits to convergence. torch loads on first use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from wardgate import api
from wardgate.api import specialised

if TYPE_CHECKING:
    from torch import Tensor

Batch = Callable[[api.Array], api.Array]  # from patients' positions to their rows of the design matrix
MAX_ITERATIONS = 200
CHUNK_CELLS, KEPT_CHUNKS = 2**24, 4  # a larger table is built again for each iteration, to bound the memory
_MAX_LOG_MEAN = 30
_MIN_PRECISION = 1e-4  # so that an input which nobody has keeps its weight


def tensor(array: api.Array) -> "Tensor":
    import torch

    # One thread is the fastest at these sizes, and makes sums repeat exactly.
    torch.set_num_threads(1)
    return torch.tensor(np.ascontiguousarray(array), dtype=torch.float64)


def layers(shape: Sequence[int], flat: "Tensor") -> list["Tensor"]:
    """Views of a vector in the order of `Network.flat`: for each layer a row for each unit, with its bias last."""
    parts = flat.split([units * (inputs + 1) for inputs, units in pairwise(shape)])  # type: ignore[no-untyped-call]
    return [part.view(units, -1) for part, units in zip(parts, shape[1:], strict=True)]


def affine(layer: "Tensor", signal: "Tensor") -> "Tensor":
    return layer[:, -1].addmm(signal, layer[:, :-1].T)


def forward(parameters: Sequence["Tensor"], design: "Tensor") -> "Tensor":
    signal = design
    for depth, layer in enumerate(parameters):
        signal = affine(layer, signal.relu() if depth else signal)
    return signal


def losses(raw: "Tensor", target: "Tensor", link: specialised.Link) -> "Tensor":
    """Minus each patient's log-likelihood, up to a constant."""
    from torch.nn import functional

    if link == "softmax":
        return functional.cross_entropy(raw, target, reduction="none")
    if link == "logit":
        return functional.binary_cross_entropy_with_logits(raw, target, reduction="none")[:, 0]
    if link == "log":
        return functional.poisson_nll_loss(raw.clamp(max=_MAX_LOG_MEAN), target, reduction="none")[:, 0]
    return functional.mse_loss(raw, target, reduction="none")[:, 0] / 2


def _weighted(each: "Tensor", shares: api.Array | None, patients: api.Array) -> "Tensor":
    return each if shares is None else each * tensor(shares[patients])


def minimise(terms: Callable[["Tensor"], Iterable["Tensor"]], start: api.Array) -> api.Array:
    """The weights that minimise the sum of the terms, by L-BFGS. Only one term's graph is in memory at a time."""
    import torch

    flat = tensor(start).requires_grad_()
    optimiser = torch.optim.LBFGS([flat], max_iter=MAX_ITERATIONS, line_search_fn="strong_wolfe")

    def evaluate() -> float:
        optimiser.zero_grad()
        total = 0.0
        for term in terms(flat):
            term.backward()  # type: ignore[no-untyped-call]
            total += term.item()
        return total

    optimiser.step(evaluate)  # type: ignore[no-untyped-call]
    return flat.detach().numpy()


def fit(
    start: api.Network,
    link: specialised.Link,
    design: Batch,
    target: api.Array,
    penalty: api.Array,
    centre: api.Array | None = None,
    shares: api.Array | None = None,
) -> api.Array:
    """The weights w that minimise the mean loss plus ½ Σ penalty·(w − centre)². The centre is zero by default.

    `shares` multiply the patients' losses.
    """
    shape, centre = start.shape, np.zeros(len(penalty)) if centre is None else centre
    chunks = np.array_split(np.arange(len(target)), ceil(len(target) * sum(shape) / CHUNK_CELLS))
    if link == "logit" and len(start.layers) == len(chunks) == 1:
        return _fit_logistic(design(chunks[0]), target[:, 0], penalty, centre, shares)
    strength, origin = tensor(penalty), tensor(centre)

    @lru_cache(KEPT_CHUNKS)
    def chunk(number: int) -> tuple["Tensor", "Tensor"]:
        return tensor(design(chunks[number])), tensor(target[chunks[number]])

    def terms(flat: "Tensor") -> Iterator["Tensor"]:
        for number in range(len(chunks)):
            x, y = chunk(number)
            each = losses(forward(layers(shape, flat), x), y, link)
            term = _weighted(each, shares, chunks[number]).sum() / len(target)
            yield term if number else term + strength @ (flat - origin) ** 2 / 2

    return minimise(terms, start.flat)


def _fit_logistic(
    design: api.Array, target: api.Array, penalty: api.Array, centre: api.Array, shares: api.Array | None
) -> api.Array:
    """By Newton's method, which needs a few steps where L-BFGS needs dozens."""
    patients = np.ones(len(target)) if shares is None else shares
    columns = np.column_stack([design, np.ones(len(target))])
    precisions, totals = np.diag(len(target) * penalty + _MIN_PRECISION), (patients * target) @ columns
    return centre + api.evaluation.fit_logistic(columns, columns @ centre, patients, totals, precisions)


@dataclass(frozen=True)
class LocalTraining:
    """Each step follows the gradient + decay·w + proximal·(w − start) + drift."""

    epochs: int
    batch_size: int
    rate: float
    adam: bool
    decay: api.Array  # for each weight
    proximal: float = 0.0
    drift: api.Array | None = None

    def run(
        self,
        start: api.Network,
        link: specialised.Link,
        design: Batch,
        target: api.Array,
        rng: np.random.Generator,
        shares: api.Array | None = None,
    ) -> api.Array:
        import torch

        flat, gradient = tensor(start.flat), tensor(np.zeros(len(start.flat)))
        # The layers are views of `flat`, and autograd adds their gradients into `gradient`.
        parameters = layers(start.shape, flat)
        for parameter, view in zip(parameters, layers(start.shape, gradient), strict=True):
            parameter.requires_grad_().grad = view
        slope = tensor(self.decay + self.proximal)
        constant = tensor((0 if self.drift is None else self.drift) - self.proximal * start.flat)
        step = self._optimiser(flat, gradient)
        # Batches are of equal size, since a last one of a few patients would leave their mark on the weights.
        batches = ceil(len(target) / self.batch_size)
        for _ in range(self.epochs if batches else 0):
            for batch in np.array_split(rng.permutation(len(target)), batches):
                torch.addcmul(constant, slope, flat, out=gradient)
                x, y = torch.from_numpy(design(batch)), torch.from_numpy(target[batch])
                each = losses(forward(parameters, x), y, link)
                _weighted(each, shares, batch).mean().backward()  # type: ignore[no-untyped-call]
                step()
        return flat.numpy()

    def _optimiser(self, flat: "Tensor", gradient: "Tensor") -> Callable[[], None]:
        """The functional forms of torch.optim. Its classes import torch's compiler, and double the time of a step."""
        from torch.optim.adam import adam
        from torch.optim.sgd import sgd

        common: dict[str, Any] = {"lr": self.rate, "weight_decay": 0, "maximize": False, "foreach": False}
        if not self.adam:
            return partial(sgd, [flat], [gradient], [None], momentum=0, dampening=0, nesterov=False, **common)
        means, squares, steps = flat.new_zeros(len(flat)), flat.new_zeros(len(flat)), flat.new_zeros(())
        common |= {"amsgrad": False, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
        return partial(adam, [flat], [gradient], [means], [squares], [], [steps], **common)
