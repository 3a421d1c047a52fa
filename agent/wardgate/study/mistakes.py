"""Strict checking, with a plain message that names the key and the nearest valid spelling."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from wardgate.study.design import suggestion
from wardgate.study.spelling import shown
from wardgate_gate.errors import Refusal
from wardgate_gate.record import RecordT

Keys = tuple[str | int, ...]
Schema = dict[str, Any]

DEEPEST = 12
MAX_MISTAKES = 5
_EXPECTED = {
    "string": "text in quotes",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "array": "a list in [brackets]",
    "object": "a table of keys",
    "date": "a date such as 2024-12-31",
}
_LIMITS = {
    "greater_than": "must be above {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be below {lt}",
    "less_than_equal": "must be at most {le}",
    "too_short": "needs at least {min_length} entries, and has {actual_length}",
    "too_long": "can have at most {max_length} entries",
    "string_too_short": "must not be empty",
    "string_too_long": "can have at most {max_length} characters",
}


def check_strictly(kind: type[RecordT], given: Mapping[str, Any], where: str = "") -> RecordT:
    """`where` is the key of the table that `given` came from."""
    _check_values(given, (), where)
    try:
        return kind.from_bytes(json.dumps(given, default=str).encode())
    except ValidationError as error:
        schema = kind.model_json_schema()
        found = [_Mistake(details, given, schema, where) for details in error.errors()[:200]]
    # A union reports each of its alternatives, and a misspelt key also leaves one missing: tell the likeliest cause.
    told: list[_Mistake] = []
    for mistake in sorted(found, key=lambda mistake: mistake.rank):
        if not any(mistake.follows_from(other) for other in told):
            told.append(mistake)
    raise Refusal("\n".join(mistake.message() for mistake in told[:MAX_MISTAKES]))


def _key(where: str, keys: Keys) -> str:
    parts = (f"[{key + 1}]" if isinstance(key, int) else f".{shown(key)[1:-1]}" for key in keys)
    return (where + "".join(parts)).removeprefix(".")


def _check_values(value: object, keys: Keys, where: str) -> None:
    if len(keys) > DEEPEST:
        raise Refusal(f"{_key(where, keys[:3])}: is nested more than {DEEPEST} deep. Remove the extra brackets.")
    if isinstance(value, float) and not math.isfinite(value):
        raise Refusal(f"{_key(where, keys)}: must be a finite number, not {value}.")
    for key, inner in _entries(value):
        _check_values(inner, (*keys, key), where)


class _Mistake:
    def __init__(self, details: ErrorDetails, given: Mapping[str, Any], schema: Schema, where: str) -> None:
        self._details, self._schema, self._where, self.type = details, schema, where, details["type"]
        self.keys: Keys = ()
        self._trail: list[Any] = [given]
        location = details["loc"]
        for at, key in enumerate(location, 1):
            value = self._trail[-1]
            present = key in dict(_entries(value))
            # Whatever else the location holds is the name of one of a union's alternatives.
            if present or (self.type == "missing" and at == len(location)):
                self.keys += (key,)
                self._trail.append(value[key] if present else None)

    @property
    def rank(self) -> tuple[bool, int, bool]:
        return self.type != "extra_forbidden", -len(self.keys), self.type.endswith("_type")

    def follows_from(self, other: "_Mistake") -> bool:
        shared = min(len(self.keys), len(other.keys))
        misspelt = self.type == "missing" and other.type == "extra_forbidden" and self.keys[:-1] == other.keys[:-1]
        return misspelt or self.keys[:shared] == other.keys[:shared]

    def message(self) -> str:
        text = ": ".join(filter(None, (_key(self._where, self.keys), self._cause())))
        return text if text.endswith((".", "?")) else f"{text}."

    def _cause(self) -> str:
        context, value = self._details.get("ctx", {}), self._trail[-1]
        if self.type == "extra_forbidden":
            known = [key for schema in self._schemas(self.keys[:-1]) for key in schema.get("properties", ())]
            return f"unknown key. {suggestion(str(self.keys[-1]), known)}"
        if self.type == "missing":
            return "is required. Add it"
        if self.type.startswith("union_tag"):
            tag = context["discriminator"].strip("'")
            choices = [schema["properties"][tag]["const"] for schema in self._schemas(self.keys)]
            start = f"{tag} cannot be {shown(value[tag])}" if tag in value else f"needs the key {tag}"
            return f"{start}. {suggestion(str(value.get(tag, '')), choices)}"
        if self.type == "too_short" and not context["actual_length"] and context["min_length"] == 1:
            return "must not be empty"
        if self.type in _LIMITS:
            return _LIMITS[self.type].format(**context)
        if self.type == "value_error":
            return str(context["error"])
        schemas = self._schemas(self.keys)
        choices = [str(choice) for schema in schemas for choice in schema.get("enum", [schema.get("const")]) if choice]
        if self.type == "literal_error":
            return f"cannot be {shown(value)}. {suggestion(str(value), choices)}"
        kinds = dict.fromkeys(schema.get("format", schema.get("type")) for schema in schemas)
        expected = " or ".join(_EXPECTED[kind] for kind in kinds if kind in _EXPECTED)
        if not expected:
            return self._details["msg"]
        if isinstance(value, Mapping):
            return f"must be {expected}, not a table. A key with a dot in it needs quotes"
        written = str(value).lower()[:60] if isinstance(value, int | float | date | time) else shown(value)
        return f"must be {expected}, not {written}"

    def _schemas(self, keys: Keys) -> list[Schema]:
        """What may stand at these keys."""
        schemas = list(self._expand(self._schema, self._trail[0]))
        for key, value in zip(keys, self._trail[1:], strict=False):
            inner = filter(None, (_inner(schema, key) for schema in schemas))
            schemas = [alternative for schema in inner for alternative in self._expand(schema, value)]
        return schemas

    def _expand(self, schema: Schema, value: object) -> Iterator[Schema]:
        """A union's alternatives, or just the one that the value names by its tag."""
        tagged = schema.get("discriminator")
        tag = value.get(tagged["propertyName"]) if tagged and isinstance(value, Mapping) else None
        if tagged and isinstance(tag, str) and tag in tagged["mapping"]:
            schema = {"$ref": tagged["mapping"][tag]}
        if "$ref" in schema:
            yield from self._expand(self._schema["$defs"][schema["$ref"].rpartition("/")[2]], value)
        elif "anyOf" in schema or "oneOf" in schema:
            for member in schema.get("anyOf") or schema["oneOf"]:
                yield from self._expand(member, value)
        else:
            yield schema


def _entries(value: object) -> Iterable[tuple[str | int, Any]]:
    """Of a table or a list. Any other value has none."""
    if isinstance(value, Mapping):
        return value.items()
    return enumerate(value) if isinstance(value, list | tuple) else ()


def _inner(schema: Schema, key: str | int) -> Schema | None:
    if isinstance(key, int):
        fixed = schema.get("prefixItems", [])
        found = fixed[key] if key < len(fixed) else schema.get("items")
    else:
        found = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return found if isinstance(found, dict) else None
