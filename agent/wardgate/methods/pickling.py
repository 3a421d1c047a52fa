"""How the app writes to processes of its own. Nothing that a method or another party wrote is ever unpickled."""

import io
import pickle
from dataclasses import replace
from typing import IO, Any

from wardgate.study.design import Design
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.cohort.frozen import Cohort, Preparation
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.blend import Blend
from wardgate_gate.record import parse_once


def _cohort(preparation: Preparation, parts: dict[Part, Rows]) -> Cohort:
    return Cohort(preparation, {part: replace(rows, variables=preparation.variables) for part, rows in parts.items()})


class _Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is Cohort:  # its parts share its variables, which need not travel again
            parts = {part: replace(rows, variables={}) for part, rows in value.parts.items()}
            return _cohort, (value.preparation, parts)
        if kind is Rows:  # without all that it has cached
            return Rows, (value.variables, value.values, value.key, value.row_key, value.position)
        if kind in (Design, Preparation):  # with hundreds of variables, JSON is several times quicker
            return parse_once, (kind, value.stored if kind is Design else value.to_bytes())
        if kind is Blend:  # the reader has most of its forests already
            return Blend.from_bytes, (value.to_bytes(packed=True),)
        return NotImplemented


def write(stream: IO[bytes], message: object) -> None:
    _Writer(stream, protocol=5).dump(message)
    stream.flush()


def as_bytes(message: object) -> bytes:
    write(written := io.BytesIO(), message)
    return written.getvalue()
