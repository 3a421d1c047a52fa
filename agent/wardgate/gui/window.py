"""The whole window: the shell, joined to its first screen and its routes."""

from wardgate.gui.routing import Routing
from wardgate.gui.screens.welcome import Doorstep, open_welcome
from wardgate.gui.shell import Shell, View


class Window(Shell):
    def blank(self) -> View:
        return Doorstep(self, "")

    def welcome(self) -> None:
        open_welcome(self)

    def load_routes(self) -> Routing:
        from wardgate.gui.routes import Routes

        return Routes(self)
