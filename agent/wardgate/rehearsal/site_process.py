"""Simulated sites in a process of their own, since one Python process keeps only about one core busy with gates.

It is not a `ProcessPoolExecutor`, which would run the caller's script again, nor one of joblib's, which replaces a
process whose memory grows, and so would lose the sites' open workspaces.
"""

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from wardgate.methods import pickling
from wardgate.methods.host import Host
from wardgate.methods.process import OUT_OF_MEMORY, start_module
from wardgate.rehearsal.sites import Setup, SimulatedSites
from wardgate_gate.errors import Refusal

T = TypeVar("T")


class SiteProcess:
    """It runs no method itself, so its answers may be unpickled. It takes one step at a time."""

    def __init__(self, setup: Setup) -> None:
        self._process = start_module(__name__)
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout
        pickling.write(self._requests, setup)

    def take(self, step: Callable[..., T], *arguments: object) -> T:
        try:
            pickling.write(self._requests, (step, arguments))
            answer, error = pickle.load(self._answers)
        except (OSError, ValueError, EOFError, pickle.UnpicklingError):
            raise Refusal(f"A process that plays some of the sites {OUT_OF_MEMORY}") from None
        if error:
            raise error
        return answer

    def stop(self) -> None:
        with suppress(OSError):
            self._requests.close()

    def close(self) -> None:
        self.stop()
        self._process.wait()
        self._answers.close()


def _serve() -> None:
    """This thread only listens. So the process and its workers end with the requests, even in the middle of a step."""

    def answer(step: Callable[..., Any], arguments: tuple[object, ...]) -> None:
        try:
            message = pickling.as_bytes((step(sites, *arguments), None))
        except Exception as error:
            error.add_note(traceback.format_exc())
            message = pickling.as_bytes((None, error))
        sys.stdout.buffer.write(message)
        sys.stdout.buffer.flush()

    def end_on_failure(job: Future[None]) -> None:
        if job.exception():
            os._exit(1)

    host, steps = Host(), ThreadPoolExecutor(1)
    try:
        sites = SimulatedSites(pickle.load(sys.stdin.buffer), host)
        while True:
            steps.submit(answer, *pickle.load(sys.stdin.buffer)).add_done_callback(end_on_failure)
    finally:
        host.cancel()
        os._exit(0)


if __name__ == "__main__":
    _serve()
