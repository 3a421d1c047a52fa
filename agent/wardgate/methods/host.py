"""Runs each method in its own long-lived processes, so that torch, LightGBM and Qt never meet."""

import os
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from wardgate.methods import catalogue, pickling
from wardgate.methods.messages import Failure
from wardgate.methods.process import WorkerProcess
from wardgate.progress import Cancelled
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record, RecordT

MAX_AT_ONCE = min(os.cpu_count() or 1, 4)
# A further worker takes seconds to load its libraries, which only a method that has been this busy repays.
SECONDS_BEFORE_ANOTHER = 1.0
# These see no data and no randomness, so the sites of a rehearsal would all get the same answer.
_SAME_FOR_EVERY_SITE = ("describe", "plan", "reads_rows")
_MAX_REMEMBERED = 64


class MethodError(Refusal):
    """A step stopped. `details` is a traceback for the method's author, or empty."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


@dataclass
class _Pool:
    """One method's workers."""

    plugin: catalogue.Plugin
    files_hash: str | None  # of an outside plugin, when its workers imported it
    workers: list[WorkerProcess] = field(default_factory=list)
    idle: list[WorkerProcess] = field(default_factory=list)
    options: tuple[object, ...] = ()  # of the analyses that a new worker should load libraries for
    busy_seconds: float = 0.0
    cancelled: bool = False
    answers: dict[bytes, Record] = field(default_factory=dict)  # by request


class Host:
    """Safe to call from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Condition()
        self._pools: dict[str, _Pool] = {}

    def call(
        self, method: str, approved: Collection[str], returns: type[RecordT], step: str, *arguments: object
    ) -> RecordT:
        """Run a step of `Steps`. An outside plugin runs only if the hash of its files is among `approved`."""
        if step not in _SAME_FOR_EVERY_SITE:
            return self._ask(method, approved, returns, step, arguments)
        with self._lock:
            answers = self._pool(method, approved).answers if method in self._pools else {}
        if not isinstance(answer := answers.get(request := pickling.as_bytes((step, arguments))), returns):
            if len(answers) >= _MAX_REMEMBERED:
                answers.clear()
            answer = answers[request] = self._ask(method, approved, returns, step, arguments)
        return answer

    def _ask(
        self, method: str, approved: Collection[str], returns: type[RecordT], step: str, arguments: tuple[object, ...]
    ) -> RecordT:
        succeeded, body = self._run(*self._borrow(method, approved), step, arguments)
        if not succeeded:
            failure = Failure.from_bytes(body)
            raise MethodError(failure.message, failure.details)
        return returns.from_bytes(body)

    def warm_up(self, methods: Iterable[str], approved: Collection[str], *, to_run: Study | None = None) -> None:
        """Start these methods side by side in the background, with the libraries that they need `to_run` a study."""
        for method in methods:
            with suppress(Refusal), self._lock:  # the step that needs the method will report it
                is_new, pool = method not in self._pools, self._pool(method, approved)
                if to_run:
                    pool.options = tuple(one.options for one in to_run.analyses.values() if one.method == method)
                if is_new:
                    self._add_in_background(pool)

    def _pool(self, method: str, approved: Collection[str]) -> _Pool:
        pool = self._pools.get(method)
        if not pool or not pool.workers:
            plugin = catalogue.find(method)
            pool = _Pool(plugin, None if plugin.built_in else plugin.hash())
        if pool.files_hash and pool.files_hash not in approved:
            raise Refusal(
                f"The method {method} comes from the outside plugin {pool.plugin.distribution.name}, which is not "
                "approved here, or has changed. Approve its author, or compare its hash with its author's and "
                f"approve it: {pool.files_hash}"
            )
        self._pools[method] = pool
        return pool

    def _borrow(self, method: str, approved: Collection[str]) -> tuple[_Pool, WorkerProcess]:
        with self._lock:
            while not (pool := self._pool(method, approved)).idle:
                if not pool.workers:
                    pool.workers.append(worker := WorkerProcess(pool.plugin))
                    return pool, worker
                repays = pool.busy_seconds > SECONDS_BEFORE_ANOTHER * len(pool.workers)
                if repays and len(pool.workers) < MAX_AT_ONCE and pool.plugin.built_in:
                    self._add_in_background(pool)
                self._lock.wait()
                if pool.cancelled:
                    raise Cancelled
            return pool, pool.idle.pop()

    def _add_in_background(self, pool: _Pool) -> None:
        def load() -> None:
            with suppress(Refusal):
                self._run(pool, worker, "warm_up", pool.options)

        pool.workers.append(worker := WorkerProcess(pool.plugin))
        threading.Thread(target=load, daemon=True).start()

    def _run(self, pool: _Pool, worker: WorkerProcess, step: str, arguments: tuple[object, ...]) -> tuple[bool, bytes]:
        began = time.monotonic()
        try:
            return worker.call(step, arguments)
        except BaseException:
            worker.end()
            raise
        finally:
            with self._lock:
                (pool.workers.remove if worker.ended else pool.idle.append)(worker)
                pool.busy_seconds += (time.monotonic() - began) * (step not in ("warm_up", "describe"))
                self._lock.notify_all()

    def cancel(self) -> None:
        """End every worker. A step under way raises Cancelled, and the next one starts afresh."""
        with self._lock:
            for pool in self._pools.values():
                pool.cancelled = True
                for worker in pool.workers:
                    worker.end()
            self._pools.clear()
            self._lock.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
