"""What was read, for the analyst to compare with what they know of their patients. It stays at the site."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wardgate.reading.codes import code_key
from wardgate.reading.converting import Converter, is_known
from wardgate.reading.dates import as_moments
from wardgate.reading.problems import ProblemLog
from wardgate.reading.request import Request
from wardgate.reading.scanning import Scan
from wardgate.study.spelling import shown
from wardgate.study.variables import CategorySpec, DateSpec, Spec
from wardgate_gate.arrays import Array

HEADINGS = ("Variable", "Column", "Read as", "Rows", "In the file")
BARS, MAX_LISTED = 10, 6
_HEIGHTS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Written:
    """One of the file's own values."""

    text: str
    label: str
    rows: int

    def __str__(self) -> str:
        label = f" = {shown(self.label)}" if self.label else ""
        return f"{shown(self.text) if self.text else 'blank'}{label} ({self.rows:,})"


@dataclass(frozen=True)
class Level:
    name: str
    rows: int
    written: list[Written]


@dataclass(frozen=True)
class Spread:
    """A date is in seconds since 1970."""

    rows: int
    lowest: float
    median: float
    highest: float
    histogram: list[int]  # of equal steps from the lowest to the highest


@dataclass(frozen=True)
class Reading:
    variable: str
    origin: str  # its column, with any conversion
    missing: int  # rows
    missing_as: list[Written]
    levels: list[Level]
    spread: Spread | None
    is_date: bool

    def lines(self) -> Iterator[tuple[str, ...]]:
        """Its rows of a table, under HEADINGS."""
        lines = [(level.name, f"{level.rows:,}", _listed(level.written)) for level in self.levels]
        if spread := self.spread:
            lowest, median, highest = map(self._spelled, (spread.lowest, spread.median, spread.highest))
            top = max(spread.histogram)
            bars = "".join(_HEIGHTS[(8 * rows - 1) // top] if rows else "_" for rows in spread.histogram)
            lines.append((f"{lowest} to {highest}, median {median}", f"{spread.rows:,}", bars))
        if self.missing or not lines:
            lines.append(("(missing)", f"{self.missing:,}", _listed(self.missing_as)))
        for at, line in enumerate(lines):
            yield ("", "", *line) if at else (self.variable, self.origin, *line)

    def _spelled(self, number: float) -> str:
        if self.is_date:
            return str(as_moments(np.array([number]))[0].astype("M8[D]"))
        return f"{number:.0f}" if abs(number) >= 1e5 else f"{number:.5g}"


def _listed(written: list[Written]) -> str:
    return ", ".join(map(str, written[:MAX_LISTED])) + ", …" * (len(written) > MAX_LISTED)


def _written(converter: Converter | None, value: float | None) -> list[Written]:
    if not converter:
        return []
    seen = converter.seen.most_common()
    return [Written(text, converter.meanings.label(text), rows) for (text, its), rows in seen if its == value]


def describe(name: str, scan: Scan, request: Request, kept: Array | slice) -> Reading:
    spec, converter, match = request.variables[name], scan.converters.get(name), request.matching.match(name)
    if converter:
        origin = converter.column + f" × {match.factor:g}" * (match.factor != 1)
        origin += f" {match.offset:+g}" * bool(match.offset)
    else:
        origin = "(derived)" if spec.inputs else "(not recorded)" if match.absent else "(not found)"
    values = scan.values[name][kept]
    known, levels, spread = values[is_known(values, spec)], [], None
    if isinstance(spec, CategorySpec) and len(known):
        counts = np.bincount(known, minlength=len(spec.levels))
        levels = [Level(level, int(counts[at]), _written(converter, at)) for at, level in enumerate(spec.levels)]
    elif len(known):
        lowest, highest = float(known.min()), float(known.max())
        bars = ((known - lowest) * (BARS / (highest - lowest or 1))).astype(np.uint8).clip(max=BARS - 1)
        histogram = np.bincount(bars, minlength=BARS).tolist()
        spread = Spread(len(known), lowest, float(np.median(known, overwrite_input=True)), highest, histogram)
    missing = len(values) - len(known)
    return Reading(name, origin, missing, _written(converter, None), levels, spread, isinstance(spec, DateSpec))


def point_out(reading: Reading, spec: Spec, log: ProblemLog) -> None:
    """What is allowed, and yet is often the sign of a wrong column or code."""
    name, present = reading.variable, [level for level in reading.levels if level.rows]
    if not present and not reading.spread and reading.missing:
        log.add("all-missing", name, "", f"{name} is missing in every row.", "Is that right?")
    if len(present) == 1 and present[0].rows > 1:
        cause = f"{name} has one level only: {present[0].name}, in {present[0].rows:,} rows."
        if any(not written.text for written in reading.missing_as):
            log.add("one-level", name, "", cause, "If a blank means another level, say so.", code="=LEVEL")
        else:
            log.add("one-level", name, "", cause, "Is that right?")
    if isinstance(spec, CategorySpec) and len(spec.levels) == 2:
        for level in reading.levels:
            if len({code_key(written.text) for written in level.written}) > 1:
                cause = f"{name} has two levels, and several values are read as {level.name}: {_listed(level.written)}."
                log.add("shared-level", name, level.name, cause, "Is that right?")
