"""Starts a module in a process that ends with the app, and that can be held to limits of memory and time.

    python -m wardgate.methods.watchdog APP_PID MODULE [ARGUMENT ...]

It imports nothing heavy, so that it can say so when the module's libraries do not load. It says why it ended in the
exit status.
"""

import os
import runpy
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wardgate.system.failures import is_library_failure, log_failure

OVER_MEMORY, OVER_TIME, NO_LIBRARY = 71, 72, 73
_CHECK_SECONDS = 0.2


@dataclass
class _Allowance:
    memory_bytes: float
    seconds_left: float


_step: _Allowance | None = None


@contextmanager
def limited(memory_bytes: float, seconds: float) -> Iterator[None]:
    global _step
    _step = _Allowance(memory_bytes, seconds)
    try:
        yield
    finally:
        _step = None


def _start_watching(app_pid: int) -> None:
    import psutil

    def watch() -> None:
        last = time.monotonic()
        while app.is_running() and not (psutil.POSIX and app.status() == psutil.STATUS_ZOMBIE):
            time.sleep(_CHECK_SECONDS)
            now = time.monotonic()
            if step := _step:
                step.seconds_left -= min(now - last, 60)  # a longer gap means that the computer was asleep
                if step.seconds_left < 0:
                    os._exit(OVER_TIME)
                if own.memory_info().rss > step.memory_bytes:
                    os._exit(OVER_MEMORY)
            last = now

    def watch_and_exit() -> None:
        try:
            watch()
        finally:
            os._exit(0)

    app, own = psutil.Process(app_pid), psutil.Process()
    threading.Thread(target=watch_and_exit, daemon=True).start()


def main() -> None:
    app_pid, module = int(sys.argv.pop(1)), sys.argv.pop(1)
    try:
        _start_watching(app_pid)
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except BrokenPipeError:
        pass  # the app has ended
    except Exception as error:
        log_failure(error)
        sys.exit(NO_LIBRARY if is_library_failure(error) else 1)


if __name__ == "__main__":
    from wardgate.methods import watchdog  # the copy whose `limited` the module will import

    watchdog.main()
