"""The base of everything that is stored or sent: strict, immutable, and JSON on the wire."""

import base64
import hashlib
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

RecordT = TypeVar("RecordT", bound="Record")


class Record(BaseModel):
    """Unknown fields and non-finite numbers are refused.

    A check in `model_post_init` runs once. A `model_validator` runs again whenever the record is put into another.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, hide_input_in_errors=True
    )

    def to_bytes(self, *, packed: bool = False, compressed: bool | None = None) -> bytes:
        """JSON, by default with everything spelled out, as in a reply.

        Packed arrays are base64, which is fast, and compressed forests are small. Packing compresses by default.
        """
        form = {"packed": packed, "compressed": packed if compressed is None else compressed}
        return self.__pydantic_serializer__.to_json(self, context=form)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls.model_validate_json(data, strict=True)

    @cached_property
    def largest_number(self) -> float:
        """The largest size of any fraction or array's entry in it, however deep."""
        return _largest_number(tuple(getattr(self, name) for name in type(self).model_fields))

    def __copy__(self) -> Self:
        """Without what this record has worked out and cached, which would not hold for a copy that is changed."""
        copy = super().__copy__()
        for name in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[name]
        return copy

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return BaseModel.__deepcopy__(self.__copy__(), memo)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        fields = {name: self.__dict__[name] for name in self.__pydantic_fields__}
        return type(self)(**fields | (self.model_extra or {}) | changes)


def _largest_number(value: Any) -> float:
    if isinstance(value, Record):
        return value.largest_number
    if isinstance(value, tuple | dict):
        return max(map(_largest_number, value.values() if isinstance(value, dict) else value), default=0)
    if isinstance(value, float):
        return abs(value)
    return float(abs(value).max(initial=0)) if hasattr(value, "dtype") else 0  # without loading numpy


class Broadcast(Record):
    """A record that every site receives alike. A rehearsal of hundreds of sites parses it once, not once a site."""

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return parse_once(cls, data)


def parse_once(kind: type[RecordT], data: bytes) -> RecordT:
    return _parsed(kind, data)


@lru_cache(maxsize=8)
def _parsed(kind: Any, data: bytes) -> Any:
    return kind.model_validate_json(data, strict=True)


def added(default: Any, **options: Any) -> Any:
    """A field that version 1 of its format lacked. Its default is not written, so older records keep their hashes."""
    return Field(default, exclude_if=lambda value: value == default, **options)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _decode(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return base64.b64decode(value, validate=True)
    raise ValueError("expected base64 text")


Binary = Annotated[
    bytes, PlainValidator(_decode), PlainSerializer(lambda data: base64.b64encode(data).decode(), when_used="json")
]
