"""All work happens off the window's thread. A job touches no widget; what follows it touches no workspace."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal
from shiboken6 import isValid

from wardgate.progress import Cancelled

T = TypeVar("T")
Handlers = Mapping[type[Exception], Callable[[Any], object]]  # what to do on these refusals, instead of showing them


class Worker(QObject):
    """Runs each `job` on another thread, and then hands its result to `then` on the window's thread."""

    progressed = Signal(str, object)
    busy_changed = Signal(bool)
    succeeded = Signal()
    failed = Signal(object)
    _ended = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        # Steps keep their order. Drawing has its own thread, so that it never waits for one.
        self._steps, self._drawing = ThreadPoolExecutor(1, "steps"), ThreadPoolExecutor(1, "drawing")
        self._cancelled = threading.Event()
        self._awaited = 0  # jobs that the person waits for
        self._pending = 0  # jobs of any kind
        self.following_up = False  # whether a job's outcome, and not the person, is acting
        self._ended.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self._awaited > 0

    @property
    def idle(self) -> bool:
        return not self._pending

    def run(
        self, doing: str, job: Callable[[], T], then: Callable[[T], object], handlers: Handlers | None = None
    ) -> None:
        """A step that the person waits for."""

        def finish(future: Future[T]) -> None:
            try:
                error = future.exception()
                if error is None:
                    self.succeeded.emit()
                    then(future.result())
                else:
                    fitting = (handler for kind, handler in (handlers or {}).items() if isinstance(error, kind))
                    next(fitting, self.failed.emit)(error)
            finally:
                self._awaited -= 1
                if not self._awaited:
                    self._cancelled.clear()
                    self.busy_changed.emit(False)

        self._awaited += 1
        if self._awaited == 1:
            self.busy_changed.emit(True)
        self.progressed.emit(doing, None)
        self._submit(self._steps, job, finish)

    def store(self, job: Callable[[], object]) -> None:
        """Store something while the person goes on. Later steps see it."""
        self._quietly(self._steps, self, job, lambda _: None)

    def prepare(self, owner: QObject, job: Callable[[], T], then: Callable[[T], object]) -> None:
        """Work out something to show in `owner`, unless it has gone by then."""
        self._quietly(self._drawing, owner, job, then)

    def progress(self, doing: str, share: float | None) -> None:
        """For a job to call as it goes. This is also where a cancelled job ends."""
        if self._cancelled.is_set():
            raise Cancelled
        self.progressed.emit(doing, share)

    def cancel(self, stop: Callable[[], object]) -> None:
        """`stop` ends what does not report its progress."""
        if self.busy:
            self._cancelled.set()
            threading.Thread(target=stop).start()

    def end(self) -> None:
        self._drawing.shutdown(cancel_futures=True)
        self._steps.shutdown()

    def _quietly(
        self, pool: ThreadPoolExecutor, owner: QObject, job: Callable[[], Any], then: Callable[[Any], object]
    ) -> None:
        def finish(future: Future[Any]) -> None:
            if future.cancelled() or not isValid(owner):
                return
            error = future.exception()
            if error:
                self.failed.emit(error)
            else:
                then(future.result())

        self._submit(pool, lambda: isValid(owner) and job(), finish)

    def _submit(self, pool: ThreadPoolExecutor, job: Callable[[], Any], finish: Callable[[Future[Any]], None]) -> None:
        self._pending += 1
        pool.submit(job).add_done_callback(lambda future: self._ended.emit(finish, future))

    def _deliver(self, finish: Callable[[Future[Any]], None], future: Future[Any]) -> None:
        self.following_up = True
        try:
            finish(future)
        finally:
            self.following_up = False
            self._pending -= 1
