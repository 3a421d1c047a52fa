"""Failures that nobody expected: a log for IT, and a dialog where there is no terminal.

It uses only the standard library, since the failure may be that another library cannot load.
"""

import faulthandler
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from wardgate import __version__
from wardgate_gate.errors import Refusal

MAX_LOG_BYTES = 1 << 20


def log_path() -> Path:
    state = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_STATE_HOME")
    return Path(state or Path.home() / ".local" / "state", "Wardgate", "failures.log")


def is_library_failure(error: BaseException) -> bool:
    """Python reports a missing or blocked library as an ImportError. torch and LightGBM raise OSError on import."""
    modules = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_name == "<module>")
    importing = any(frame.f_globals.get("__name__") != "__main__" for frame in modules)
    return isinstance(error, ImportError) or (isinstance(error, OSError) and importing)


def library_advice() -> str:
    return (
        "could not load one of its libraries. Security software may have blocked it, or the installation is "
        f"incomplete. Ask IT to read {log_path()}, and to run wardgate-kit verify."
    )


def log_failure(error: BaseException) -> None:
    """Places in the code, and never an error's own text, which could quote a patient. A loader's text cannot."""
    lines = [f"{datetime.now():%Y-%m-%d %H:%M:%S} Wardgate {__version__} on {sys.platform}"]
    lines += [f"  {frame.f_code.co_filename}, line {line}" for frame, line in traceback.walk_tb(error.__traceback__)]
    lines.append(f"{type(error).__name__}: {error}" if is_library_failure(error) else type(error).__name__)
    with suppress(OSError), _writable_log().open("a", encoding="utf-8", errors="backslashreplace") as log:
        log.write("\n".join(lines) + "\n\n")


def _writable_log() -> Path:
    path = log_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
        path.replace(path.with_suffix(".old"))
    return path


def has_terminal() -> bool:
    """pythonw, which starts the window on Windows, has none."""
    return sys.stderr is not None and Path(sys.executable).stem.lower() != "pythonw"


def show_dialog(message: str) -> None:
    """The system's own, which needs no Qt."""
    if sys.platform == "win32":
        import ctypes

        error_icon, in_front = 0x10, 0x10000
        ctypes.windll.user32.MessageBoxW(None, message, "Wardgate", error_icon | in_front)


@contextmanager
def starting() -> Iterator[None]:
    """Whatever stops Wardgate from starting is logged, and becomes one plain message."""
    if not has_terminal():
        with suppress(OSError):  # a crash inside a library then leaves its place in the code
            faulthandler.enable(_writable_log().open("a", encoding="utf-8"))
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        log_failure(error)
        if is_library_failure(error):
            raise Refusal(f"Wardgate {library_advice()}") from error
        raise Refusal(
            f"Wardgate could not start ({type(error).__name__}). Your workspace is unchanged. "
            f"Ask IT to read {log_path()}, which holds no patient's values."
        ) from error
