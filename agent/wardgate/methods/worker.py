"""The process in which one method runs. It has no keys, no workspace and no Qt."""

import os
import pickle
import socket
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

import pluggy

from wardgate.methods import catalogue, watchdog
from wardgate.methods.contract import Hooks
from wardgate.methods.messages import Failure
from wardgate.methods.steps import Steps
from wardgate.system.failures import is_library_failure, log_failure
from wardgate_gate.errors import Refusal


def _stay_offline(event: str, arguments: tuple[Any, ...]) -> None:
    opens = event == "socket.__new__" and arguments[1] in (socket.AF_INET, socket.AF_INET6, -1)
    if opens or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        raise Refusal("The method tried to use the network, which Wardgate never does. Tell its author.")


class _SourceOnlyLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _SourceOnlyFinder:
    """An outside plugin is approved by its source, so bytecode that lies beside the source must not be used."""

    def __init__(self, method: str) -> None:
        self._files = {path.resolve() for path in catalogue.find(method).files().values() if path.suffix == ".py"}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not (spec and spec.origin and Path(spec.origin).resolve() in self._files):
            return None
        spec.loader = _SourceOnlyLoader(name, spec.origin)
        return spec


def load(name: str) -> Steps:
    plugins = pluggy.PluginManager("wardgate")
    plugins.add_hookspecs(Hooks)
    plugins.load_setuptools_entrypoints("wardgate", name)
    return Steps(plugins.hook.wardgate_method())


def serve(name: str, memory_bytes: float, seconds: float) -> None:
    """Requests are pickled by the app itself. Each response is a status byte, a length and JSON.

    The status is + for an answer, - for the method's failure, and ! for a library that does not load.
    """
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # What a method prints could hold patient values, and would corrupt the responses.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.addaudithook(_stay_offline)
    steps = None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        step, arguments = pickle.load(sys.stdin.buffer)
        try:
            with watchdog.limited(memory_bytes, seconds):
                steps = steps or load(name)
                status, body = b"+", getattr(steps, step)(*arguments).to_bytes(packed=True)
        except Refusal as refusal:
            status, body = b"-", Failure(message=str(refusal)).to_bytes()
        except MemoryError:
            os._exit(watchdog.OVER_MEMORY)
        except Exception as error:
            message = f"The method {name} failed with {type(error).__name__}: {error}. Tell its author."
            status, body = b"-", Failure(message=message, details=traceback.format_exc()).to_bytes()
            if is_library_failure(error):
                log_failure(error)
                status = b"!"
        responses.write(status + len(body).to_bytes(8) + body)
        responses.flush()
        del arguments, body  # an idle worker holds no patients


if __name__ == "__main__":
    if "--outside" in sys.argv[2:]:
        sys.meta_path.insert(0, _SourceOnlyFinder(sys.argv[1]))
    serve(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]))
