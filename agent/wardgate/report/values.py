"""Every value of an output, in tables that a reviewer can read."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from wardgate.display.blocks import Block, Table, Text
from wardgate.display.wording import Variables, labeller, number_words, sentence
from wardgate.report.building import facts_table, table
from wardgate.report.model_values import trees_table, weights_tables
from wardgate_gate.models.columns import Column
from wardgate_gate.protection.blocks import Figures, Test
from wardgate_gate.release.reply import HomeOutput, MaskedOutput, Sent
from wardgate_gate.statistics.base import Output, SumsOutput
from wardgate_gate.statistics.counts import CountsOutput
from wardgate_gate.statistics.forest import TreesOutput
from wardgate_gate.statistics.network import WeightsOutput
from wardgate_gate.totals.masking import OwnSums
from wardgate_gate.totals.members import Members

PRECISION = "Long numbers are shown to seven significant figures."
_SPELLED_OUT = {"sd": "SD", "se": "SE", "n": "count", "max_rows": "most rows that count for one patient"}
_SAID_BY_NAMES = {"figures", "groups", "cells", "balance", "basis"}  # the names of the figures spell these out
_STATES = {"exact": "Exact, by waiver", "noisy": "With noise", "hidden": "Hidden: too few patients"}


def values(
    output: Sent,
    variables: Variables,
    *,
    own: OwnSums | None = None,
    members: Members | None = None,
    inputs: Sequence[Column] = (),
) -> list[Block]:
    """A field with no form of its own is shown as it is, so none can leave unseen."""
    blocks: list[Block] = []
    shown = {"kind", "format"}
    if isinstance(output, MaskedOutput | HomeOutput):
        if isinstance(output, HomeOutput):
            blocks = _own_sums(output.sums, output.of, members, variables)
        else:
            blocks = _own_sums(own, output.of, members, variables) if own else [_masked_sums(output)]
        output, shown = output.of, shown | _SAID_BY_NAMES
    elif isinstance(output, SumsOutput):
        blocks, shown = [_figures(output.figures, variables)], shown | _SAID_BY_NAMES
    elif isinstance(output, WeightsOutput):
        blocks, shown = [*weights_tables(output, inputs, variables)], shown | {"layers", "learned"}
    elif isinstance(output, TreesOutput):
        blocks, shown = [trees_table(output.forest, variables)], shown | {"forest"}
    return [*blocks, *_tables("Sent with it" if blocks else "", output.model_dump(mode="json", exclude=shown))]


def _names(names: Sequence[str], sizes: Sequence[int], variables: Variables) -> list[str]:
    """One for each sum."""
    with_labels = labeller(variables)
    return [
        spelled if size == 1 else f"{spelled}, {number} of {size}"
        for spelled, size in zip((sentence(with_labels(name)) for name in names), sizes, strict=True)
        for number in range(1, size + 1)
    ]


def _figures(figures: Figures, variables: Variables) -> Table:
    names = _names(figures.names, figures.sizes.tolist(), variables)
    states = np.repeat(figures.states, figures.sizes).tolist()
    rows = tuple(
        (name, "–" if state == "hidden" else number_words(value), f"{sd:.3g}" if sd else "–", _STATES[state])
        for name, value, sd, state in zip(names, figures.values, np.sqrt(figures.variances), states, strict=True)
    )
    return table("What the coordinator reads", ("Figure", "Value", "Noise (SD)", "State"), rows)


def _own_sums(own: OwnSums, template: Output, members: Members | None, variables: Variables) -> list[Block]:
    form, layout, with_labels = own.form, own.form.layout, labeller(variables)
    exact = np.full(len(own.clipped), np.nan)
    exact[form.has_exact] = own.exact
    sds = layout.sensitivity * (members.repeat if members else 1) ** 0.5
    names = _names(layout.names, layout.sizes.tolist(), variables)
    if isinstance(template, CountsOutput) and len(layout.names) == 1:  # a histogram's bars are one block
        axes = zip(template.variables, template.groups, strict=True)
        bars = product(*([variables[name].spell(codes) for codes in groups] for name, groups in axes))
        names = [f"{sentence(with_labels(layout.names[0]))}: {', '.join(bar)}" for bar in bars]
    rows = tuple(
        (name, number_words(value), f"{sd:.3g}", "never" if np.isnan(locked) else number_words(locked))
        for name, value, sd, locked in zip(names, own.clipped, sds, exact, strict=True)
    )
    note = (
        "Nobody else can read these. The coordinator gets each one's total over all the members, with noise. The "
        "exact total opens only where the groups behind it are large enough."
    )
    columns = ("Sum", "This site's part", "Noise in the total (SD)", "Its part of the exact total")
    blocks: list[Block] = [table("This site's own sums, before masking", columns, rows, note)]
    k, twice_k = (str(members.k), str(2 * members.k)) if members else ("its minimum", "twice its minimum")
    needs: dict[Test, str] = {
        "k or more": f"{k} or more",
        "twice k": f"{twice_k} or more",
        "none or k": f"None, or {k} or more",
        "none": "None",
        "several sites": "Patients at 3 or more sites",
    }
    locks = tuple(
        (sentence(with_labels(name)), f"{count:,}", needs[test])
        for (name, test), count in zip(form.counts, own.counts.tolist(), strict=True)
    )
    if locks:
        note = "These counts are masked too. The coordinator learns only whether the network passes each test."
        headings = ("Group", "Patients here", "The network needs")
        blocks.append(table("What an exact total waits for", headings, locks, note))
    return blocks


def _masked_sums(output: MaskedOutput) -> Text:
    numbers = len(output.sums.words) // 8 + len(output.sums.elements) // 4
    return Text(text=f"These left masked, as {numbers:,} numbers that look random. The site keeps no unmasked copy.")


def _tables(title: str, value: Any) -> Iterator[Table]:
    """Any JSON object or list, as tables."""
    if isinstance(value, dict):
        value = {name: inner for name, inner in value.items() if inner is not None}
        plain = {sentence(_words(name)): _cell(inner) for name, inner in value.items() if _is_short(inner)}
        if plain:
            yield facts_table(title, plain)
        for name, inner in value.items():
            if not _is_short(inner):
                yield from _tables(f"{title}: {_words(name)}" if title else sentence(_words(name)), inner)
    elif _is_plain_list(value):
        yield _numbered(title, ["Value"], [[inner] for inner in value])
    elif len(value) == 1:
        yield from _tables(title, value[0])
    elif all(map(_is_plain_list, value)):
        yield _numbered(title, [str(number + 1) for number in range(max(map(len, value)))], value)
    elif all(isinstance(row, dict) and list(row) == list(value[0]) and _is_flat(row) for row in value):
        yield _numbered(title, [sentence(_words(name)) for name in value[0]], [list(row.values()) for row in value])
    else:
        for number, inner in enumerate(value, 1):
            yield from _tables(f"{title}, no. {number}", {"value": inner} if _is_short(inner) else inner)


def _is_flat(record: dict[str, Any]) -> bool:
    return all(map(_is_short, record.values()))


def _is_plain_list(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(inner, list | dict) for inner in value)


def _is_short(value: Any) -> bool:
    """Whether it fits in one cell."""
    return not isinstance(value, list | dict) or (_is_plain_list(value) and len(value) <= 3)


def _numbered(title: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Table:
    return table(title, ("No.", *columns), ((str(number), *map(_cell, row)) for number, row in enumerate(rows, 1)))


def _words(name: str) -> str:
    return _SPELLED_OUT.get(name, name.replace("_", " "))


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return number_words(value)
    return "none" if value is None else str(value)
