"""One worker, as the app sees it."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil

from wardgate.methods import pickling, watchdog
from wardgate.methods.catalogue import Plugin
from wardgate.methods.messages import Failure
from wardgate.progress import Cancelled
from wardgate.system.failures import library_advice, log_path
from wardgate_gate.errors import Refusal

OUT_OF_MEMORY = "ended unexpectedly, perhaps for lack of memory. Close other programs and try again."
MAX_STEP_MINUTES = 60
MEMORY_SETTING, TIME_SETTING = "WARDGATE_STEP_GB", "WARDGATE_STEP_MINUTES"
_KILLED_FOR_MEMORY = (-9, 0xC0000017, 0xC000012D)  # SIGKILL; Windows's NO_MEMORY and COMMITMENT_LIMIT
# Windows's statuses for a library that is absent, unfit, unsigned, blocked, or fails to start.
_LOADER_FAILED = (0xC0000135, 0xC0000139, 0xC000007B, 0xC0000428, 0xC0E90002, 0xC0000142, 0xC06D007E, 0xC06D007F)


def start_module(module: str, *arguments: str) -> subprocess.Popen[bytes]:
    """The process ends when this one does, however that happens."""
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", watchdog.__name__, str(os.getpid()), module, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Processes run side by side, and a result must not depend on the number of cores. No thread may spin.
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise Refusal(f"Wardgate could not start {sys.executable}: {error.strerror}. Ask IT to allow it.") from None


def _setting(name: str, default: float) -> float:
    with suppress(ValueError):
        if (value := float(os.environ.get(name) or default)) > 0:
            return value
    raise Refusal(f"{name} must be a number above 0, such as {default:.0f}. Correct it, or remove it.")


class WorkerProcess:
    def __init__(self, plugin: Plugin) -> None:
        self.ended, self._method = False, plugin.method
        self._gigabytes = _setting(MEMORY_SETTING, psutil.virtual_memory().total / 2e9)
        self._minutes = _setting(TIME_SETTING, MAX_STEP_MINUTES)
        limits = (str(self._gigabytes * 1e9), str(self._minutes * 60))
        outside = [] if plugin.built_in else ["--outside"]
        self._process = start_module("wardgate.methods.worker", plugin.method, *limits, *outside)

    def call(self, step: str, arguments: tuple[object, ...]) -> tuple[bool, bytes]:
        """Whether the step succeeded, and its message as JSON."""
        assert self._process.stdin and self._process.stdout
        with suppress(OSError, ValueError):
            pickling.write(self._process.stdin, (step, arguments))
            head = self._process.stdout.read(9)
            body = self._process.stdout.read(size := int.from_bytes(head[1:]))
            if len(head) == 9 and len(body) == size:
                if head[:1] == b"!":
                    raise Refusal(f"The method {self._method} {library_advice()}")
                return head[:1] == b"+", body
        if self.ended:
            raise Cancelled
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self.end()
        return False, self._why_it_ended(self._process.returncode).to_bytes()

    def _why_it_ended(self, status: int) -> Failure:
        """A step over its limit is the analysis's own failure, so the study's other analyses go on."""
        method, remedy = f"The method {self._method}", "Ask the coordinator for a smaller analysis, or IT to raise"
        if status == watchdog.OVER_MEMORY:
            limit = f"{self._gigabytes:.3g} GB of memory"
            return Failure(message=f"{method} was stopped at its limit of {limit}. {remedy} {MEMORY_SETTING}.")
        if status == watchdog.OVER_TIME:
            limit = f"{self._minutes:g} minutes for one step"
            return Failure(message=f"{method} was stopped at its limit of {limit}. {remedy} {TIME_SETTING}.")
        if status == watchdog.NO_LIBRARY or status in _LOADER_FAILED:
            raise Refusal(f"{method} {library_advice()}")
        if status in _KILLED_FOR_MEMORY:
            raise Refusal(f"{method} {OUT_OF_MEMORY}")
        raise Refusal(
            f"{method} ended unexpectedly, with status {status:#x}. Try again. If it recurs, give its author that "
            f"number and {log_path()}, which holds no patient's values."
        )

    def end(self) -> None:
        self.ended = True
        self._process.kill()
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass
