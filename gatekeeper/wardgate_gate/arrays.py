"""Arrays as fields of records: finite, read-only, lists in a bundle and base64 when packed."""

import base64
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo

Array = NDArray[Any]
_MAX_EXPONENT = 700  # past 709, exp overflows
_CACHED_NUMBERS = 2**15
_PACKED = {name: np.dtype(name) for name in ("|i1", "<i2", "<i4", "<i8", "<f8")}


def _parse(value: Any, dtype: str, kinds: str) -> Array:
    if isinstance(value, dict):
        try:
            value = np.frombuffer(base64.b64decode(value["data"]), _PACKED[value["type"]]).reshape(value["shape"])
        except (KeyError, TypeError) as error:
            raise ValueError("expected an array") from error
    given = np.asarray(value)
    if given.size and given.dtype.kind not in kinds:
        raise ValueError("expected an array of whole numbers" if "f" not in kinds else "expected an array of numbers")
    array = np.array(given, dtype=dtype, order="C")
    if "f" in kinds and not np.isfinite(array).all():
        raise ValueError("holds a number that is not finite")
    array.flags.writeable = False
    return array


def _write(array: Array, info: SerializationInfo) -> Any:
    if info.context and info.context.get("packed"):
        if array.dtype.kind == "i":
            array = array.astype(np.min_scalar_type(min(int(array.min(initial=0)), -1 - int(array.max(initial=0)))))
        return {"type": array.dtype.str, "shape": array.shape, "data": base64.b64encode(array.tobytes()).decode()}
    return array.tolist()


_WRITER = PlainSerializer(_write, when_used="json")
Floats = Annotated[Array, PlainValidator(partial(_parse, dtype="<f8", kinds="fiub")), _WRITER]
Integers = Annotated[Array, PlainValidator(partial(_parse, dtype="<i8", kinds="iub")), _WRITER]


def sigmoid(logit: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(-logit, _MAX_EXPONENT)))


def weighted_products(design: Array, weights: Array) -> Array:
    """Σ w·x·x′ over the rows, for weights that are not negative. Rows go in batches that fit the processor's cache."""
    products, roots = np.zeros((design.shape[1],) * 2), np.sqrt(np.maximum(weights, 0))
    rows = max(_CACHED_NUMBERS // max(design.shape[1], 1), 256)
    for start in range(0, len(design), rows):
        batch = design[start : start + rows] * roots[start : start + rows, None]
        products += batch.T @ batch
    return products


def rounded(values: Any, decimals: int = 6) -> Array:
    """For numbers in a task. Noise is keyed on the task, and last digits differ between computers."""
    return np.round(np.asarray(values, float), decimals) + 0.0


def significant(values: Array, figures: int) -> Array:
    """Round each value to a number of significant figures."""
    return np.array([float(f"{value:.{figures}g}") for value in np.ravel(values)]).reshape(np.shape(values))
