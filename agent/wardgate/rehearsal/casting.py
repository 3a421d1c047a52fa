"""Which process plays each site of a rehearsal, and how their steps run side by side."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from typing import Self, TypeVar

from wardgate.methods.host import MOST_AT_ONCE, Host
from wardgate.progress import Cancelled, Progress
from wardgate.rehearsal.apart import TroupeApart
from wardgate.rehearsal.troupe import Stage, Troupe
from wardgate.study.schema import Study
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.record import RecordT

T = TypeVar("T")
SITES_FOR_A_PROCESS = 10  # fewer do not repay loading the libraries again
_VALUES_FOR_A_SITE = 50_000  # a site's steps take about as long as so many more values would
_SMALL_SITE = 200_000  # values; past this, the gate's time goes on arithmetic, which other threads can run beside
_SECONDS_BETWEEN_REPORTS = 0.2


class _InTurn(Host):
    """Small sites' gates run one at a time, and make way while a method works.

    Threads that share the interpreter hand it over at nearly every array, which doubles the time of such a gate.
    """

    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host, self._turn, self._thread = host, threading.Lock(), threading.local()
        self.stopped = False

    def take(self, step: Callable[..., T], *arguments: object) -> T:
        with self._turn:
            self._thread.has_turn = True
            try:
                return step(*arguments)
            finally:
                self._thread.has_turn = False

    def warm_up(self, methods: Iterable[str], approved: Collection[str], *, libraries: bool = True) -> None:
        self._host.warm_up(methods, approved, libraries=libraries)

    def call(
        self, method: str, approved: Collection[str], returns: type[RecordT], step: str, *arguments: object
    ) -> RecordT:
        if self.stopped:
            raise Cancelled
        with ExitStack() as waiting:
            if getattr(self._thread, "has_turn", False):
                self._turn.release()
                waiting.callback(self._turn.acquire)
            return self._host.call(method, approved, returns, step, *arguments)


def _deal(sizes: Mapping[str, int], only_evaluate: Collection[str], processes: int) -> dict[str, int]:
    """Each site's process: the largest site first, to whichever has least to do. Those that train are evened out."""
    loads, dealt = [0] * processes, {}
    for name in sorted(sizes, key=lambda name: (name in only_evaluate, -sizes[name])):
        dealt[name] = loads.index(min(loads))
        loads[dealt[name]] += sizes[name] + _VALUES_FOR_A_SITE
    return dealt


class Cast:
    """Process 0 is this one."""

    def __init__(
        self, stage: Stage, host: Host, study: Study, extracts: Mapping[str, Extract], processes: int | None
    ) -> None:
        processes = processes or max(min(MOST_AT_ONCE, len(extracts) // SITES_FOR_A_PROCESS), 1)
        sizes = {name: len(one.position) * len(one.values) for name, one in extracts.items()}
        self._process_of = _deal(sizes, study.sites.evaluate_only, processes)
        self._small = {name for name, size in sizes.items() if size <= _SMALL_SITE}
        self._in_turn = _InTurn(host)
        with ExitStack() as stack:
            self._apart = [stack.enter_context(closing(TroupeApart(stage))) for _ in range(processes - 1)]
            self._own = stack.enter_context(closing(Troupe(stage, self._in_turn)))
            threads = [MOST_AT_ONCE + 1] if processes == 1 else [1] * processes
            self._lanes = [stack.enter_context(ThreadPoolExecutor(count)) for count in threads]
            stack.callback(self.stop)
            self._stack = stack.pop_all()

    def post(self, bundle: bytes) -> None:
        self._own.post(bundle)
        for troupe in self._apart:
            troupe.take(Troupe.post, bundle)

    def each(
        self, doing: str, progress: Progress, step: Callable[..., T], sites: Mapping[str, tuple[object, ...]]
    ) -> dict[str, T]:
        """Take a step of `Troupe` at these sites, each with its further arguments."""
        jobs = {name: self._start(step, name, *sites[name]) for name in self._process_of if name in sites}
        for done, job in enumerate(jobs.values()):
            progress(doing, done / len(jobs))
            while wait([job], _SECONDS_BETWEEN_REPORTS).not_done:
                progress(doing, done / len(jobs))  # which is where a person's cancelling is noticed
            job.result()
        return {name: jobs[name].result() for name in sites}

    def _start(self, step: Callable[..., T], name: str, *arguments: object) -> Future[T]:
        lane = self._lanes[process := self._process_of[name]]
        if process:
            return lane.submit(self._apart[process - 1].take, step, name, *arguments)
        if name in self._small:
            return lane.submit(self._in_turn.take, step, self._own, name, *arguments)
        return lane.submit(step, self._own, name, *arguments)

    def stop(self) -> None:
        """Start no further step, and end the other processes."""
        self._in_turn.stopped = True
        for lane in self._lanes:
            lane.shutdown(wait=False, cancel_futures=True)
        for troupe in self._apart:
            troupe.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
