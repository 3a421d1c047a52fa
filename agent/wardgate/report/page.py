"""A document as sections of blocks, and as one self-contained HTML page."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from wardgate.display.blocks import Block, Place, Table, Text
from wardgate.report.drawing.figure import figure_svgs

WIDEST_TABLE = 9  # columns that fit across a printed page
_TEMPLATES = Environment(
    loader=PackageLoader("wardgate.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_BREAK = re.compile(r"( (?=[(\[]))")  # a number's cell wraps before an interval, never inside it
_ESTIMATE = re.compile(r"([-−]?\d[\d.,]*%? \((?:95% CI,? )?[-−]?\d[\d.,]*%? to [-−]?\d[\d.,]*%?\))")  # 1.4 (1.1 to 1.8)
_NUMERIC = re.compile(
    r"(about |at most |fewer than |[<>≤≥≈] ?)?[-−+]?\d([^A-Za-z]| to |e[-+])*(\[.*)?|[–—-]?|withheld|never"
)


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    new_page: bool = False
    place: Place = "main"  # findings stand above the contents, and the appendix is folded


@dataclass(frozen=True)
class Page:
    kind: str  # such as "Study report"
    title: str
    sections: Sequence[Section]
    lead: str = ""
    facts: Sequence[tuple[str, str]] = ()
    contents: bool = False
    compact: bool = False

    def blocks(self) -> list[Block]:
        """For a view that has no sections."""
        blocks: list[Block] = [Text(text=self.lead)] if self.lead else []
        blocks += [Text(text=f"{name}: {value}", tone="note") for name, value in self.facts]
        for section in self.sections:
            if section.blocks and section.title:
                blocks.append(Text(text=section.title, tone="heading"))
            blocks += section.blocks
        return blocks


def render_page(page: Page) -> str:
    return _TEMPLATES.get_template("page.html").render(
        page=page,
        sections=[section for section in page.sections if section.blocks],
        slices=slices,
        numeric_columns=numeric_columns,
        drawings=figure_svgs,
        split_at_intervals=_BREAK.split,
        split_at_estimates=_ESTIMATE.split,
    )


def slices(table: Table) -> list[Table]:
    """A wide table as several that each fit a page, and each repeat the first column."""
    if len(table.columns) <= WIDEST_TABLE:
        return [table]
    others = len(table.columns) - 1
    step = math.ceil(others / math.ceil(others / (WIDEST_TABLE - 1)))  # so that the parts are equally wide
    return [
        Table(
            title=table.title if start == 1 else f"{table.title} (continued)",
            columns=(table.columns[0], *table.columns[start : start + step]),
            rows=tuple(row[:1] + row[start : start + step] for row in table.rows),
            notes=table.notes if start == 1 else (),
        )
        for start in range(1, len(table.columns), step)
    ]


def numeric_columns(table: Table) -> list[bool]:
    """Whether each is set flush right: it is not the first, and most of its top cells start with a line of figures."""
    rows = [row for row in table.rows[:40] if len(row) == len(table.columns)]

    def is_numeric(column: int) -> bool:
        first_lines = [row[column][:80].partition("\n")[0] for row in rows]
        return sum(1 for line in first_lines if _NUMERIC.fullmatch(line)) > len(rows) / 2

    return [column > 0 and is_numeric(column) for column in range(len(table.columns))]
