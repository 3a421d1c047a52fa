"""The degree, and the three measures that need a neural network. Each sets samples beside a benchmark sample."""

import warnings
from collections.abc import Callable
from functools import cached_property

import numpy as np
from sklearn.neural_network import MLPClassifier

from wardgate.api import Array
from wardgate_noniid.one_table.pooled_table import PooledTable

Measure = Callable[[Array, list[Array]], list[float]]
HIDDEN = (32, 16)
STEPS, BATCH, RATE = 100, 32, 0.05


class Networks:
    """Every network starts from the same weights and takes the same number of steps, so only its sample differs."""

    def __init__(self, pooled: PooledTable, for_encoder: Array, seed: int) -> None:
        self._pooled, self._for_encoder, self._seed = pooled, for_encoder, seed

    @cached_property
    def _encoder(self) -> MLPClassifier:
        return self._train(self._for_encoder)

    def _train(self, sample: Array) -> MLPClassifier:
        rows = np.resize(np.random.default_rng(self._seed).permutation(np.sort(sample)), STEPS * BATCH)
        network = MLPClassifier(
            HIDDEN, solver="sgd", batch_size=BATCH, learning_rate_init=RATE, random_state=self._seed
        )
        with warnings.catch_warnings():
            # scikit-learn turns Ctrl-C into this warning, and would carry on with a half-trained network.
            warnings.filterwarnings("error", "Training interrupted")
            return network.partial_fit(self._pooled.features[rows], self._pooled.labels[rows], classes=[0, 1])

    def _by_class(self, network: MLPClassifier, sample: Array) -> dict[int, Array]:
        """The last hidden layer's activations."""
        hidden, labels = self._pooled.features[sample], self._pooled.labels[sample]
        for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            hidden = np.maximum(hidden @ weights + bias, 0)
        return {label: hidden[labels == label] for label in np.unique(labels).tolist()}

    def he(self, benchmark: Array, samples: list[Array]) -> list[float]:
        """The NI index, averaged over the classes that both have, from a network trained on the benchmark."""
        network = self._train(benchmark)
        own = self._by_class(network, benchmark)
        return [non_iid_index(own, self._by_class(network, sample)) for sample in samples]

    def li(self, benchmark: Array, samples: list[Array]) -> list[float]:
        """The client-wise index, from one fixed encoder."""
        own = self._by_class(self._encoder, benchmark)
        return [client_index(own, self._by_class(self._encoder, sample)) for sample in samples]

    def zhao(self, benchmark: Array, samples: list[Array]) -> list[float]:
        """How far the weights trained on each sample end from the benchmark's, relative to the benchmark's."""
        own, *others = (
            np.concatenate([array.ravel() for array in (*network.coefs_, *network.intercepts_)])
            for network in map(self._train, [benchmark, *samples])
        )
        return [float(np.linalg.norm(other - own) / np.linalg.norm(own)) for other in others]


def _distance(gap: Array, everyone: list[Array]) -> float:
    sd = np.concatenate(everyone).std(axis=0)
    return float(np.linalg.norm(gap[sd > 0] / sd[sd > 0]))


def non_iid_index(first: dict[int, Array], second: dict[int, Array]) -> float:
    both = [(first[label], second[label]) for label in first if label in second]
    distances = [_distance(left.mean(axis=0) - right.mean(axis=0), [left, right]) for left, right in both]
    return float(np.mean(distances)) if both else np.nan


def client_index(first: dict[int, Array], second: dict[int, Array]) -> float:
    left, right = (np.mean([hidden.mean(axis=0) for hidden in side.values()], axis=0) for side in (first, second))
    return _distance(left - right, [*first.values(), *second.values()])


def measures(pooled: PooledTable, for_encoder: Array, seed: int) -> dict[str, Measure]:
    networks = Networks(pooled, for_encoder, seed)
    return {"degree": pooled.degree, "He": networks.he, "Li": networks.li, "Zhao": networks.zhao}
