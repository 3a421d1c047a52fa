"""A figure as sheets of SVG, none much taller than a printed page."""

import math
from collections.abc import Iterator, Sequence

from wardgate.display.blocks import Figure, Flow, Panel
from wardgate.report.drawing.canvas import Canvas
from wardgate.report.drawing.panel import (
    draw_panel,
    has_diagonal,
    heatmap_of,
    limits,
    names_width,
    row_height,
    title_lines,
)
from wardgate.report.drawing.styles import Styles, needs_own_legends

WIDTH = 860
_SHEET_HEIGHT, _ROWS_HEIGHT, _GAP = 1120, 960, 12


def figure_svgs(figure: Figure, width: int = WIDTH) -> list[str]:
    """At least one. The title and the caption are left to whoever shows them."""
    styles = None if needs_own_legends(figure.panels) else Styles(figure.panels)
    columns = _columns(figure.panels, width)
    if len(figure.panels) == 1:
        width = min(width, _width_alone(figure.panels[0]))
    legend = styles.legend(width) if styles else Canvas(width)
    rows = [
        _row(part, styles, width, columns)
        for start in range(0, len(figure.panels), columns)
        for part in _split_rows(figure.panels[start : start + columns])
    ]
    sheets: list[Canvas] = []
    for row in rows or [Canvas(width)]:
        if not sheets or sheets[-1].height + row.height > _SHEET_HEIGHT:
            sheets.append(Canvas(width))
            sheets[-1].place(legend, 0, 0)
        sheets[-1].place(row, 0, sheets[-1].height + _GAP if sheets[-1].height else 0)
    return [sheet.svg(figure.title) for sheet in sheets]


def _width_alone(panel: Panel) -> int:
    if heatmap_of(panel) or any(isinstance(mark, Flow) for mark in panel.marks):
        return WIDTH if panel.y_ticks else 680
    if has_diagonal(panel):
        return 480
    if panel.y_notes:
        return 800
    return 720 if panel.y_ticks or panel.at_risk else 620


def _share_names(panels: Sequence[Panel]) -> bool:
    first = panels[0]
    alike = all((panel.y_ticks, panel.y_limits) == (first.y_ticks, first.y_limits) for panel in panels)
    return bool(first.y_ticks) and alike and not any(map(heatmap_of, panels))


def _columns(panels: Sequence[Panel], width: int) -> int:
    """How many panels stand side by side: as many as fit, spread evenly over the rows."""
    if not panels or any(heatmap and len(heatmap.values[0]) > 6 for heatmap in map(heatmap_of, panels)):
        return 1
    if any(panel.y_notes or panel.at_risk for panel in panels):
        return 1
    names = 0 if _share_names(panels) else max(names_width(panel, width) for panel in panels)
    most = max(1, int(width / (270 + max(0, names - 60) * 0.8)))
    return math.ceil(len(panels) / math.ceil(len(panels) / most))


def _split_rows(panels: Sequence[Panel]) -> Iterator[list[Panel]]:
    """Hundreds of named rows continue below, on the same scale."""
    fit = int(_ROWS_HEIGHT / max(map(row_height, panels)))
    counts = [0 if heatmap_of(panel) or panel.y_limits else len(panel.y_ticks) for panel in panels]
    if max(counts) <= fit:
        yield list(panels)
        return
    step = math.ceil(max(counts) / math.ceil(max(counts) / fit))
    scaled = [panel.model_copy(update={"x_limits": limits(panel, "x")}) for panel in panels]
    for start in range(0, max(counts), step):
        yield [
            panel.model_copy(update={"y_limits": (start - 0.5, min(start + step, count) - 0.5)}) if count else panel
            for panel, count in zip(scaled, counts, strict=True)
            if start < max(count, 1)
        ]


def _row(panels: Sequence[Panel], styles: Styles | None, width: int, columns: int) -> Canvas:
    if _share_names(panels):
        names = names_width(panels[0], width * 0.7)
        each = (width - names) / columns
        cells = [(each + names, names)] + [(each, 0.0)] * (len(panels) - 1)
    else:
        cells = [(width / columns, names_width(panel, width / columns)) for panel in panels]
    title_rows = max(len(title_lines(panel, size - names)) for panel, (size, names) in zip(panels, cells, strict=True))
    row, left = Canvas(width), 0.0
    for panel, (size, names) in zip(panels, cells, strict=True):
        own = styles or Styles([panel])
        drawn = draw_panel(panel, own, size, names, title_rows)
        row.place(drawn, left, 0)
        if not styles:
            row.place(own.legend(size - names - 40), left + names + 40, drawn.height)
        left += size
    return row
