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
    """What it may be, other than nothing."""
    if "$ref" in schema:
        return alternatives(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return [one for member in members for one in alternatives(member, definitions)]
    return [] if schema.get("type") == "null" else [schema]


class Spelling:
    def __init__(self, options: list[Schema], definitions: Schema, *, outer: bool = True) -> None:
        self._types = {one.get("type") for one in options}
        self._dated = any(one.get("format") == "date" for one in options)
        self._inner: Spelling | None = None
        for one in options:
            items = one.get("items") or next(iter(one.get("prefixItems", ())), one.get("additionalProperties"))
            if isinstance(items, dict) and outer:
                self._inner = Spelling(alternatives(items, definitions), definitions, outer=False)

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
        dates = "Write a date as 2024-12-31. " * (self._dated or bool(self._inner and self._inner._dated))
        hints = {"list": "Separate numbers with commas.", "lines": "One on each line.", "json": "In JSON."}
        return (dates or hints.get(self.form, "")).strip()

    def write(self, value: Any) -> str:
        form = self.form
        if value is None or isinstance(value, str):
            return value or ""
        if form == "pairs" and isinstance(value, dict):
            return "\n".join(f"{key} = {one}" for key, one in value.items())
        if form in ("list", "lines") and isinstance(value, list):
            alone = len(value) == 1 and form == "list" and bool(self._types & _SCALARS)  # or it would read as a scalar
            return ("\n" if form == "lines" else ", ").join(map(str, value)) + "," * alone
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
            return {key.strip(): inner._scalar(one.strip()) for key, _, one in pairs}
        if len(parts) == 1 and self._types & _SCALARS and not words.endswith(","):
            return self._scalar(words)
        return [inner._scalar(part) for part in parts]

    def _scalar(self, words: str) -> Any:
        if self._types & {"number", "integer"}:
            for kind in (int, float):
                with suppress(ValueError):
                    return kind(words.replace("−", "-"))
        return words
