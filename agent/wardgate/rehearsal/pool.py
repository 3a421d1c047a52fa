"""Runs the steps of a rehearsal's sites side by side. Each site stays in one process, with its open workspace."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from typing import Self, TypeVar

from wardgate.methods.host import MAX_AT_ONCE, Host
from wardgate.progress import Progress
from wardgate.rehearsal.site_process import SiteProcess
from wardgate.rehearsal.sites import Setup, SimulatedSites
from wardgate_gate.cohort.preparing import Extract

T = TypeVar("T")
SITES_FOR_A_PROCESS = 10  # so many repay loading the libraries again
_SECONDS_BETWEEN_REPORTS = 0.2


class SitePool:
    """A few sites run on threads of this process, since numpy and the methods' workers do most of their work.

    Many run in other processes, which leaves this one to the coordinator.
    """

    def __init__(self, setup: Setup, host: Host, extracts: Mapping[str, Extract], processes: int | None) -> None:
        processes = processes or min(max(len(extracts) // SITES_FOR_A_PROCESS, 1), MAX_AT_ONCE)
        largest_first = sorted(extracts, key=lambda name: -len(extracts[name].position))
        self._process_of = {name: rank % processes for rank, name in enumerate(largest_first)}
        with ExitStack() as stack:
            self._others = [stack.enter_context(closing(SiteProcess(setup))) for _ in range(processes) if processes > 1]
            self._own = stack.enter_context(closing(SimulatedSites(setup, host)))
            threads = [1] * processes if self._others else [MAX_AT_ONCE + 1]
            self._executors = [stack.enter_context(ThreadPoolExecutor(count)) for count in threads]
            stack.callback(self.stop)
            self._stack = stack.pop_all()

    def post(self, bundle: bytes) -> None:
        self._own.post(bundle)
        for process in self._others:
            process.take(SimulatedSites.post, bundle)

    def each(
        self, doing: str, progress: Progress, step: Callable[..., T], sites: Mapping[str, tuple[object, ...]]
    ) -> Iterator[tuple[str, T]]:
        """Take a step of `SimulatedSites` at these sites, each with its further arguments. Answers come as they end."""
        jobs = {name: self._submit(step, name, *sites[name]) for name in self._process_of if name in sites}
        for done, (name, job) in enumerate(jobs.items()):
            progress(doing, done / len(jobs))
            while wait([job], _SECONDS_BETWEEN_REPORTS).not_done:
                progress(doing, done / len(jobs))  # which is where a person's cancelling is noticed
            yield name, job.result()

    def _submit(self, step: Callable[..., T], name: str, *arguments: object) -> Future[T]:
        process = self._process_of[name]
        if not self._others:
            return self._executors[process].submit(step, self._own, name, *arguments)
        return self._executors[process].submit(self._others[process].take, step, name, *arguments)

    def stop(self) -> None:
        """Start no further step, and end the other processes."""
        for executor in self._executors:
            executor.shutdown(wait=False, cancel_futures=True)
        for process in self._others:
            process.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
