"""Buttons and inputs. Each takes its accessible name from the words beside it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QWheelEvent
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

from wardgate.gui.kit.layout import TIGHT, column, styled
from wardgate.gui.kit.text import text


def _literal(words: str) -> str:
    """Qt would take an ampersand for a shortcut."""
    return words.replace("&", "&&")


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
        options.update(among if isinstance(among, Mapping) else {one: one for one in among})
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


class Ticks(QListWidget):
    """Several of many. `value` keeps the order in which they were ticked."""

    changed = Signal(list)

    def __init__(self, options: Iterable[str], ticked: Iterable[str] = (), rows: int = 6) -> None:
        super().__init__()
        self.value = list(ticked)
        self.setUniformItemSizes(True)
        for name in dict.fromkeys((*options, *self.value)):
            item = QListWidgetItem(name, self)
            item.setCheckState(Qt.CheckState.Checked if name in self.value else Qt.CheckState.Unchecked)
        self.setFixedHeight((self.fontMetrics().height() + 11) * max(1, min(rows, self.count())) + 6)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.itemChanged.connect(self._note)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """A click on the label counts as one on the box."""
        item = self.itemAt(event.position().toPoint())
        before = item.checkState() if item else None
        super().mouseReleaseEvent(event)
        if item and item.checkState() == before and event.button() == Qt.MouseButton.LeftButton:
            item.setCheckState(Qt.CheckState.Unchecked if before == Qt.CheckState.Checked else Qt.CheckState.Checked)

    def tick_all(self) -> None:
        self.blockSignals(True)
        for at in range(self.count()):
            self.item(at).setCheckState(Qt.CheckState.Checked)
            self._note(self.item(at))
        self.blockSignals(False)
        self.changed.emit(self.value)

    def _note(self, item: QListWidgetItem) -> None:
        others = [name for name in self.value if name != item.text()]
        self.value = [*others, item.text()] if item.checkState() == Qt.CheckState.Checked else others
        self.changed.emit(self.value)


def line(words: str = "", *, hint: str = "", secret: bool = False) -> QLineEdit:
    edit = QLineEdit(words)
    edit.setPlaceholderText(hint)
    edit.setCursorPosition(0)
    if secret:
        edit.setEchoMode(QLineEdit.EchoMode.Password)
    return edit


def lines(words: str = "", rows: int = 3) -> QPlainTextEdit:
    edit = QPlainTextEdit(words)
    edit.setTabChangesFocus(True)
    edit.setFixedHeight(edit.fontMetrics().lineSpacing() * rows + 26)
    return edit


def reading(name: str, words: str = "", rows: int = 3) -> QPlainTextEdit:
    """Text of any length, in a box that scrolls."""
    box = lines(words, rows)
    box.setAccessibleName(name)
    box.setReadOnly(True)
    return box


def tick(words: str, ticked: bool = False) -> QCheckBox:
    box = QCheckBox(_literal(words))
    box.setAccessibleName(words)
    box.setChecked(ticked)
    return box


def field(name: str, control: QWidget, hint: str = "") -> QLayout:
    """A control under its name, and over any hint."""
    named = control.focusProxy() or control
    named.setAccessibleName(name)
    named.setAccessibleDescription(hint)
    return column(text(name, "strong"), control, *([text(hint, "note")] if hint else []), gap=TIGHT)
