"""A virus scanner that has a file open."""

import os
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def held(path, monkeypatch, seconds=0.2):
    """On Windows the file is really open. Elsewhere, replacing or deleting it fails as it would there."""
    file = path.open("rb")

    def guarded(original):
        def call(*paths, **options):
            if not file.closed and Path(paths[-1]).name == path.name:
                raise PermissionError(13, "The file is being used by another process")
            return original(*paths, **options)

        return call

    timer = threading.Timer(seconds, file.close)
    with file, ExitStack() as stack:
        if sys.platform != "win32":
            patch = stack.enter_context(monkeypatch.context())
            for name in ("replace", "unlink"):
                patch.setattr(os, name, guarded(getattr(os, name)))
        timer.start()
        stack.callback(timer.cancel)
        yield
