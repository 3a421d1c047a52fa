"""What every screen has: a heading, a body, and a bar whose last button is the thing to do next."""

from collections.abc import Callable

from PySide6.QtCore import Qt

from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.layout import GAP, MARGIN, TIGHT, WIDE, Holder, Part, column, panel, row, stretch
from wardgate.gui.kit.notices import attempt
from wardgate.gui.kit.text import text
from wardgate.gui.shell import Shell, View

_LARGE_TITLE, _LONGEST_TITLE = 70, 200


class Screen(View):
    def __init__(
        self, shell: Shell, title: str, *, kind: str = "", lead: str = "", back: Callable[[], object] | None = None
    ) -> None:
        """With a `kind` of step, that is the heading, and the study's title stands below it."""
        super().__init__()
        self.shell, self.worker = shell, shell.worker
        title = title if len(title) <= _LONGEST_TITLE else f"{title[:_LONGEST_TITLE]}…"
        self.heading = text(kind or title, "title" if len(kind or title) <= _LARGE_TITLE else "heading")
        self.heading.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setAccessibleName(f"{kind}: {title}" if kind else title)
        subtitles = [title if kind else "", lead]
        words = column(self.heading, *(text(subtitle, "soft") for subtitle in subtitles if subtitle), gap=TIGHT - 2)
        header = row(stretch(words), gap=WIDE - 2)
        if back:
            header.insertLayout(0, column(Button("‹ Back", back, name="Back"), None))
        self._body, self._bar = Holder(), Holder()
        self._bar.hide()
        content = column(header, stretch(self._body), gap=WIDE - 4, margins=(MARGIN, WIDE - 2))
        self.setLayout(column(stretch(content), self._bar, gap=0))

    def body(self, *parts: Part) -> None:
        self._body.hold(*parts, gap=WIDE - 4)

    def bar(self, *parts: Part) -> None:
        self._bar.hold(panel(row(*parts, margins=(MARGIN, GAP + 2)), "bar"))
        self._bar.show()

    def primary(self, words: str, act: Callable[[], object]) -> Button:
        """The screen's main button. If `act` refuses what was typed, the banner says why."""
        return Button(words, lambda: attempt(act, self.shell.fail), "primary")
