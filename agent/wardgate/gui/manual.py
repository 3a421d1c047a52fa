"""The manual, offline, in a window of its own, so that it can stand beside the step that it explains."""

import re
from pathlib import Path

from markdown_it import MarkdownIt
from PySide6.QtCore import QSize, Qt, QUrl
from PySide6.QtGui import QImage, QTextCursor
from PySide6.QtWidgets import QListWidget, QTextBrowser, QWidget

from wardgate.gui import theme
from wardgate.gui.kit.controls import line_edit
from wardgate.gui.kit.layout import GAP, column, row, stretch

_PACKAGE = Path(__file__).parents[1]
# An installed copy carries the manual. A checkout has it in docs.
FOLDER = (_PACKAGE / "manual" if (_PACKAGE / "manual").is_dir() else _PACKAGE.parents[1] / "docs").resolve()
_FIRST = ("first-study", "site", "reviewer", "coordinator", "window", "glossary", "data", "reports", "privacy")
_PICTURE_WIDTH = 740


def pages() -> dict[Path, str]:
    """Each page's title, with those for the window's users first."""
    order = {FOLDER / f"{name}.md": index for index, name in enumerate(_FIRST)}
    paths = sorted(FOLDER.rglob("*.md"), key=lambda path: (order.get(path, len(order)), path.parent == FOLDER, path))
    return {path: _title(path) for path in paths}


def _title(page: Path) -> str:
    first_line = page.read_text(encoding="utf-8").partition("\n")[0]
    return first_line.lstrip("# ").replace("`", "")


def _html(page: Path) -> str:
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse(page.read_text(encoding="utf-8"))
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            token.attrSet("id", re.sub(r"[^\w\- ]", "", tokens[index + 1].content.lower()).replace(" ", "-"))
        for picture in (child for child in token.children or () if child.type == "image"):
            path = page.parent / str(picture.attrGet("src"))
            picture.attrSet("src", QUrl.fromLocalFile(str(path)).toString())
    return markdown.renderer.render(tokens, markdown.options, {})


class _Browser(QTextBrowser):
    def loadResource(self, kind: int, name: QUrl | str) -> QImage:
        """Pictures are scaled here, since the browser's own scaling makes their text unreadable."""
        picture, ratio = QImage(QUrl(name).toLocalFile()), self.devicePixelRatioF()
        width = min(picture.width(), round(_PICTURE_WIDTH * ratio))
        picture = picture.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)
        picture.setDevicePixelRatio(ratio)
        return picture


class Manual(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle("Wardgate manual")
        titles = pages()
        self._paths, self._contents, self.text = list(titles), QListWidget(), _Browser()
        self._contents.addItems(list(titles.values()))
        self._contents.setAccessibleName("Pages")
        self._contents.setFixedWidth(250)
        self._contents.setWordWrap(True)
        self._contents.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._contents.currentRowChanged.connect(lambda index: self.text.setHtml(_html(self._paths[index])))
        self.text.setAccessibleName("The page")
        self.text.setOpenLinks(False)  # only the manual's own pages are followed
        self.text.anchorClicked.connect(self.follow)
        self.text.document().setDocumentMargin(20)
        self.text.document().setDefaultStyleSheet(
            "table { border-collapse: collapse; margin: 8px 0; } pre { white-space: pre-wrap; } "
            f"td, th {{ border: 1px solid {theme.colour('rule').name()}; padding: 5px; text-align: left; }}"
        )
        self._search = line_edit(hint="Find on this page")
        self._search.setAccessibleName("Find on this page")
        self._search.returnPressed.connect(self._find)
        self.setLayout(row(self._contents, stretch(column(self._search, self.text)), margins=(GAP, GAP)))
        self.resize(QSize(1080, 720).boundedTo(self.screen().availableSize() - QSize(20, 50)))
        self._contents.setCurrentRow(0)

    def follow(self, link: QUrl) -> None:
        if not link.isRelative():
            return
        if link.path():
            page = (self._paths[self._contents.currentRow()].parent / link.path()).resolve()
            if page not in self._paths:
                return
            self._contents.setCurrentRow(self._paths.index(page))
        self.text.scrollToAnchor(link.fragment())

    def _find(self) -> None:
        if not self.text.find(self._search.text()):
            self.text.moveCursor(QTextCursor.MoveOperation.Start)
            self.text.find(self._search.text())
