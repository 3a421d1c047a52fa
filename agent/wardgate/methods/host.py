"""Runs each method in its own long-lived processes, so that torch, LightGBM and Qt never meet."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Self, TypeVar

from wardgate.methods import catalogue
from wardgate.methods.contract import Nothing
from wardgate.methods.messages import Failure
from wardgate.progress import Cancelled
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record

MessageT = TypeVar("MessageT", bound=Record)


class MethodError(Refusal):
    """A step stopped. `details` is a traceback for the method's author, or empty."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class _Worker:
    def __init__(self, plugin: catalogue.Plugin) -> None:
        self.cancelled = False
        # An outside plugin is approved by its source, so bytecode that lies beside the source must not be used.
        fresh = os.path.join(tempfile.gettempdir(), os.urandom(16).hex())  # noqa: PTH118
        source_only = [] if plugin.built_in else ["-B", "-X", f"pycache_prefix={fresh}"]
        self._process = subprocess.Popen(
            [sys.executable, "-P", *source_only, "-m", "wardgate.methods.worker", plugin.method],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def call(self, step: str, arguments: tuple[object, ...]) -> tuple[bool, bytes]:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError, ValueError):
            pickle.dump((step, arguments), self._process.stdin, protocol=5)
            self._process.stdin.flush()
            head = self._process.stdout.read(9)
            body = self._process.stdout.read(size := int.from_bytes(head[1:]))
            if len(head) == 9 and len(body) == size:
                return head[:1] == b"+", body
        if self.cancelled:
            raise Cancelled
        raise Refusal(
            "The method's process ended unexpectedly, perhaps for lack of memory. Close other programs and try again."
        )

    def end(self) -> None:
        self.cancelled = True
        self._process.kill()
        with suppress(OSError), self._process:
            pass


class Host:
    """Safe to call from several threads. A method gets a further worker only when all of its own are busy."""

    def __init__(self) -> None:
        self._lock = threading.Condition()
        self._plugins: dict[str, tuple[catalogue.Plugin, str | None]] = {}
        self._workers: dict[str, list[_Worker]] = defaultdict(list)
        self._idle: dict[str, list[_Worker]] = defaultdict(list)
        self.most_workers = 1  # of each method

    def call(
        self, method: str, approved: Collection[str], returns: type[MessageT], step: str, *arguments: object
    ) -> MessageT:
        """Run a step of `Steps`. An outside plugin runs only if the hash of its files is among `approved`."""
        worker = self._borrow(method, approved)
        try:
            succeeded, body = worker.call(step, arguments)
        except BaseException:
            worker.end()
            raise
        finally:
            self._give_back(method, worker)
        if not succeeded:
            failure = Failure.from_bytes(body)
            raise MethodError(failure.message, failure.details)
        return returns.from_bytes(body)

    def warm_up(self, method: str, approved: Collection[str]) -> None:
        """Load a method's libraries in the background."""

        def load() -> None:
            with suppress(Refusal):  # the step that needs the method will report it
                self.call(method, approved, Nothing, "warm_up")

        threading.Thread(target=load, daemon=True).start()

    def _borrow(self, method: str, approved: Collection[str]) -> _Worker:
        with self._lock:
            self._lock.wait_for(lambda: self._idle[method] or len(self._workers[method]) < self.most_workers)
            if not self._idle[method]:  # a new worker imports the files as they are now
                plugin = catalogue.find(method)
                self._plugins[method] = (plugin, None if plugin.built_in else plugin.hash())
            plugin, files_hash = self._plugins[method]
            if files_hash and files_hash not in approved:
                raise Refusal(
                    f"The method {method} comes from the outside plugin {plugin.distribution.name}, which is not "
                    f"approved here, or has changed. Compare its hash with its author's, and approve it: {files_hash}"
                )
            if self._idle[method]:
                return self._idle[method].pop()
            self._workers[method].append(worker := _Worker(plugin))
            return worker

    def _give_back(self, method: str, worker: _Worker) -> None:
        with self._lock:
            if not worker.cancelled:
                self._idle[method].append(worker)
            elif worker in self._workers[method]:
                self._workers[method].remove(worker)
            self._lock.notify_all()

    def cancel(self) -> None:
        """End every worker. A step under way raises Cancelled, and the next one starts afresh."""
        with self._lock:
            workers = [worker for its in self._workers.values() for worker in its]
            self._workers.clear()
            self._idle.clear()
            for worker in workers:
                worker.end()
            self._lock.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
