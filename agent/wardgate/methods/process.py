"""One worker, as the app sees it."""

import os
import subprocess
import sys
from contextlib import suppress

from wardgate.methods import pickling
from wardgate.methods.catalogue import Plugin
from wardgate.progress import Cancelled
from wardgate_gate.errors import Refusal

OUT_OF_MEMORY = "ended unexpectedly, perhaps for lack of memory. Close other programs and try again."


def start_module(module: str, *arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # Processes run side by side, and a result must not depend on the number of cores. No thread may spin.
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


class WorkerProcess:
    def __init__(self, plugin: Plugin) -> None:
        self.ended = False
        self._process = start_module("wardgate.methods.worker", plugin.method, *["--outside"] * (not plugin.built_in))

    def call(self, step: str, arguments: tuple[object, ...]) -> tuple[bool, bytes]:
        """Whether the step succeeded, and its message as JSON."""
        assert self._process.stdin and self._process.stdout
        with suppress(OSError, ValueError):
            pickling.write(self._process.stdin, (step, arguments))
            head = self._process.stdout.read(9)
            body = self._process.stdout.read(size := int.from_bytes(head[1:]))
            if len(head) == 9 and len(body) == size:
                return head[:1] == b"+", body
        if self.ended:
            raise Cancelled
        raise Refusal(f"The method's process {OUT_OF_MEMORY}")

    def end(self) -> None:
        self.ended = True
        self._process.kill()
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass
