"""A form for any JSON schema, so that a method from an outside plugin gets one too.

A control writes to the table of values only when it is edited. What nobody touched stays exactly as it was read.
"""

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

from PySide6.QtWidgets import QWidget

from wardgate.gui.kit.controls import Button, Choice, Ticks, field, line, lines, tick
from wardgate.gui.kit.layout import GAP, TIGHT, Holder, Part, card, column, row, wide
from wardgate.gui.kit.spelling import Schema, Spelling, alternatives
from wardgate.gui.kit.text import marked, text
from wardgate.report.wording import listed

Values = dict[str, Any]
Put = Callable[[Any], None]
_TIMES, _FEW = " × ", 12


class Form:
    def __init__(
        self,
        root: Schema,
        variables: Mapping[str, str] | None = None,
        changed: Callable[[], object] = lambda: None,
        *,
        names: Mapping[str, str] | None = None,
        hints: Mapping[str, str] | None = None,
        mistakes: MutableMapping[str, str] | None = None,
    ) -> None:
        """`variables` gives each one's type. `names` and `hints` word a key better than its schema does.

        `mistakes` gives the words to show under a key's field. Editing the field removes them.
        """
        self._definitions, self._variables, self._changed = root.get("$defs", {}), variables or {}, changed
        self._names, self._hints = names or {}, hints or {}
        self._mistakes = {} if mistakes is None else mistakes

    def fields(self, schema: Schema, values: Values, keys: Iterable[str] | None = None) -> list[Part]:
        properties = schema.get("properties", {})
        wanted = properties if keys is None else [key for key in keys if key in properties]
        return [self._field(key, properties[key], values, key in schema.get("required", ())) for key in wanted]

    def _field(self, key: str, schema: Schema, values: Values, required: bool) -> Part:
        mistake = text(marked(self._mistakes[key], "bad"), "mistake") if key in self._mistakes else None

        def put(value: Any) -> None:
            if mistake:
                mistake.hide()
                self._mistakes.pop(key, None)
            if value is None:
                values.pop(key, None)
            else:
                values[key] = value
            self._changed()

        control = self._control(key, schema, values, required, put)
        return column(control, mistake, gap=TIGHT) if mistake else control

    def _control(self, key: str, schema: Schema, values: Values, required: bool, put: Put) -> Part:
        name = self._names.get(key, key.replace("_", " ").capitalize())
        hint, value = self._hints.get(key, schema.get("description", "")), values.get(key)
        hint = hint and f"{hint.rstrip('.')}."
        options, default = alternatives(schema, self._definitions), schema.get("default")
        only = options[0] if len(options) == 1 else {}
        if only.get("type") == "boolean" and default is not None:
            box = tick(name, default if value is None else bool(value))
            box.setAccessibleDescription(hint)
            box.toggled.connect(put)
            return column(box, *([text(hint, "note")] if hint else []), gap=0)
        if "properties" in only:
            return self._nested(name, hint, only, value if isinstance(value, dict) else {}, put)
        if control := self._chooser(name, only, value, default, required, put):
            return field(name, control, hint)
        spelling = Spelling(options, self._definitions)
        return field(name, self._typed(spelling, only, value, default, put), f"{hint} {spelling.hint}".strip())

    def _nested(self, name: str, hint: str, schema: Schema, values: Values, put: Put) -> QWidget:
        inner = Form(
            {"$defs": self._definitions},
            self._variables,
            lambda: put(values or None),
            names=self._names,
            hints=self._hints,
        )
        return card(text(name, "strong"), *([text(hint, "note")] if hint else []), *inner.fields(schema, values))

    def _suitable(self, schema: Schema) -> list[str]:
        return [name for name, kind in self._variables.items() if schema["variable"] in ("any", kind)]

    def _chooser(self, name: str, schema: Schema, value: Any, default: Any, required: bool, put: Put) -> QWidget | None:
        unset = "" if default is not None else "Choose…" if required else "Automatic"
        items = alternatives(schema["items"], self._definitions) if isinstance(schema.get("items"), dict) else []
        if items and "variable" in items[0] and isinstance(value or [], list):
            interacts = any(one.get("type") == "array" for one in items)
            return _Variables(name, self._suitable(items[0]), value or default or [], interacts, put)
        if isinstance(value, list | dict):
            return None
        if schema.get("type") == "boolean":
            return Choice({True: "Yes", False: "No"}, value, put, unset=unset)
        if "variable" in schema:
            return Choice(
                self._suitable(schema), value or default, put, unset=unset and ("Choose…" if required else "None")
            )
        if "enum" in schema:
            return Choice(
                {one: str(one) for one in schema["enum"]}, default if value is None else value, put, unset=unset
            )
        return None

    @staticmethod
    def _typed(spelling: Spelling, schema: Schema, value: Any, default: Any, put: Put) -> QWidget:
        if spelling.form in ("lines", "pairs") or schema.get("maxLength", 0) > 1000:
            box = lines(spelling.write(value))
            box.textChanged.connect(lambda: put(spelling.read(box.toPlainText())))
            return box
        edit = line(spelling.write(value), hint=spelling.write(default))
        edit.textChanged.connect(lambda typed: put(spelling.read(typed)))
        return edit


class _Variables(QWidget):
    """Ticked variables, and where the option takes them, interactions among them."""

    def __init__(self, name: str, suitable: list[str], terms: list[Any], interacts: bool, put: Put) -> None:
        super().__init__()
        self._terms, self._put, self._suitable, self._name = list(terms), put, suitable, name
        self._ticks, self._products = Ticks(suitable, [term for term in terms if isinstance(term, str)]), Holder()
        self._ticks.changed.connect(self._ticked)
        self._tally = text("", "note")
        self.setFocusProxy(self._ticks)
        tick_all = [Button("Tick them all", self._ticks.tick_all, "link", name=f"{name}: tick them all")]
        below = row(wide(self._tally), *(tick_all if len(suitable) > _FEW else []))
        self._count(self._ticks.value)
        self.setLayout(
            column(
                self._ticks,
                below,
                *([self._products] if interacts else []),
                gap=4,
            )
        )
        self._list_products()

    def _count(self, ticked: list[str]) -> None:
        self._tally.setText(f"Ticked: {listed(ticked, _FEW) if ticked else 'none'}.")

    def _ticked(self, ticked: list[str]) -> None:
        self._count(ticked)
        kept = [term for term in self._terms if not isinstance(term, str) or term in ticked]
        self._terms = kept + [name for name in ticked if name not in kept]
        self._put(self._terms or None)

    def _set(self, terms: list[Any]) -> None:
        self._terms = terms
        self._put(terms or None)
        self._list_products()
        self._ticks.setFocus()

    def _list_products(self) -> None:
        factors = [Choice(self._suitable, unset="–") for _ in range(3)]
        for number, factor in enumerate(factors, 1):
            factor.setAccessibleName(f"{self._name}: variable {number} of a new interaction")

        def add() -> None:
            if len(product := [one.value for one in factors if one.value]) > 1 and product not in self._terms:
                self._set([*self._terms, product])

        products = [self._product(term) for term in self._terms if isinstance(term, list)]
        self._products.hold(
            *products, row(*map(wide, factors), gap=GAP - 4), Button("Add the interaction", add, "link"), gap=4
        )

    def _product(self, term: list[str]) -> Part:
        words = _TIMES.join(map(str, term))
        return row(
            wide(text(words)),
            Button(
                "Remove", lambda: self._set([one for one in self._terms if one != term]), "link", name=f"Remove {words}"
            ),
        )
