"""A table of text. Only the rows in sight are measured, so its size does not matter."""

import csv
import html
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QMimeData, QModelIndex, QPersistentModelIndex, QRect, Qt, QTimer
from PySide6.QtGui import QAction, QFont, QFontMetrics, QGuiApplication, QKeyEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from wardgate.display.spreadsheet import as_shown, as_text
from wardgate.gui import theme
from wardgate.gui.kit.column_widths import PADDING, column_widths, need_of

Rows = Sequence[Sequence[str]]
Index = QModelIndex | QPersistentModelIndex
_Role, _Align = Qt.ItemDataRole, Qt.AlignmentFlag
_DISPLAY, _ACCESSIBLE, _TOOL_TIP = _Role.DisplayRole, _Role.AccessibleTextRole, _Role.ToolTipRole
_ALIGNMENT, _FONT, _COLOUR = _Role.TextAlignmentRole, _Role.FontRole, _Role.ForegroundRole
_FEW_ROWS = 80
_CELLS_MEASURED = 20_000  # a larger table's columns are fitted to evenly spaced rows
_TALLEST, _COMPACT_WIDTH = 460, 700  # pixels


class _Model(QAbstractTableModel):
    def __init__(self, view: QTableView, columns: Sequence[str], numeric: Sequence[bool]) -> None:
        super().__init__(view)
        self.columns = columns
        self.rows: Rows = ()
        self.tones: Mapping[str, str] = {}
        self.bold = QFont(view.font())
        self.bold.setWeight(QFont.Weight.DemiBold)
        self._alignments = [
            (_Align.AlignRight if right else _Align.AlignLeft) | _Align.AlignVCenter for right in numeric
        ]

    def is_heading(self, row: int) -> bool:
        return len(self.rows[row]) == 1 < len(self.columns)

    def _is_name(self, index: Index) -> bool:
        """A table without headings names each row in its first column."""
        return self.is_heading(index.row()) or (index.column() == 0 and not any(self.columns))

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        cells, column = self.rows[index.row()], index.column()
        cell = cells[column] if column < len(cells) else ""
        if role == _DISPLAY:
            return cell.replace("\n", "\u2028")
        if role == _ALIGNMENT:
            return self._alignments[column]
        if role == _FONT and (cell in self.tones or self._is_name(index)):
            return self.bold
        if role == _COLOUR and cell in self.tones:
            return theme.colour(self.tones[cell])
        if role == _TOOL_TIP and len(cell) > 12:  # Qt guesses whether it is markup, so it is given markup
            return f"<p>{html.escape(cell[:2000])}</p>"
        return cell if role == _ACCESSIBLE else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        if role == _ALIGNMENT:
            return self._alignments[section].value | Qt.TextFlag.TextWordWrap.value
        return self.columns[section] if role == _DISPLAY else None


class TableView(QTableView):
    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        rows: Rows = (),
        *,
        numeric: Sequence[bool] = (),
        tones: Mapping[str, str] | None = None,
        chosen: Callable[[int], object] | None = None,
        fills: bool = False,
    ) -> None:
        """`tones` colours cells by their text. A table that `fills` takes the room there is; others fit their rows.

        With `chosen`, which gets a row's index, the table is a list to choose from, and always fills.
        """
        super().__init__()
        fills = fills or chosen is not None
        self._model, self._fills = _Model(self, columns, numeric or [False] * len(columns)), fills
        self._model.tones = tones or {}
        self._is_compact = any(numeric) and not fills
        self._measured: set[int] = set()
        self._fitted_to = 0
        self._refit = QTimer(self, singleShot=True, interval=0)
        self._refit.timeout.connect(self._fit)
        self.setModel(self._model)
        self.setAccessibleName(name)
        self.setProperty("stretch", int(fills))
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setCornerButtonEnabled(False)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 14)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalScrollBar().valueChanged.connect(self._measure_rows)
        if chosen:
            self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
            self.selectionModel().currentRowChanged.connect(lambda now, _: now.isValid() and chosen(now.row()))
        copy = QAction("Copy the table", self)
        copy.triggered.connect(self.copy)
        self.addAction(copy)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.show_rows(rows)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        else:
            super().keyPressEvent(event)

    def copy(self) -> None:
        """The whole table: with tabs for a spreadsheet, and as HTML for a word processor."""
        header = [self._model.columns] if any(self._model.columns) else []
        rows = [[" ".join(cell.split()) for cell in cells] for cells in (*header, *self.rows)]
        guarded = [[as_shown(cell.replace("−", "-"), label=not n) for n, cell in enumerate(row)] for row in rows]
        cells = ("".join(f"<td>{html.escape(as_text(cell))}</td>" for cell in row) for row in rows)
        plain, copied = io.StringIO(), QMimeData()
        csv.writer(plain, "excel-tab", lineterminator="\n").writerows(guarded)
        copied.setText(plain.getvalue())
        copied.setHtml(f'<meta charset="utf-8"><table>{"".join(f"<tr>{row}</tr>" for row in cells)}</table>')
        QGuiApplication.clipboard().setMimeData(copied)

    @property
    def rows(self) -> Rows:
        return self._model.rows

    @property
    def _tallest(self) -> int:
        """A short table is shown whole, so that it does not scroll within a page that scrolls."""
        return _TALLEST if self._fills or len(self.rows) > _FEW_ROWS else _TALLEST * 20

    @property
    def current(self) -> int:
        return self.currentIndex().row()

    def choose(self, row: int) -> None:
        self.setCurrentIndex(self._model.index(min(row, len(self.rows) - 1), 0))

    def show_rows(self, rows: Rows) -> None:
        """The chosen row stays chosen if the number of rows is the same."""
        if len(rows) == len(self.rows):
            self._model.rows = rows
            self.viewport().update()
        else:
            self._model.beginResetModel()
            self._model.rows = rows
            self._model.endResetModel()
            self.clearSpans()
        self._fitted_to = 0
        self._refit.start()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._refit.start()

    def _fit(self) -> None:
        if not self.isVisible():
            return
        if self._fitted_to != self.width():
            self._fitted_to = self.width()
            self._measured.clear()
            self._fit_columns()
        self._measure_rows()
        if not self._fills:
            header = self.horizontalHeader()
            height = min(self.verticalHeader().length(), self._tallest) + header.minimumHeight() + 2
            if header.length() > self.width():
                height += self.horizontalScrollBar().sizeHint().height()
            self.setFixedHeight(height)

    def _fit_columns(self) -> None:
        columns, plain, bold = self._model.columns, self.fontMetrics(), QFontMetrics(self._model.bold)
        stride = len(self.rows) * len(columns) // _CELLS_MEASURED + 1
        sample = [cells for cells in self.rows[::stride] if len(cells) == len(columns)]
        cell_font = bold if self._model.tones or not any(columns) else plain
        needs = [
            need_of(heading, [cells[column] for cells in sample], bold, cell_font)
            for column, heading in enumerate(columns)
        ]
        if self._is_compact and sum(need.unwrapped for need in needs) < _COMPACT_WIDTH - 2 * PADDING:
            self.setMaximumWidth(_COMPACT_WIDTH)  # so that a number stays near its row's name
        room = self.width() - 2 - self.verticalScrollBar().sizeHint().width()
        widths = column_widths(needs, room)
        if not any(columns):  # the rows' names take no more than they need
            widths[0] = min(widths[0], needs[0].unwrapped)
            widths[-1] += max(0, room - sum(widths))
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width)
        header = self.horizontalHeader()
        header.setStretchLastSection(sum(widths) <= room)
        header.setFixedHeight(self._height(bold, columns, widths) if any(columns) else 0)

    def _measure_rows(self) -> None:
        """Set the heights of the rows in sight, and of a few beyond."""
        widths = [self.columnWidth(column) for column in range(len(self._model.columns))]
        row, room = max(0, self.rowAt(0)), max(self.height(), self._tallest) * 3 // 2
        while row < len(self.rows) and room > 0:
            if row not in self._measured:
                self._measured.add(row)
                if self._model.is_heading(row):
                    self.setSpan(row, 0, 1, len(widths))
                    height = self._height(QFontMetrics(self._model.bold), self.rows[row], [sum(widths)])
                else:
                    height = self._height(self.fontMetrics(), self.rows[row], widths)
                self.setRowHeight(row, height)
            room -= self.rowHeight(row)
            row += 1

    @staticmethod
    def _height(metrics: QFontMetrics, cells: Sequence[str], widths: Sequence[int]) -> int:
        widest_letter = metrics.height()
        heights = (
            metrics.boundingRect(QRect(0, 0, width - PADDING + 4, 0), Qt.TextFlag.TextWordWrap, cell).height()
            for cell, width in zip(cells, widths, strict=False)
            if "\n" in cell or len(cell) * widest_letter > width
        )
        return max(heights, default=metrics.height()) + 14
