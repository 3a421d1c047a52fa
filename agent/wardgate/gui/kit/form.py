"""A form for any JSON schema, so that a method from an outside plugin gets one too.

A control writes to the table of values only when it is edited. What nobody touched stays exactly as it was read.
"""

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from PySide6.QtWidgets import QWidget

from wardgate.gui.kit import controls
from wardgate.gui.kit.controls import Choice, checkbox, line_edit, text_edit
from wardgate.gui.kit.field_text import FieldText, Schema, alternatives
from wardgate.gui.kit.layout import TIGHT, Part, card, column
from wardgate.gui.kit.lists import RecordList, Values, VariableList
from wardgate.gui.kit.text import marked, text

Put = Callable[[Any], None]  # stores a field's new value, or with None removes it
_LONG_TEXT = 1000  # letters; a field that may hold more gets several lines


class Variable(NamedTuple):
    type: str  # "number" or "category"
    label: str


@dataclass(frozen=True)
class Form:
    root: Schema  # holds the definitions that the fields' schemas refer to
    variables: Mapping[str, Variable] = field(default_factory=dict)
    changed: Callable[[], object] = lambda: None
    names: Mapping[str, str] = field(default_factory=dict)  # by key, in place of the key itself
    hints: Mapping[str, str] = field(default_factory=dict)  # by key, in place of the schema's description
    mistakes: MutableMapping[str, str] = field(default_factory=dict)  # by key; editing the field removes its mistake
    rule_fields: Callable[[Values, Callable[[], object]], Part] | None = None  # for a `Criterion`; also gets `changed`

    def fields(self, schema: Schema, values: Values, keys: Iterable[str] | None = None) -> list[Part]:
        properties = schema.get("properties", {})
        wanted = properties if keys is None else [key for key in keys if key in properties]
        return [self._field(key, properties[key], values, key in schema.get("required", ())) for key in wanted]

    def _alternatives(self, schema: Any) -> list[Schema]:
        return alternatives(schema, self.root.get("$defs", {})) if isinstance(schema, dict) else []

    def _field(self, key: str, schema: Schema, values: Values, required: bool) -> Part:
        mistake = text(marked(self.mistakes[key], "bad"), "mistake") if key in self.mistakes else None

        def put(value: Any) -> None:
            if mistake:
                mistake.hide()
                self.mistakes.pop(key, None)
            if value is None:
                values.pop(key, None)
            else:
                values[key] = value
            self.changed()

        control = self._control(key, schema, values.get(key), required, put)
        return column(control, mistake, gap=TIGHT) if mistake else control

    def _control(self, key: str, schema: Schema, value: Any, required: bool, put: Put) -> Part:
        name = self.names.get(key, key.replace("_", " ").capitalize())
        hint = self.hints.get(key, schema.get("description", ""))
        hint = f"{hint.rstrip('.')}." if hint else ""
        notes = [hint] if hint else []
        options, default = self._alternatives(schema), schema.get("default")
        only = options[0] if len(options) == 1 else {}
        if only.get("type") == "boolean" and default is not None:
            box = checkbox(name, default if value is None else bool(value))
            box.setAccessibleDescription(hint)
            box.toggled.connect(put)
            return column(box, *(text(note, "note") for note in notes), gap=0)
        if "properties" in only:
            record = value if isinstance(value, dict) else {}
            inner = self._inner(lambda: put(record or None)).fields(only, record)
            return card(text(name, "strong"), *(text(note, "note") for note in notes), *inner)
        listing = self._list(name, only, value or default or [], put)
        if listing:
            return controls.field(name, listing, hint, hint_first=True)
        choice = None if isinstance(value, list | dict) else self._choice(only, value, default, required, put)
        if choice is not None:
            return controls.field(name, choice, hint)
        field_text = FieldText(options, self.root.get("$defs", {}))
        return controls.field(name, _typed(field_text, only, value, default, put), f"{hint} {field_text.hint}".strip())

    def _inner(self, changed: Callable[[], object]) -> "Form":
        return replace(self, changed=changed, mistakes={})

    def _suitable(self, schema: Schema) -> dict[str, str]:
        wanted = schema["variable"]
        return {name: variable.label for name, variable in self.variables.items() if wanted in ("any", variable.type)}

    def _list(self, name: str, schema: Schema, entries: Any, put: Put) -> QWidget | None:
        """The control for a list of variables or of records. Any other list is typed."""
        kinds = self._alternatives(schema.get("items"))
        if not kinds or not isinstance(entries, list):
            return None
        if "variable" in kinds[0]:
            interacts = any(kind.get("type") == "array" for kind in kinds)
            return VariableList(name, self._suitable(kinds[0]), entries, interacts, put)
        if len(kinds) == 1 and "properties" in kinds[0] and all(isinstance(entry, dict) for entry in entries):
            return self._records(name, kinds[0], [dict(entry) for entry in entries], put)
        return None

    def _records(self, name: str, schema: Schema, records: list[Values], put: Put) -> QWidget:
        rule_fields = self.rule_fields if schema.get("title") == "Criterion" else None

        def changed() -> None:
            put(records or None)

        def fields_of(_: int, record: Values) -> list[Part]:
            return [rule_fields(record, changed)] if rule_fields else self._inner(changed).fields(schema, record)

        return RecordList("rule" if rule_fields else name.lower().removesuffix("s"), records, fields_of, changed)

    def _choice(self, schema: Schema, value: Any, default: Any, required: bool, put: Put) -> Choice | None:
        among: Mapping[Any, str]
        if schema.get("type") == "boolean":
            among, unset = {True: "Yes", False: "No"}, "Automatic"
        elif "variable" in schema:
            among, unset = self._suitable(schema), "None"
        elif "enum" in schema:
            among, unset = {option: str(option) for option in schema["enum"]}, "Automatic"
        else:
            return None
        if default is not None:
            return Choice(among, default if value is None else value, put)
        return Choice(among, value, put, unset="Choose…" if required else unset)


def _typed(field_text: FieldText, schema: Schema, value: Any, default: Any, put: Put) -> QWidget:
    if field_text.form in ("lines", "pairs") or schema.get("maxLength", 0) > _LONG_TEXT:
        box = text_edit(field_text.write(value))
        box.textChanged.connect(lambda: put(field_text.read(box.toPlainText())))
        return box
    edit = line_edit(field_text.write(value), hint=field_text.write(default))
    edit.textChanged.connect(lambda typed: put(field_text.read(typed)))
    return edit
