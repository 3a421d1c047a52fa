"""The places of a workspace, and who is signed in."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QFrame, QLayout

from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.layout import GAP, WIDE, Holder, Part, column, panel, row, styled
from wardgate.gui.kit.text import text
from wardgate.gui.routing import Group


def logo(size: int, look: str) -> QLayout:
    icon = styled(QFrame(), "logo")
    icon.setFixedSize(size, size)
    return row(icon, text("Wardgate", look, wrap=False), None)


class Sidebar(Holder):
    def __init__(self) -> None:
        super().__init__()
        self._buttons: dict[str, Button] = {}
        self._place = ""
        self.hide()

    def show_places(self, site: str, person: str, places: Sequence[Group], lock: Callable[[], object]) -> None:
        self._buttons = {name: self._button(name, go) for group in places for name, go in group.items()}
        self.setFixedWidth(max(map(self.fontMetrics().horizontalAdvance, self._buttons), default=0) + 100)
        groups = [column(*(self._buttons[name] for name in group), gap=1) for group in places]
        signed_in = text(site, "strong"), text(person, "note"), Button("Lock", lock, "link")
        who = panel(column(None, *signed_in, gap=2, margins=(GAP, 0)))
        parts: list[Part] = [column(logo(26, "heading"), margins=(GAP, 0)), *groups, None, who]
        self.hold(panel(column(*parts, gap=WIDE, margins=(GAP, WIDE)), "side"))

    def _button(self, name: str, go: Callable[[], object]) -> Button:
        def press() -> None:
            self.mark(self._place)  # it is marked once its screen has opened
            go()

        button = Button(name, press, "place")
        button.setCheckable(True)
        return button

    def mark(self, place: str) -> None:
        """A screen with no place, such as signing in, has no sidebar."""
        self._place = place
        self.setVisible(bool(place and self._buttons))
        for name, button in self._buttons.items():
            button.setChecked(name == place)
