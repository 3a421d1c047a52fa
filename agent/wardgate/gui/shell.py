"""The window's frame: the sidebar, one screen at a time, and the worker. It imports nothing heavy."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeySequence, QShortcut
from PySide6.QtWidgets import QLabel, QScrollArea, QWidget
from shiboken6 import isValid

from wardgate.gui import theme
from wardgate.gui.kit.layout import Holder, Part, column, row, wide
from wardgate.gui.kit.notices import Banner, ProgressBar, Question
from wardgate.gui.routing import Routing, Sample
from wardgate.gui.sidebar import Sidebar
from wardgate.gui.work import Answers, Worker
from wardgate.progress import Cancelled

if TYPE_CHECKING:
    from wardgate.methods.host import Host
    from wardgate.workspace import Workspace

T = TypeVar("T")


class View(QWidget):
    """What the shell needs of a screen."""

    place = "Studies"  # its entry in the sidebar
    heading: QLabel

    def take_file(self, path: Path) -> bool:
        """Whether this screen has a use for a dropped file that is no bundle."""
        return False


class Shell(QWidget):
    """It knows no screen: `window.Window` supplies the first, and the routes to the others."""

    opened = Signal(object)  # the folder of a workspace that someone signed in to
    workspace: "Workspace"  # these two exist once someone has signed in
    go: Routing
    current: View

    def __init__(self, folder: Path | None = None, files: Sequence[Path] = (), host: "Host | None" = None) -> None:
        """`files` are opened once someone has signed in. A given host is shared, and outlives the window."""
        super().__init__()
        self.folder, self.host, self.worker, self.banner = folder, host, Worker(self), Banner()
        self.sample: Sample | None = None
        self.signed_in = self._closing = False
        self._waiting = list(files)
        self._focused: QWidget | None = None
        self._focused_name = ""
        self.sidebar, self.strip, self._stage = Sidebar(), Holder(), Holder()
        main = column(self.strip, self.banner, wide(self._stage), ProgressBar(self.worker, self.cancel), gap=0)
        self.setLayout(row(self.sidebar, wide(main), gap=0))
        self.setWindowTitle("Wardgate")
        self.setWindowIcon(QIcon(str(theme.ICON)))
        self.setAcceptDrops(True)
        self.setMinimumSize(940, 520)
        self.worker.busy_changed.connect(self._follow_work)
        self.worker.failed.connect(self.fail)
        QShortcut(QKeySequence(Qt.Key.Key_Escape), self).activated.connect(self.cancel)
        QShortcut(QKeySequence(Qt.Key.Key_F1), self).activated.connect(self.show_help)
        self.show_screen(self.blank())
        QTimer.singleShot(0, self, self.welcome)

    def blank(self) -> View:
        """What shows while the workspace is looked for."""
        raise NotImplementedError

    def welcome(self) -> None:
        raise NotImplementedError

    def load_routes(self) -> Routing:
        """This loads the whole API, so call it in a job."""
        raise NotImplementedError

    def show_screen(self, screen: View) -> None:
        self._forget_message()
        self.current = screen
        self._stage.hold(screen)
        self.sidebar.mark(screen.place)
        self._focused = screen.focusProxy() or screen.heading
        self._focused.setFocus()

    def work(
        self, doing: str, job: Callable[[], T], then: Callable[[T], object], answers: Answers | None = None
    ) -> None:
        self._forget_message()
        self.worker.run(doing, job, then, answers)

    def load(self, job: Callable[[], T], make: Callable[[T], View], doing: str = "Opening") -> None:
        self.work(doing, job, lambda found: self.show_screen(make(found)))

    def do(self, doing: str, job: Callable[[], object], done: str, then: Callable[[], object] | None = None) -> None:
        """A step that ends in a message, in which {} stands for what it gave."""

        def finish(result: object) -> None:
            self.banner.say(done if result is None else done.replace("{}", str(result), 1))
            if then:
                then()

        self.work(doing, job, finish)

    def ask(
        self, title: str, words: str, answers: Mapping[str, Callable[[], object]], *fields: Part, stays: bool = True
    ) -> None:
        """A long step's question must not stay, or it would stand in the way of Cancel."""
        Question(self, self.worker, title, words, answers, fields, stays and bool(fields))

    @property
    def question(self) -> Question | None:
        return next((one for one in self.findChildren(Question) if one.isVisible()), None)

    def show_help(self) -> None:
        from wardgate.gui.manual import Manual

        manual = self.findChild(Manual) or Manual(self)
        manual.show()
        manual.activateWindow()

    def fail(self, error: BaseException) -> None:
        if isinstance(error, Cancelled):
            self.banner.say("Cancelled. No step is left half done.", "info")
        else:
            (self.question or self.banner).fail(error)

    def cancel(self) -> None:
        host = self.workspace.methods.host if self.signed_in else None
        self.worker.cancel(lambda: host.cancel() if host else None)

    def _forget_message(self) -> None:
        if not self.worker.following_up:
            self.banner.clear()

    def enter(self, workspace: "Workspace", routes: Routing) -> None:
        self.workspace, self.go, self.signed_in = workspace, routes, True
        self.sidebar.offer(workspace.name, workspace.store.person, self.go.places(), self.lock)
        self.setWindowTitle(f"{workspace.name} – Wardgate")

    def lock(self) -> None:
        """Close the workspace, so that someone else can sign in."""
        self.leave()
        self.strip.hold()
        self.setWindowTitle("Wardgate")
        self.show_screen(self.blank())
        self.welcome()

    def leave(self) -> None:
        if self.signed_in:
            self.worker.keep((self.sample or self.workspace).close)
        self.signed_in, self.sample = False, None

    def open_files(self, paths: Sequence[Path]) -> None:
        self._waiting += paths
        if not self.signed_in:
            self.banner.say("The file will be opened once you are in your workspace.", "info")
        self._open_waiting()

    def come_forward(self, paths: Sequence[Path]) -> None:
        """For files that were double-clicked while this window was open."""
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.raise_()
        self.activateWindow()
        self.open_files(paths)

    def _open_waiting(self) -> None:
        if self._waiting and self.signed_in and not self.worker.busy and self.current.place:
            paths, self._waiting = self._waiting, []
            self.go.open_files(paths)

    def _follow_work(self, busy: bool) -> None:
        if busy:
            self._focused = self.focusWidget()
            self._focused_name = self._focused.accessibleName() if self._focused else ""
            self.setFocus()  # or Qt would move it on to some other control
        for part in (self.sidebar, self.strip, self._stage):
            part.setEnabled(not busy)
        if busy:
            return
        self._restore_focus()
        if self._closing:
            self.close()
        else:
            self._open_waiting()

    def _restore_focus(self) -> None:
        """To the control that had it, or to the one that has taken its place."""
        if self._focused and isValid(self._focused) and self._focused.isVisible():
            self._focused.setFocus()
            return
        controls = (one for one in self.current.findChildren(QWidget) if one.isVisible() and one.isEnabled())
        namesakes = (one for one in controls if self._focused_name and one.accessibleName() == self._focused_name)
        next(namesakes, self.current.heading).setFocus()

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Qt's order is that of creation, and screens replace their parts. This follows the order of reading."""
        widgets, now = self.findChildren(QWidget)[:: 1 if forward else -1], self.focusWidget()
        start = widgets.index(now) + 1 if now in widgets else 0
        for one in widgets[start:] + widgets[:start]:
            takes_tab = one.focusPolicy().value & Qt.FocusPolicy.TabFocus.value and not one.focusProxy()
            if takes_tab and one.isVisible() and one.isEnabled() and one.window() is self:
                one.setFocus(Qt.FocusReason.TabFocusReason if forward else Qt.FocusReason.BacktabFocusReason)
                for area in self.findChildren(QScrollArea):
                    if area.isAncestorOf(one) and area is not one:
                        area.ensureWidgetVisible(one)
                return True
        return False

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)  # after a move, the file's source would delete it
        event.accept()
        self.open_files([Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()])

    def closeEvent(self, event: QCloseEvent) -> None:
        """A step under way is cancelled first. Each is one transaction, so it has happened or it has not."""
        self._closing = True
        if self.worker.busy:
            self.cancel()
            event.ignore()
            return
        self.leave()
        self.worker.end()
