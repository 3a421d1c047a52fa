"""What was read, for the analyst to compare with what they know of their patients. It stays at the site."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from wardgate.reading.codes import code_key
from wardgate.reading.converting import Converter, is_known
from wardgate.reading.problems import ProblemLog
from wardgate.reading.scanning import Scan
from wardgate.study.spelling import abridged, shown
from wardgate.study.variables import CategorySpec, DateSpec, Spec
from wardgate_gate.arrays import Array

HEADINGS = ("Variable", "Column", "Read as", "Rows", "In the file")
BARS, MAX_LISTED = 10, 6
_HEIGHTS = "▁▂▃▄▅▆▇█"


def describe(scan: Scan) -> list[tuple[str, ...]]:
    """A table under HEADINGS. What is allowed, and yet is often the sign of a wrong column or code, is logged."""
    explained = {problem.variable for problem in scan.log.problems if problem.blocks}
    kept = np.flatnonzero(~scan.dropped) if scan.dropped.any() else slice(None)
    table: list[tuple[str, ...]] = []
    for name, spec in scan.request.variables.items():
        values, converter = scan.values[name][kept], scan.converters.get(name)
        known, lines, counts = values[is_known(values, spec)], [], {}
        if len(known) and isinstance(spec, CategorySpec):
            counts = dict(zip(spec.levels, np.bincount(known, minlength=len(spec.levels)).tolist(), strict=True))
            lines = [(level, f"{counts[level]:,}", _written(converter, code)) for code, level in enumerate(counts)]
        elif len(known):
            lines = [_spread(known, spec)]
        if len(known) < len(values) or not lines:
            written = _written(converter, None, _resolved_as_missing(scan.log, name))
            lines.append(("(missing)", f"{len(values) - len(known):,}", written))
        table += [(name, _origin(scan, name), *lines[0]), *(("", "", *line) for line in lines[1:])]
        if converter and name not in explained:
            if len(values) and not len(known):
                scan.log.add("all-missing", name, "", f"{name} is missing in every row.", "Is that right?")
            _check_levels(converter, counts, scan.log)
    return table


def _origin(scan: Scan, name: str) -> str:
    match = scan.request.matching.match(name)
    if name in scan.converters:
        factor = f" × {match.factor:g}" if match.factor != 1 else ""
        return scan.converters[name].column + factor + (f" {match.offset:+g}" if match.offset else "")
    if scan.request.variables[name].inputs:
        return "(derived)"
    return "(not recorded)" if match.absent else "(not found)"


def _resolved_as_missing(log: ProblemLog, name: str) -> dict[str, int]:
    """The texts in the variable's column that the analyst chose to treat as missing, with their rows."""
    chosen = [problem for problem in log.problems if problem.action == "missing" and problem.variable == name]
    return {example.value: example.count for problem in chosen if problem.column for example in problem.examples}


def _written(converter: Converter | None, code: int | None, resolved: Mapping[str, int] | None = None) -> str:
    """The file's own values for a level's code, or for None as missing, with their labels and their rows."""
    if not converter:
        return ""
    texts = []
    for text, rows in Counter({**(resolved or {}), **converter.texts_read_as(code)}).most_common():
        label = converter.meanings.label(text)
        texts.append(f"{shown(text) if text else 'blank'}{f' = {shown(label)}' if label else ''} ({rows:,})")
    return abridged(texts, MAX_LISTED)


def _spread(known: Array, spec: Spec) -> tuple[str, str, str]:
    def spelled(number: float) -> str:
        if isinstance(spec, DateSpec):
            return str(np.datetime64(int(number), "s").astype("M8[D]"))
        return f"{number:.0f}" if abs(number) >= 1e5 else f"{number:.5g}"

    lowest, highest, median = known.min(), known.max(), np.median(known, overwrite_input=True)
    histogram = np.histogram(known - lowest, BARS, (0, highest - lowest or 1))[0]
    bars = "".join(_HEIGHTS[(8 * rows - 1) // histogram.max()] if rows else "_" for rows in histogram)
    return f"{spelled(lowest)} to {spelled(highest)}, median {spelled(median)}", f"{len(known):,}", bars


def _check_levels(converter: Converter, counts: dict[str, int], log: ProblemLog) -> None:
    name, present = converter.name, [level for level, rows in counts.items() if rows]
    if len(present) == 1 and counts[present[0]] > 1:
        cause = f"{name} has one level only: {present[0]}, in {counts[present[0]]:,} rows."
        if "" in converter.texts_read_as(None):
            log.add("one-level", name, "", cause, "If a blank means another level, say so.", code="=LEVEL")
        else:
            log.add("one-level", name, "", cause, "Is that right?")
    for code, level in enumerate(counts):
        if len(counts) == 2 and len(set(map(code_key, converter.texts_read_as(code)))) > 1:
            cause = f"{name} has two levels, and several values are read as {level}: {_written(converter, code)}."
            log.add("shared-level", name, level, cause, "Is that right?")
