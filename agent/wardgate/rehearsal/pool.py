"""Runs the steps of a rehearsal's sites side by side. Each site stays in one process, with its open workspace."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from typing import Self, TypeVar

from wardgate.methods.host import MAX_AT_ONCE, Host
from wardgate.progress import Progress
from wardgate.rehearsal.site_process import SiteProcess
from wardgate.rehearsal.sites import Setup, SimulatedSites
from wardgate_gate.cohort.preparing import Extract

T = TypeVar("T")
# Another process repays loading the libraries again if it gets so many sites, or so many values.
SITES_FOR_A_PROCESS, VALUES_FOR_A_PROCESS = 10, 1_500_000
_SECONDS_BETWEEN_REPORTS = 0.2


def _processes_for(extracts: Collection[Extract]) -> int:
    values = sum(len(extract.position) * len(extract.values) for extract in extracts)
    repaid = max(len(extracts) // SITES_FOR_A_PROCESS, values // VALUES_FOR_A_PROCESS, 1)
    return min(repaid, len(extracts), MAX_AT_ONCE)


class SitePool:
    """Process 0 is this one."""

    def __init__(self, setup: Setup, host: Host, extracts: Mapping[str, Extract], processes: int | None) -> None:
        processes = processes or _processes_for(extracts.values())
        largest_first = sorted(extracts, key=lambda name: -len(extracts[name].position))
        self._process_of = {name: rank % processes for rank, name in enumerate(largest_first)}
        with ExitStack() as stack:
            self._others = [stack.enter_context(closing(SiteProcess(setup))) for _ in range(processes - 1)]
            self._own = stack.enter_context(closing(SimulatedSites(setup, host)))
            threads = [MAX_AT_ONCE + 1] if processes == 1 else [1] * processes
            self._executors = [stack.enter_context(ThreadPoolExecutor(count)) for count in threads]
            stack.callback(self.stop)
            self._stack = stack.pop_all()

    def post(self, bundle: bytes) -> None:
        self._own.post(bundle)
        for process in self._others:
            process.take(SimulatedSites.post, bundle)

    def each(
        self, doing: str, progress: Progress, step: Callable[..., T], sites: Mapping[str, tuple[object, ...]]
    ) -> dict[str, T]:
        """Take a step of `SimulatedSites` at these sites, each with its further arguments."""
        jobs = {name: self._submit(step, name, *sites[name]) for name in self._process_of if name in sites}
        for done, job in enumerate(jobs.values()):
            progress(doing, done / len(jobs))
            while wait([job], _SECONDS_BETWEEN_REPORTS).not_done:
                progress(doing, done / len(jobs))  # which is where a person's cancelling is noticed
            job.result()
        return {name: jobs[name].result() for name in sites}

    def _submit(self, step: Callable[..., T], name: str, *arguments: object) -> Future[T]:
        process = self._process_of[name]
        if process == 0:
            return self._executors[0].submit(step, self._own, name, *arguments)
        return self._executors[process].submit(self._others[process - 1].take, step, name, *arguments)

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
