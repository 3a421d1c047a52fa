"""Saving a study over the text that it came from, so that its comments and layout stay."""

import tomllib
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable

from wardgate.study.file import parse_study, study_text
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal


def edited_text(study: Study, original: str) -> str:
    """Only what differs from the original is rewritten. A comment goes when its key does."""
    plain = study_text(study)
    if not original:
        return plain
    original = original.replace("\r\n", "\n").replace("\r", "\n")
    with suppress(TOMLKitError, Refusal):
        document, before = tomlkit.parse(original), study_text(parse_study(original, unfinished=True))
        _edit(document, tomllib.loads(before), tomllib.loads(plain), ())
        if study_text(parse_study(document.as_string(), unfinished=True)) == plain:
            return document.as_string()
    # Some layouts cannot take the edit, such as variables whose order has changed across tables.
    comments = [line for line in original.splitlines() if "#" in line]
    return "".join(f"{line}\n" if line.startswith("#") else f"# {line}\n" for line in comments) + plain


def _edit(table: MutableMapping[str, Any], old: dict[str, Any], new: dict[str, Any], path: tuple[str, ...]) -> None:
    """`old` and `new` leave out the defaults, which the table may spell out."""
    if path in (("variables",), ("analyses",)):
        old = _reorder(table, old, new)
    for key in old.keys() - new.keys():
        table.pop(key, None)
    for key, value in new.items():
        before, item = old.get(key), table.get(key)
        if isinstance(value, dict) and isinstance(item, MutableMapping):
            if value != before or list(value) != list(before):
                _edit(item, before or {}, value, (*path, key))
        elif isinstance(item, AoT) and isinstance(before, list):
            _edit_rules(item, before, value, (*path, key))
        elif value != before:
            table[key] = _inline(value) if isinstance(value, dict) and _takes_inline(table, path) else value


def _edit_rules(rules: AoT, old: list[Any], new: list[Any], path: tuple[str, ...]) -> None:
    old = list(old)
    for at in reversed(range(len(old))):
        if len(old) > len(new) and old[at] not in new:
            del rules[at], old[at]
    for at, rule in enumerate(new):
        if at < len(old):
            _edit(rules[at], old[at], rule, path)
        else:
            rules.append(rule)


def _takes_inline(table: MutableMapping[str, Any], path: tuple[str, ...]) -> bool:
    """A variable takes one line, unless others have tables of their own, which it must come after."""
    if path == ("variables",):
        return all(isinstance(item, InlineTable) for item in table.values())
    return isinstance(table, InlineTable)


def _inline(values: dict[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _reorder(table: MutableMapping[str, Any], old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The order of variables and analyses matters. A new name in the place of an old one is taken as its renaming."""
    renamed = {now: was for was, now in zip(old, new, strict=False) if was not in new and now not in old}
    kept = [name for name in new if name in old or name in renamed]
    if not renamed and kept == [name for name in old if name in new]:
        return old
    items = {name: table.pop(renamed.get(name, name)) for name in kept}
    for name, item in items.items():
        table[name] = item
    return old | {now: old[was] for now, was in renamed.items()}
