"""A value of any schema as the text of a field, and back.

Text that cannot be read is kept as it is, so that the study's own strict check names the key and the mistake.
"""

import json
import re
from contextlib import suppress
from typing import Any

Schema = dict[str, Any]
_SCALARS = {"string", "number", "integer"}


def alternatives(schema: Schema, definitions: Schema) -> list[Schema]:
    """The schemas that a value may fit, with references followed and null left out."""
    if "$ref" in schema:
        return alternatives(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    members = schema.get("anyOf") or schema.get("oneOf")
    if members:
        return [option for member in members for option in alternatives(member, definitions)]
    return [] if schema.get("type") == "null" else [schema]


class FieldText:
    """Writes and reads the values of one field. `options` are its schema's alternatives."""

    def __init__(self, options: list[Schema], definitions: Schema, *, outer: bool = True) -> None:
        self._types = {option.get("type") for option in options}
        self._dated = any(option.get("format") == "date" for option in options)
        self._inner: FieldText | None = None  # for the entries of a list or a table
        for option in options:
            items = option.get("items") or next(iter(option.get("prefixItems", ())), option.get("additionalProperties"))
            if isinstance(items, dict) and outer:
                self._inner = FieldText(alternatives(items, definitions), definitions, outer=False)

    @property
    def form(self) -> str:
        """One of: scalar, list (on one line), lines, pairs, json."""
        if self._types <= _SCALARS:
            return "scalar"
        inner = self._inner
        if inner and self._types <= {"array"} | _SCALARS and inner.form == "scalar":
            return "lines" if "string" in inner._types and not inner._dated else "list"
        return "pairs" if inner and self._types == {"object"} and inner.form == "scalar" else "json"

    @property
    def hint(self) -> str:
        if self._dated or (self._inner and self._inner._dated):
            return "Write a date as 2024-12-31."
        hints = {"list": "Separate numbers with commas.", "lines": "One on each line.", "json": "In JSON."}
        return hints.get(self.form, "")

    def write(self, value: Any) -> str:
        form = self.form
        if value is None or isinstance(value, str):
            return value or ""
        if form == "pairs" and isinstance(value, dict):
            return "\n".join(f"{key} = {entry}" for key, entry in value.items())
        if form == "lines" and isinstance(value, list):
            return "\n".join(map(str, value))
        if form == "list" and isinstance(value, list):
            would_read_as_scalar = len(value) == 1 and self._types & _SCALARS
            return f"{value[0]}," if would_read_as_scalar else ", ".join(map(str, value))
        return json.dumps(value, ensure_ascii=False)

    def read(self, typed: str) -> Any:
        form, inner, words = self.form, self._inner, typed.strip()
        if not words:
            return None
        if form == "json":
            with suppress(ValueError, RecursionError):
                return json.loads(words)
        if form in ("scalar", "json") or not inner:
            return self._scalar(words)
        parts = [part.strip() for part in re.split("[,;]" if form == "list" else "\n", words) if part.strip()]
        if form == "pairs":
            pairs = (part.partition(" = " if " = " in part else "=") for part in parts)
            return {key.strip(): inner._scalar(entry.strip()) for key, _, entry in pairs}
        if len(parts) == 1 and self._types & _SCALARS and not words.endswith(","):
            return self._scalar(words)
        return [inner._scalar(part) for part in parts]

    def _scalar(self, words: str) -> Any:
        if self._types & {"number", "integer"}:
            for kind in (int, float):
                with suppress(ValueError):
                    return kind(words.replace("−", "-"))
        return words
