"""Buttons and inputs. Each takes its accessible name from the words beside it."""

from collections.abc import Callable, Iterable, Mapping
from math import ceil
from typing import Any

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from wardgate.gui.kit.layout import TIGHT, WIDE, Holder, Part, column, styled
from wardgate.gui.kit.text import text


def _literal(words: str) -> str:
    """Qt would take an ampersand for a shortcut."""
    return words.replace("&", "&&")


def _worded(options: Mapping[Any, str] | Iterable[str]) -> dict[Any, str]:
    return dict(options) if isinstance(options, Mapping) else {option: option for option in options}


class Button(QPushButton):
    def __init__(self, words: str, act: Callable[[], object], look: str = "", *, name: str = "") -> None:
        super().__init__(_literal(words))
        styled(self, look)
        self.setAccessibleName(name or words.removesuffix("…"))
        self.setAutoDefault(False)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        if look != "place":
            self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.clicked.connect(lambda: act())

    def reword(self, words: str) -> None:
        self.setText(_literal(words))
        self.setAccessibleName(words)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Its second click must not accept or approve on the screen that the first one opened."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and not event.isAutoRepeat():
            self.click()
        else:
            super().keyPressEvent(event)


def links(acts: Mapping[str, Callable[[], object]]) -> list[Button]:
    return [Button(words, act, "link") for words, act in acts.items()]


class Choice(QComboBox):
    def __init__(
        self,
        among: Mapping[Any, str] | Iterable[str],
        current: object = None,
        chosen: Callable[[Any], object] | None = None,
        *,
        unset: str = "",
    ) -> None:
        """`among` may map each value to its words, and `unset` words None. An unknown current value is added."""
        super().__init__()
        options: dict[Any, str] = {None: unset} if unset else {}
        options.update(_worded(among))
        if current is not None:
            options.setdefault(current, str(current))
        self._values = list(options)
        self.addItems(list(options.values()))
        self.setCurrentIndex(self._values.index(current) if current in options else 0)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(5)
        self.setMaxVisibleItems(16)
        if chosen:
            self.currentIndexChanged.connect(lambda _: chosen(self.value))

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()]

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling past it must not change it."""
        event.ignore()


class CheckList(QListWidget):
    """Several of many. `value` keeps the order in which they were ticked."""

    changed = Signal(list)

    def __init__(
        self, options: Mapping[str, str] | Iterable[str], ticked: Iterable[str] = (), rows: int = 6, columns: int = 1
    ) -> None:
        """`options` may map each value to its words. Past `rows`, the list scrolls."""
        super().__init__()
        self.value = list(ticked)
        words = _worded(options)
        self._values = list(dict.fromkeys((*words, *self.value)))
        for value in self._values:
            item = QListWidgetItem(words.get(value, value), self)
            item.setCheckState(Qt.CheckState.Checked if value in self.value else Qt.CheckState.Unchecked)
        self._columns, self._row_height = columns, self.fontMetrics().height() + 11
        self.setFlow(QListWidget.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setFixedHeight(self._row_height * max(1, min(rows, ceil(self.count() / columns))) + 6)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.itemChanged.connect(self._toggled)

    def resizeEvent(self, event: QResizeEvent) -> None:
        with QSignalBlocker(self):  # a new size is no tick
            for index in range(self.count()):
                self.item(index).setSizeHint(QSize((self.width() - WIDE) // self._columns, self._row_height))
        super().resizeEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """A click on the label counts as one on the box."""
        item = self.itemAt(event.position().toPoint())
        before = item.checkState() if item else None
        super().mouseReleaseEvent(event)
        if item and item.checkState() == before and event.button() == Qt.MouseButton.LeftButton:
            item.setCheckState(Qt.CheckState.Unchecked if before == Qt.CheckState.Checked else Qt.CheckState.Checked)

    def tick_all(self) -> None:
        with QSignalBlocker(self):
            for index in range(self.count()):
                self.item(index).setCheckState(Qt.CheckState.Checked)
        self.value = list(dict.fromkeys((*self.value, *self._values)))
        self.changed.emit(self.value)

    def _toggled(self, item: QListWidgetItem) -> None:
        toggled = self._values[self.row(item)]
        self.value = [value for value in self.value if value != toggled]
        if item.checkState() == Qt.CheckState.Checked:
            self.value.append(toggled)
        self.changed.emit(self.value)


def folded(words: str, make: Callable[[], Iterable[Part]], *, name: str = "") -> Holder:
    """A link that gives way to the parts that `make` returns."""
    holder = Holder()
    holder.hold(Button(words, lambda: holder.hold(*make(), gap=WIDE - 4), "link", name=name))
    return holder


def line_edit(words: str = "", *, hint: str = "", secret: bool = False) -> QLineEdit:
    edit = QLineEdit(words)
    edit.setPlaceholderText(hint)
    edit.setCursorPosition(0)
    if secret:
        edit.setEchoMode(QLineEdit.EchoMode.Password)
    return edit


def text_edit(words: str = "", rows: int = 3) -> QPlainTextEdit:
    edit = QPlainTextEdit(words)
    edit.setTabChangesFocus(True)
    edit.setFixedHeight(edit.fontMetrics().lineSpacing() * rows + 26)
    return edit


def read_only_text(name: str, words: str = "", rows: int = 3) -> QPlainTextEdit:
    """Text of any length, in a box that scrolls."""
    box = text_edit(words, rows)
    box.setAccessibleName(name)
    box.setReadOnly(True)
    return box


def checkbox(words: str, ticked: bool = False) -> QCheckBox:
    box = QCheckBox(_literal(words))
    box.setAccessibleName(words)
    box.setChecked(ticked)
    return box


def field(name: str, control: QWidget, hint: str = "", *, hint_first: bool = False) -> QLayout:
    """A control under its name. The hint goes below it, or with `hint_first` above, as suits a tall control."""
    named = control.focusProxy() or control
    named.setAccessibleName(name)
    named.setAccessibleDescription(hint)
    layout = column(text(name, "strong"), control, gap=TIGHT)
    if hint:
        layout.insertWidget(1 if hint_first else 2, text(hint, "note"))
    return layout
