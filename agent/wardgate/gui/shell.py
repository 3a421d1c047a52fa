"""The window's frame: the sidebar, one screen at a time, and the worker. It imports nothing heavy."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeySequence, QShortcut
from PySide6.QtWidgets import QLabel, QScrollArea, QWidget
from shiboken6 import isValid

from wardgate.gui import theme
from wardgate.gui.kit.controls import field, line_edit
from wardgate.gui.kit.layout import Holder, Part, column, row, stretch
from wardgate.gui.kit.notices import Answers, Banner, Dialog, ProgressBar
from wardgate.gui.kit.paths import choose_folder, choose_new_file
from wardgate.gui.routing import Routing, Sample
from wardgate.gui.sidebar import Sidebar
from wardgate.gui.work import Handlers, Worker
from wardgate.progress import Cancelled

if TYPE_CHECKING:
    from wardgate.methods.host import Host
    from wardgate.workspace import Workspace

T = TypeVar("T")
Write = Callable[[Path], object]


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
        self.sidebar, self._screen = Sidebar(), Holder()
        self.sample_bar = Holder()
        main = column(self.sample_bar, self.banner, stretch(self._screen), ProgressBar(self.worker, self.cancel), gap=0)
        self.setLayout(row(self.sidebar, stretch(main), gap=0))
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
        self._screen.hold(screen)
        self.sidebar.mark(screen.place)
        self._focused = screen.focusProxy() or screen.heading
        self._focused.setFocus()

    def work(
        self, doing: str, job: Callable[[], T], then: Callable[[T], object], handlers: Handlers | None = None
    ) -> None:
        """Run `job` off the window's thread, under the words `doing`. A refusal shows in the banner."""
        self._forget_message()
        self.worker.run(doing, job, then, handlers)

    def load(self, job: Callable[[], T], make: Callable[[T], View], doing: str = "Opening") -> None:
        """Show the screen that `make` builds from what `job` has read."""
        self.work(doing, job, lambda found: self.show_screen(make(found)))

    def do(
        self, doing: str, job: Callable[[], object], done: str = "", then: Callable[[], object] | None = None
    ) -> None:
        """A step that ends in the message `done`, if any, in which {} stands for what `job` returned."""

        def finish(result: object) -> None:
            if done:
                self.banner.say(done if result is None else done.replace("{}", str(result), 1))
            if then:
                then()

        self.work(doing, job, finish)

    def save_as(self, title: str, name: str, write: Write, done: str = "Wrote {}.", doing: str = "Saving") -> None:
        """Ask for a new file, by default called `name`, and `do` the writing of it."""
        choose_new_file(self, title, name, lambda path: self.do(doing, partial(write, path), done))

    def save_in(self, title: str, write: Write, done: str = "Wrote {}.", doing: str = "Saving") -> None:
        """Likewise, for a folder."""
        choose_folder(self, title, lambda folder: self.do(doing, partial(write, folder), done))

    def ask(self, title: str, words: str, answers: Answers, *fields: Part, stays: bool = True) -> None:
        """Open a dialog. One that starts a long step must not stay, or it would stand in the way of Cancel."""
        Dialog(self, self.worker, title, words, answers, fields, stays and bool(fields))

    def ask_text(
        self,
        title: str,
        words: str,
        answer: str,
        act: Callable[[str], object],
        name: str,
        hint: str = "",
        text: str = "",
    ) -> None:
        """A dialog with one field, called `name`, that starts with `text`. The button `answer` gives it to `act`."""
        typed = line_edit(text)
        self.ask(title, words, {answer: lambda: act(typed.text())}, field(name, typed, hint))

    @property
    def dialog(self) -> Dialog | None:
        return next((dialog for dialog in self.findChildren(Dialog) if dialog.isVisible()), None)

    def show_help(self) -> None:
        from wardgate.gui.manual import Manual

        manual = self.findChild(Manual) or Manual(self)
        manual.show()
        manual.activateWindow()

    def fail(self, error: BaseException) -> None:
        if isinstance(error, Cancelled):
            self.banner.say("Cancelled. No step is left half done.", "info")
        else:
            (self.dialog or self.banner).fail(error)

    def cancel(self) -> None:
        host = self.workspace.methods.host if self.signed_in else None
        self.worker.cancel(lambda: host.cancel() if host else None)

    def _forget_message(self) -> None:
        if not self.worker.following_up:
            self.banner.clear()

    def enter(self, workspace: "Workspace", routes: Routing) -> None:
        self.workspace, self.go, self.signed_in = workspace, routes, True
        self.sidebar.show_places(workspace.name, workspace.store.person, self.go.places(), self.lock)
        self.setWindowTitle(f"{workspace.name} – Wardgate")

    def lock(self) -> None:
        """Close the workspace, so that someone else can sign in."""
        self.leave()
        self.sample_bar.hold()
        self.setWindowTitle("Wardgate")
        self.show_screen(self.blank())
        self.welcome()

    def leave(self) -> None:
        if self.signed_in:
            self.worker.store((self.sample or self.workspace).close)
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
        for part in (self.sidebar, self.sample_bar, self._screen):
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
        for widget in self.current.findChildren(QWidget) if self._focused_name else ():
            if widget.accessibleName() == self._focused_name and widget.isVisible() and widget.isEnabled():
                widget.setFocus()
                return
        self.current.heading.setFocus()

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Qt's order is that of creation, and screens replace their parts. This follows the order of reading."""
        widgets, now = self.findChildren(QWidget), self.focusWidget()
        if not forward:
            widgets.reverse()
        start = widgets.index(now) + 1 if now in widgets else 0
        for widget in widgets[start:] + widgets[:start]:
            takes_tab = widget.focusPolicy().value & Qt.FocusPolicy.TabFocus.value and not widget.focusProxy()
            if takes_tab and widget.isVisible() and widget.isEnabled() and widget.window() is self:
                widget.setFocus(Qt.FocusReason.TabFocusReason if forward else Qt.FocusReason.BacktabFocusReason)
                for area in self.findChildren(QScrollArea):
                    if area.isAncestorOf(widget) and area is not widget:
                        area.ensureWidgetVisible(widget)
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
