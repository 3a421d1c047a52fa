"""The file's first rows, with the controls that correct how it is read."""

from collections.abc import Callable
from typing import Any

from wardgate.gui.kit.controls import Choice, field
from wardgate.gui.kit.layout import Part, row, wide
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import callout, text
from wardgate.gui.matching.state import Look
from wardgate.gui.wording import explain
from wardgate.reading.matching import Matching

_SETTINGS: dict[str, tuple[str, dict[Any, str]]] = {
    "encoding": ("Encoding", {name: name for name in ("utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "cp932")}),
    "separator": ("Separator", {",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", " ": "Space"}),
    "header_row": ("Header row", {number: str(number) for number in range(1, 101)}),
    "decimal": ("Decimal mark", {".": "Point", ",": "Comma"}),
    "dates": ("Dates", {"day-first": "Day first", "month-first": "Month first"}),
    "quotes": ("Quotes", {"enclose": "Enclose cells", "ordinary": "Ordinary text"}),
}


def file_step(look: Look, correct: Callable[[Matching], object]) -> list[Part]:
    def setting(key: str, name: str, options: dict[Any, str]) -> Part:
        given, found = getattr(look.matching.layout, key), getattr(look.preview.layout, key) if look.preview else None
        automatic = f"Found: {options.get(found, found)}" if found and not given else "Automatic"
        choice = Choice(
            {None: automatic, **options}, given, lambda new: correct(look.matching.with_layout(**{key: new}))
        )
        return wide(field(name, choice))

    sheet = {"sheet": ("Sheet", {one: one for one in look.sheets})}
    settings = (sheet if look.sheets or look.matching.layout.sheet else {}) | _SETTINGS
    controls = row(*(setting(key, *about) for key, about in settings.items()))
    if not look.preview:
        return [controls, callout(explain(look.refusal or ValueError())[0], "failure"), None]
    about = f"The first rows of {look.path.name}. If they look wrong, correct how the file is read."
    return [
        controls,
        text(about, "note"),
        TableView("The file's first rows", look.preview.columns, look.rows, fills=True),
    ]
