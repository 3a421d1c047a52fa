"""A feed-forward network. One layer is a regression."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.columns import Column, build, variables_of
from wardgate_gate.record import Record


class Layer(Record):
    weights: Floats  # outputs × inputs
    bias: Floats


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

    def activations(self, rows: Rows) -> list[Array]:
        """The inputs, each hidden layer's output, and the raw outputs."""
        signals = [build(self.inputs, rows)]
        for layer in self.layers:
            signal = signals[-1] @ layer.weights.T + layer.bias
            signals.append(signal if layer is self.layers[-1] else np.maximum(signal, 0))
        return signals

    def raw(self, rows: Rows) -> Array:
        """The output before its link: one number a row, or a row of them where there are several outputs."""
        output = self.activations(rows)[-1]
        return output[:, 0] if output.shape[1] == 1 else output
