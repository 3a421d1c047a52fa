"""The process in which one method runs. It has no keys, no workspace and no Qt."""

import os
import pickle
import socket
import sys
import traceback
from typing import Any

import pluggy

from wardgate.methods.contract import Hooks
from wardgate.methods.messages import Failure
from wardgate.methods.steps import Steps
from wardgate_gate.errors import Refusal


def _stay_offline(event: str, arguments: tuple[Any, ...]) -> None:
    opens = event == "socket.__new__" and arguments[1] in (socket.AF_INET, socket.AF_INET6, -1)
    if opens or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        raise Refusal("The method tried to use the network, which Wardgate never does. Tell its author.")


def load(name: str) -> Steps:
    plugins = pluggy.PluginManager("wardgate")
    plugins.add_hookspecs(Hooks)
    plugins.load_setuptools_entrypoints("wardgate", name)
    return Steps(plugins.hook.wardgate_method())


def serve(name: str) -> None:
    """Requests are pickled by the app itself. Each response is a status byte, a length and JSON."""
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # What a method prints could hold patient values, and would corrupt the responses.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.addaudithook(_stay_offline)
    steps = None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        step, arguments = pickle.load(sys.stdin.buffer)
        try:
            steps = steps or load(name)
            status, body = b"+", getattr(steps, step)(*arguments).to_bytes(packed=True)
        except Refusal as refusal:
            status, body = b"-", Failure(message=str(refusal)).to_bytes()
        except Exception as error:
            message = f"The method {name} failed with {type(error).__name__}: {error}. Tell its author."
            status, body = b"-", Failure(message=message, details=traceback.format_exc()).to_bytes()
        responses.write(status + len(body).to_bytes(8) + body)
        responses.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
