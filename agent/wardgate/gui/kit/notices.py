"""What the window says about a step: its progress, how it ended, and a question before it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent
from PySide6.QtWidgets import QDialog, QFrame, QProgressBar, QWidget

from wardgate.gui.kit.controls import Button, read_only_text
from wardgate.gui.kit.layout import GAP, MARGIN, WIDE, Holder, Part, column, panel, row, stretch, styled
from wardgate.gui.kit.text import text
from wardgate.gui.wording import explain
from wardgate.gui.work import Worker
from wardgate_gate.errors import Refusal

Answers = Mapping[str, Callable[[], object] | None]  # a button's words → what it does
_MAX_LINES, _MAX_LETTERS = 4, 700


def attempt(act: Callable[[], object], refused: Callable[[Refusal], object]) -> bool:
    """Whether `act` succeeded. It is for input that is refused before any work starts."""
    try:
        act()
    except Refusal as refusal:
        refused(refusal)
        return False
    return True


class Banner(Holder):
    """One message at the top of the window. A long one continues under Details."""

    def __init__(self) -> None:
        super().__init__()
        self.clear()

    def clear(self) -> None:
        self.message = self.look = ""
        self.hide()

    def say(self, message: str, look: str = "done", details: str = "") -> None:
        self.message, self.look = message, look
        shown = "\n".join(message[:_MAX_LETTERS].split("\n")[:_MAX_LINES])
        if shown != message:
            shown, details = f"{shown} …", f"{message}\n\n{details}".strip()
        top, body = row(stretch(text(shown)), gap=WIDE), column(margins=(WIDE, GAP))
        body.addLayout(top)
        if details:
            more = read_only_text("The details", details, 8)
            more.hide()
            body.addWidget(more)
            top.addWidget(Button("Details", lambda: more.setVisible(more.isHidden()), "link"))
        top.addWidget(Button("Dismiss", self.clear, "link"))
        self.hold(panel(body, look))
        self.show()
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, shown))

    def fail(self, error: BaseException) -> None:
        message, details = explain(error)
        self.say(message, "failure", details)


class ProgressBar(QFrame):
    """It appears only for a step that is slow enough to notice."""

    def __init__(self, worker: Worker, cancel: Callable[[], object]) -> None:
        super().__init__()
        self._doing, self._bar, self._cancel = text(""), QProgressBar(textVisible=False), Button("Cancel", cancel)
        self._bar.setAccessibleName("Progress")
        self.setLayout(row(stretch(self._doing), stretch(self._bar), self._cancel, gap=WIDE, margins=(MARGIN, GAP)))
        styled(self, "bar").hide()
        self._delay = QTimer(self, singleShot=True, interval=300)
        self._delay.timeout.connect(self.show)
        worker.progressed.connect(self._show_progress)
        worker.busy_changed.connect(self._follow)

    def _follow(self, busy: bool) -> None:
        if busy:
            self._delay.start()
        else:
            self._delay.stop()
            self.hide()

    def _show_progress(self, doing: str, share: float | None) -> None:
        self._doing.setText(f"{doing}…")
        self._bar.setMaximum(0 if share is None else 100)
        self._bar.setValue(round(100 * (share or 0)))


class Dialog(QDialog):
    """A dialog with a button for each answer, of which the last is the primary one.

    An answer of None only closes it, and takes the place of Cancel. A dialog that `stays` is open until its step
    succeeds, so that a refusal loses nothing that was typed.
    """

    def __init__(
        self,
        parent: QWidget,
        worker: Worker,
        title: str,
        words: str,
        answers: Answers,
        fields: Sequence[Part],
        stays: bool,
    ) -> None:
        super().__init__(parent)
        self._worker, self._stays, self.banner = worker, stays, Banner()
        self.setWindowTitle("Wardgate")
        self.setAccessibleName(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if None not in answers.values():
            answers = {"Cancel": None, **answers}
        *others, last = answers.items()
        primary = self._button(*last, "primary")
        primary.setDefault(stays)
        choices = row(None, *(self._button(*answer, "") for answer in others), primary)
        opening = (text(title, "heading"), text(words))
        self.setLayout(column(*opening, *fields, self.banner, None, choices, gap=WIDE - 4, margins=(MARGIN, WIDE + 4)))
        self.setMinimumWidth(560)
        self.resize(560, self.heightForWidth(560))
        self.open()

    def _button(self, words: str, act: Callable[[], object] | None, look: str) -> Button:
        return Button(words, partial(self._answer, act) if act else self.reject, look)

    def _answer(self, act: Callable[[], object]) -> None:
        if self._worker.busy:
            return
        if not self._stays:
            self.hide()  # so that the step can ask a question of its own
            if attempt(act, self.fail):
                self.accept()
            else:
                self.open()
        elif attempt(act, self.fail):
            if self._worker.busy:
                self._worker.succeeded.connect(self.accept, Qt.ConnectionType.UniqueConnection)
            else:
                self.accept()

    def fail(self, error: BaseException) -> None:
        self.banner.fail(error)
        self.resize(self.width(), self.heightForWidth(self.width()))
