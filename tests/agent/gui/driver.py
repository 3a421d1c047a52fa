"""A person at the window, who finds each control by its accessible name, as a screen reader would."""

import time
from unittest.mock import patch

from PySide6.QtCore import QEvent, QEventLoop, QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QComboBox,
    QFileDialog,
    QHeaderView,
    QLabel,
    QLineEdit,
    QListWidget,
    QPlainTextEdit,
    QTabBar,
    QWidget,
)

from wardgate.gui.kit.blocks import Blocks
from wardgate.gui.window import Window

CONTROLS = (QAbstractButton, QAbstractItemView, QComboBox, QLineEdit, QPlainTextEdit, QTabBar)
PASSPHRASE = "four unrelated words here"
PATIENCE = 600  # seconds


def pause(milliseconds):
    """Unlike QTest.qWait, it lets other threads run."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


class Person:
    def __init__(self, folder, host=None, files=(), *, sees=None):
        """`sees(person, name)` is called for each screen that a journey names."""
        self.folder, self.clicks, self._sees = folder, 0, sees
        self.shell = Window(folder, files, host)
        self.shell.resize(1366, 700)
        self.shell.show()
        self.settle()

    def settle(self, *, refused=False):
        deadline, calm = time.monotonic() + PATIENCE, 0
        while calm < 3:
            assert time.monotonic() < deadline, "the window never came to rest"
            pause(1 if calm else 10)
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            at_rest = self.shell.worker.idle and not any(part.is_growing for part in self.shell.findChildren(Blocks))
            calm = calm + 1 if at_rest else 0
        if refused is not None:
            details = [box.toPlainText() for box in self.banner.findChildren(QPlainTextEdit)]
            assert (self.banner.look == "failure") == refused, (self.message, details)

    @property
    def front(self):
        return self.shell.dialog or self.shell

    @property
    def banner(self):
        return self.front.banner

    @property
    def message(self):
        return self.banner.message

    @property
    def screen(self):
        return type(self.shell.current).__name__

    def see(self, name):
        if self._sees:
            self._sees(self, name)

    def controls(self):
        front = self.front
        found = (one for one in front.findChildren(QWidget) if isinstance(one, CONTROLS) and one.isVisible())
        return [one for one in found if one.window() is front and not isinstance(one, QHeaderView)]

    def all(self, name, kind=QWidget):
        return [one for one in self.controls() if one.accessibleName() == name and isinstance(one, kind)]

    def find(self, name, kind=QWidget):
        found = self.all(name, kind)
        assert found, f"no {name!r} on {self.screen}: {[one.accessibleName() for one in self.controls()]}"
        return found[-1]

    def named(self, start):
        """The whole name of the control whose name starts like this."""
        return next(one.accessibleName() for one in self.controls() if one.accessibleName().startswith(start))

    def can(self, name):
        return any(one.isEnabled() for one in self.all(name))

    def reads(self):
        return "\n".join(label.text() for label in self.front.findChildren(QLabel) if label.isVisible())

    def click(self, name, *chosen, refused=False, wait=True):
        """`chosen` answers the file dialog that the button opens."""
        button, names = self.find(name, QAbstractButton), [str(path) for path in chosen]
        assert button.isEnabled(), name
        self.clicks += 1
        answers = {
            "getOpenFileName": lambda *_: (names[0], ""),
            "getSaveFileName": lambda *_: (names[0], ""),
            "getOpenFileNames": lambda *_: (names, ""),
            "getExistingDirectory": lambda *_: names[0],
        }
        with patch.multiple(QFileDialog, **answers):
            QTest.mouseClick(button, Qt.MouseButton.LeftButton, pos=QPointF(12, button.height() / 2).toPoint())
        if wait:
            self.settle(refused=refused)

    def type(self, name, words, *, enter=False, refused=None):
        edit = self.find(name, (QLineEdit, QPlainTextEdit))
        edit.selectAll()
        (edit.insert if isinstance(edit, QLineEdit) else edit.insertPlainText)(str(words))
        if enter:
            QTest.keyClick(edit, Qt.Key.Key_Return)
            self.settle(refused=refused or False)

    def choose(self, name, words):
        choice = self.find(name, QComboBox)
        at = choice.findText(words)
        assert at >= 0, [choice.itemText(n) for n in range(choice.count())]
        choice.setCurrentIndex(at)
        self.settle(refused=None)

    def tick(self, name, *entries):
        ticks = self.find(name, QListWidget)
        for entry in entries:
            ticks.setCurrentItem(*ticks.findItems(entry, Qt.MatchFlag.MatchExactly))
            QTest.keyClick(ticks, Qt.Key.Key_Space)

    def rows(self, name):
        return self.find(name, QAbstractItemView).rows

    def select(self, name, words):
        view = self.find(name, QAbstractItemView)
        model = view.model()
        view.setCurrentIndex(model.index(next(n for n, cells in enumerate(view.rows) if words in " ".join(cells)), 0))
        self.settle(refused=None)

    def tab(self, title):
        bar = next(one for one in self.controls() if isinstance(one, QTabBar))
        at = [bar.tabText(n) for n in range(bar.count())].index(title)
        QTest.mouseClick(bar, Qt.MouseButton.LeftButton, pos=bar.tabRect(at).center())
        self.settle(refused=None)

    def drop(self, *paths, refused=False, wait=True):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        how = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(self.shell, QDragEnterEvent(QPointF(400, 300).toPoint(), *how))
        QApplication.sendEvent(self.shell, QDropEvent(QPointF(400, 300), *how))
        if wait:
            self.settle(refused=refused)

    def sign_in(self, passphrase=PASSPHRASE, *, refused=False):
        self.type("Passphrase", passphrase, enter=True, refused=refused)

    def close(self):
        self.shell.close()
        self.settle(refused=None)
        assert not self.shell.isVisible()
        self.shell.deleteLater()


def audit(person, name):
    """Every control has a name, and Tab reaches it. No label reads markup, and nothing is wider than the window."""
    front, controls = person.front, person.controls()
    assert controls, name
    assert not [one for one in controls if not one.accessibleName()], name
    assert all(one.textFormat() == Qt.TextFormat.PlainText for one in front.findChildren(QLabel) if one.text()), name
    assert front.layout().minimumSize().width() <= 1366, name
    reached = set()
    for _ in range(len(front.findChildren(QWidget))):
        QTest.keyClick(front.focusWidget() or front, Qt.Key.Key_Tab)
        if front.focusWidget() in reached:
            break
        reached.add(front.focusWidget())
    missed = [one.accessibleName() for one in controls if one.isEnabled() and one not in reached]
    assert not missed, f"Tab does not reach {missed} on {name}"
