"""A page to read, and to save for printing."""

from collections.abc import Callable

from wardgate import papers
from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.layout import tabs
from wardgate.gui.kit.pages import PageView, page_tabs
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.report.page import Page


def open_page(shell: Shell, make: Callable[[], Page], back: Callable[[], object], doing: str = "Opening") -> None:
    shell.load(make, lambda page: PageScreen(shell, page, back), doing)


def save_button(shell: Shell, name: str, make: Callable[[], Page]) -> Button:
    def save() -> None:
        done = "Wrote {}. Open it in a browser to print it."
        shell.save_as("Save the page", f"{name}.html", lambda path: papers.write_page(make(), path), done)

    return Button("Save to print…", save)


class PageScreen(Screen):
    def __init__(self, shell: Shell, page: Page, back: Callable[[], object]) -> None:
        super().__init__(shell, page.title, kind=page.kind, back=back)
        self.place = shell.current.place
        if any(section.place == "finding" for section in page.sections):
            self.body(tabs(page.kind, page_tabs(self.worker, page, "Summary", "In full")))
        else:
            self.body(PageView(self.worker, page))
        self.bar(save_button(shell, page.kind, lambda: page), None)
