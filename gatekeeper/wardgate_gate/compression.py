"""Records that recur in many messages, as each site's forest does in every other site's tasks, drafts and models."""

import base64
import zlib
from functools import cached_property
from typing import Any, Self

from pydantic import (
    ModelWrapValidatorHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from wardgate_gate.record import Record

# Usually about 4. Text that would shrink further is padded, so a message's size still bounds the work of reading it.
MAX_EXPANSION = 8
MAX_BYTES = 16 * 2**20  # over twice the largest forest
_INSIDE = "compressed text"  # which may not hold more of it
_MAX_CACHED = 32 * 2**20  # characters of compressed text


class Compressible(Record):
    """Compressed, it is its `kind` and one text under the key "squeezed", which is made once and parsed once."""

    kind: str

    @cached_property
    def _written(self) -> dict[str, Any]:
        return {}

    @model_serializer(mode="wrap")
    def _write(self, spell_out: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        form = next((form for form in ("compressed", "packed") if (info.context or {}).get(form)), None)
        if not form:
            return spell_out(self)
        if form not in self._written:
            self._written[form] = self._compress() if form == "compressed" else spell_out(self)
        return self._written[form]

    def _compress(self) -> dict[str, str]:
        plain = self.to_bytes()
        text = base64.b64encode(zlib.compress(plain, 4)).decode()
        return {"kind": self.kind, "squeezed": text.ljust(len(plain) // MAX_EXPANSION + 1)}

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if isinstance(given, cls):
            return given
        if info.mode != "json" or not isinstance(given, dict):
            return validate(given)
        if given.keys() == {"kind", "squeezed"} and isinstance(given["squeezed"], str) and info.context != _INSIDE:
            record = _cache.parse(cls, given["squeezed"])
            if record.kind != given["kind"]:
                raise ValueError("compressed text holds another kind of record")
            return record
        # This function gets JSON's arrays as lists, which strict validation does not take for tuples.
        return validate({name: tuple(value) if isinstance(value, list) else value for name, value in given.items()})


class _Cache:
    """Records are immutable, so the same text can give the same record, with all that it has worked out."""

    def __init__(self) -> None:
        self._records: dict[tuple[type[Record], str], Any] = {}
        self._size = 0

    def parse(self, kind: type[Record], text: str) -> Any:
        record = self._records.get((kind, text))
        if record is None:
            if self._size > _MAX_CACHED:
                self._records, self._size = {}, 0
            parsed = kind.model_validate_json(_inflate(text), strict=True, context=_INSIDE)
            record = self._records.setdefault((kind, text), parsed)
            self._size += len(text)
        return record


def _inflate(text: str) -> bytes:
    stream = zlib.decompressobj()
    limit = min(MAX_EXPANSION * len(text), MAX_BYTES)
    try:
        plain = stream.decompress(base64.b64decode(text.rstrip(" "), validate=True), limit + 1)
    except zlib.error:
        raise ValueError("compressed text is damaged") from None
    if not stream.eof or stream.unused_data:
        raise ValueError("compressed text is cut short, or holds too much")
    return plain


_cache = _Cache()
