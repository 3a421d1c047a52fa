"""The whole window: the shell, joined to its first screen and its routes."""

import gc
from collections.abc import Callable
from functools import cache

from wardgate.gui.routing import Routing
from wardgate.gui.screens.welcome import CentredScreen, open_welcome
from wardgate.gui.shell import Shell, View


@cache
def _import_routes() -> Callable[[Shell], Routing]:
    from wardgate.gui.routes import Routes

    # A full garbage collection stops every thread, and would spend 0.07 s on the libraries' objects.
    gc.freeze()
    return Routes


class Window(Shell):
    def blank(self) -> View:
        return CentredScreen(self, "")

    def welcome(self) -> None:
        open_welcome(self)

    def load_routes(self) -> Routing:
        return _import_routes()(self)
