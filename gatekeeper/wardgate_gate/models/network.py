"""A feed-forward network. One layer is a regression."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.columns import Column, build, variables_of
from wardgate_gate.record import Record

_MAX_CELLS_AT_ONCE = 2**22


class Layer(Record):
    weights: Floats  # outputs × inputs
    bias: Floats


def flatten(layers: Sequence[Layer]) -> Array:
    return np.concatenate([np.column_stack([layer.weights, layer.bias]).ravel() for layer in layers])


class Network(Record):
    """Hidden layers use ReLU."""

    kind: Literal["network"] = "network"
    inputs: Annotated[tuple[Column, ...], Field(min_length=1)]
    layers: Annotated[tuple[Layer, ...], Field(min_length=1, max_length=8)]

    @model_validator(mode="after")
    def _shapes_chain(self) -> Self:
        width = len(self.inputs)
        for layer in self.layers:
            if layer.bias.ndim != 1 or layer.weights.shape != (len(layer.bias), width):
                raise ValueError("the layers' shapes do not fit together")
            width = len(layer.bias)
        return self

    @property
    def uses(self) -> frozenset[str]:
        return variables_of(self.inputs)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.inputs), *(len(layer.bias) for layer in self.layers))

    @property
    def flat(self) -> Array:
        """Every parameter: layer by layer and unit by unit, each unit's bias after its weights."""
        return flatten(self.layers)

    def blocks(self, flat: Array) -> list[Array]:
        """Views of an array in the order of `flat`: one for each layer, with the biases as its last column."""
        ends = np.cumsum([layer.weights.size + layer.bias.size for layer in self.layers])
        parts = np.split(flat, ends[:-1])
        return [part.reshape(len(layer.bias), -1) for part, layer in zip(parts, self.layers, strict=True)]

    def with_flat(self, flat: Array) -> Self:
        return self.replace(layers=tuple(Layer(weights=b[:, :-1], bias=b[:, -1]) for b in self.blocks(flat)))

    def signals(self, design: Array) -> list[Array]:
        """The inputs, each hidden layer's output, and the raw outputs."""
        signals = [design]
        for depth, layer in enumerate(self.layers, 1):
            signal = signals[-1] @ layer.weights.T + layer.bias
            signals.append(signal if depth == len(self.layers) else np.maximum(signal, 0))
        return signals

    def backward(self, signals: Sequence[Array], residuals: Array) -> list[Array]:
        """For each layer, patients × units. Times the layer's input, it is each patient's gradient of the loss."""
        errors = [residuals]
        for layer, signal in zip(self.layers[:0:-1], signals[-2:0:-1], strict=True):
            errors.append(errors[-1] @ layer.weights * (signal > 0))
        return errors[::-1]

    def reaches(self, of_inputs: Array) -> list[Array]:
        """For each layer, how large its inputs can get from the network's, with a 1 for the bias."""
        reaches = [np.append(of_inputs, 1)]
        for block in self.blocks(self.flat)[:-1]:
            reaches.append(np.append(np.sqrt(block**2 @ reaches[-1] ** 2), 1))
        return reaches

    def designs(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        """The design matrix a few rows at a time, so that wide indicators never need memory for every patient."""
        step, used = max(_MAX_CELLS_AT_ONCE // sum(self.shape), 1), rows.only(*self.uses)
        for start in range(0, max(len(rows), 1), step):
            some = used if len(rows) <= step else used.take(np.arange(start, min(start + step, len(rows))))
            yield slice(start, start + step), build(self.inputs, some)

    def raw(self, rows: Rows) -> Array:
        """The output before its link: one number a row, or a row of them where there are several outputs."""
        output = np.concatenate([self.signals(design)[-1] for _, design in self.designs(rows)])
        return output[:, 0] if output.shape[1] == 1 else output
