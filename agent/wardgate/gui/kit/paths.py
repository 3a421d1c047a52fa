"""Choosing files and folders, in the system's own dialogs."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from wardgate.gui.kit.controls import Button, line_edit
from wardgate.gui.kit.layout import row, stretch
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.disk import long_path

Chosen = Callable[[Path], object]


def _pass_on(name: str, chosen: Chosen) -> None:
    if name:
        chosen(long_path(Path(name)))


def choose_file(parent: QWidget, title: str, pattern: str, chosen: Chosen) -> None:
    kinds = f"{title} ({pattern});;All files (*)" if pattern else ""
    _pass_on(QFileDialog.getOpenFileName(parent, title, "", kinds)[0], chosen)


def choose_files(parent: QWidget, title: str, chosen: Callable[[list[Path]], object]) -> None:
    names, _ = QFileDialog.getOpenFileNames(parent, title)
    if names:
        chosen([long_path(Path(name)) for name in names])


def choose_folder(parent: QWidget, title: str, chosen: Chosen) -> None:
    _pass_on(QFileDialog.getExistingDirectory(parent, title), chosen)


def choose_new_file(parent: QWidget, title: str, name: str, chosen: Chosen) -> None:
    _pass_on(QFileDialog.getSaveFileName(parent, title, name, f"*{Path(name).suffix}")[0], chosen)


class FolderField(QWidget):
    def __init__(self, name: str, folder: Path | str = "") -> None:
        super().__init__()
        self._name, self.edit = name, line_edit(str(folder))
        self.setLayout(row(stretch(self.edit), Button("Browse…", self._browse, name=f"Browse for {name}")))
        self.setFocusProxy(self.edit)

    def _browse(self) -> None:
        choose_folder(self, f"Choose {self._name}", lambda folder: self.edit.setText(str(folder)))

    @property
    def value(self) -> Path:
        folder = Path(self.edit.text().strip())
        if not folder.is_absolute():
            raise Refusal(f"Choose {self._name} with Browse, or type its whole path.")
        return folder
