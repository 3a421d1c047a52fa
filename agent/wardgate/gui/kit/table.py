"""A table of text. Only the rows in sight are measured, so its size does not matter."""

import csv
import html
import io
from collections.abc import Callable, Mapping, Sequence
from heapq import nlargest
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QMimeData, QModelIndex, QPersistentModelIndex, QRect, Qt, QTimer
from PySide6.QtGui import QAction, QFont, QFontMetrics, QGuiApplication, QKeyEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from wardgate.gui import theme
from wardgate.report.spreadsheet import as_shown, as_text

Rows = Sequence[Sequence[str]]
Index = QModelIndex | QPersistentModelIndex
_Role, _Align = Qt.ItemDataRole, Qt.AlignmentFlag
_FEW_ROWS, _CELLS_READ = 80, 50_000
_PADDING, _WIDEST, _WRAPPED, _TALLEST = 26, 520, 130, 460  # pixels


def _widest(metrics: QFontMetrics, texts: list[str]) -> int:
    return max(map(metrics.horizontalAdvance, nlargest(3, texts, key=len)), default=0)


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
        self._roles: dict[int, Callable[[str, Index], object]] = {
            _Role.DisplayRole: lambda cell, _: cell.replace("\n", "\u2028"),
            _Role.AccessibleTextRole: lambda cell, _: cell,
            # Qt guesses whether a tooltip is markup, so it is given markup that holds the text.
            _Role.ToolTipRole: lambda cell, _: f"<p>{html.escape(cell[:2000])}</p>" if len(cell) > 12 else None,
            _Role.TextAlignmentRole: lambda _, index: self._alignments[index.column()],
            _Role.FontRole: lambda cell, at: self.bold if self._is_name(at) or cell in self.tones else None,
            _Role.ForegroundRole: lambda cell, _: theme.colour(self.tones[cell]) if cell in self.tones else None,
        }

    def is_heading(self, row: int) -> bool:
        return len(self.rows[row]) == 1 < len(self.columns)

    def _is_name(self, index: Index) -> bool:
        """A table without headings names each row in its first column."""
        return self.is_heading(index.row()) or (index.column() == 0 and not any(self.columns))

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if not (answer := self._roles.get(role)):
            return None
        cells, column = self.rows[index.row()], index.column()
        return answer(cells[column] if column < len(cells) else "", index)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        if role == _Role.TextAlignmentRole:
            return self._alignments[section].value | Qt.TextFlag.TextWordWrap.value
        return self.columns[section] if role == _Role.DisplayRole else None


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
        """`tones` colours cells by their text. A table that `fills` takes the room there is; others fit their rows."""
        super().__init__()
        self._model, self._fills = _Model(self, columns, numeric or [False] * len(columns)), fills
        self._model.tones = tones or {}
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
        guarded = [[as_shown(cell.replace("−", "-"), label=not at) for at, cell in enumerate(row)] for row in rows]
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
            scrolls = self.horizontalScrollBar().sizeHint().height() * (header.length() > self.width())
            self.setFixedHeight(
                min(self.verticalHeader().length(), self._tallest) + header.minimumHeight() + scrolls + 2
            )

    def _fit_columns(self) -> None:
        """Wide columns wrap before the table scrolls sideways."""
        columns, plain, bold = self._model.columns, self.fontMetrics(), QFontMetrics(self._model.bold)
        stride = len(self.rows) * len(columns) // _CELLS_READ + 1
        sample = [cells for cells in self.rows[::stride] if len(cells) == len(columns)]
        metrics, wanted, least = bold if self._model.tones or not any(columns) else plain, [], []
        for at, name in enumerate(columns):
            content = "\n".join(cells[at][:400] for cells in sample)
            cell, title = _widest(metrics, content.split("\n")), bold.horizontalAdvance(name)
            # A word is never cut, since it may be a number.
            word = max(_widest(metrics, content.split()), _widest(bold, name.split()))
            least.append(min(max(min(cell, _WRAPPED), word, title // 3), _WIDEST) + _PADDING)
            wanted.append(max(min(max(cell, min(title, 2 * _WRAPPED)), _WIDEST) + _PADDING, least[-1]))
        room = self.width() - 2 - self.verticalScrollBar().sizeHint().width()
        if sum(wanted) <= room:
            widths = [width * room // sum(wanted) for width in wanted]
        else:
            share = max(0, room - sum(least)) / max(1, sum(wanted) - sum(least))
            widths = [int(low + (high - low) * share) for low, high in zip(least, wanted, strict=True)]
        for at, width in enumerate(widths):
            self.setColumnWidth(at, width)
        header = self.horizontalHeader()
        header.setStretchLastSection(sum(widths) <= room)
        header.setFixedHeight(self._height(bold, columns, widths) if any(columns) else 0)

    def _measure_rows(self) -> None:
        widths = [self.columnWidth(at) for at in range(len(self._model.columns))]
        row, room = max(0, self.rowAt(0)), max(self.height(), self._tallest) * 3 // 2
        while row < len(self.rows) and room > 0:
            if row not in self._measured:
                self._measured.add(row)
                if heading := self._model.is_heading(row):
                    self.setSpan(row, 0, 1, len(widths))
                cells = self.rows[row]
                self.setRowHeight(row, self._height(self.fontMetrics(), cells, [sum(widths)] if heading else widths))
            room -= self.rowHeight(row)
            row += 1

    @staticmethod
    def _height(metrics: QFontMetrics, cells: Sequence[str], widths: Sequence[int]) -> int:
        widest_letter = metrics.height()
        heights = (
            metrics.boundingRect(QRect(0, 0, width - _PADDING + 4, 0), Qt.TextFlag.TextWordWrap, cell).height()
            for cell, width in zip(cells, widths, strict=False)
            if "\n" in cell or len(cell) * widest_letter > width
        )
        return max(heights, default=metrics.height()) + 14
