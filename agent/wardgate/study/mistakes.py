"""Strict checking, with a plain message for the first mistake."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record

RecordT = TypeVar("RecordT", bound=Record)


def check_strictly(kind: type[RecordT], given: Mapping[str, Any], where: str = "") -> RecordT:
    try:
        return kind.from_bytes(json.dumps(given, default=str).encode())
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(filter(None, (where, *map(str, first["loc"]))))
        raise Refusal(f"{key}: {first['msg']}.") from None
