"""One worker, as the app sees it."""

import io
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

from wardgate.methods.catalogue import Plugin
from wardgate.methods.design import Design
from wardgate.progress import Cancelled
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.cohort.frozen import Cohort, Preparation
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.errors import Refusal
from wardgate_gate.record import parse_once


def _cohort(preparation: Preparation, parts: dict[Part, Rows]) -> Cohort:
    return Cohort(preparation, {part: replace(rows, variables=preparation.variables) for part, rows in parts.items()})


class _RequestWriter(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Cohort):  # its parts share its variables, which need not travel again
            parts = {part: replace(rows, variables={}) for part, rows in value.parts.items()}
            return _cohort, (value.preparation, parts)
        if isinstance(value, Rows):  # without all that it has cached
            return Rows, (value.variables, value.values, value.key, value.row_key, value.position)
        if isinstance(value, Design | Preparation):  # with hundreds of variables, JSON is several times quicker
            return parse_once, (type(value), value.to_bytes())
        return NotImplemented


def request_bytes(step: str, arguments: tuple[object, ...]) -> bytes:
    _RequestWriter(written := io.BytesIO(), protocol=5).dump((step, arguments))
    return written.getvalue()


class WorkerProcess:
    def __init__(self, plugin: Plugin) -> None:
        self.ended = False
        outside = [] if plugin.built_in else ["--outside"]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "wardgate.methods.worker", plugin.method, *outside],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=2**20,
            # Workers run side by side, and a result must not depend on the number of cores. No thread may spin.
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def call(self, step: str, arguments: tuple[object, ...]) -> tuple[bool, bytes]:
        """Whether the step succeeded, and its message as JSON."""
        assert self._process.stdin and self._process.stdout
        with suppress(OSError, ValueError):
            _RequestWriter(self._process.stdin, protocol=5).dump((step, arguments))
            self._process.stdin.flush()
            head = self._process.stdout.read(9)
            body = self._process.stdout.read(size := int.from_bytes(head[1:]))
            if len(head) == 9 and len(body) == size:
                return head[:1] == b"+", body
        if self.ended:
            raise Cancelled
        raise Refusal(
            "The method's process ended unexpectedly, perhaps for lack of memory. Close other programs and try again."
        )

    def end(self) -> None:
        self.ended = True
        self._process.kill()
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass
