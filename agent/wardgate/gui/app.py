"""Start the window."""

import os
import sys
from pathlib import Path

from PySide6.QtCore import QSettings, QSize, Qt
from PySide6.QtWidgets import QApplication

from wardgate.gui import handover, theme
from wardgate.gui.shell import Shell
from wardgate.gui.window import Window
from wardgate.system.failures import log_failure
from wardgate_gate.errors import Refusal


def prepare(application: QApplication) -> None:
    def follow_system() -> None:
        theme.apply(application, dark=application.styleHints().colorScheme() == Qt.ColorScheme.Dark)

    # While a step runs, a repaint needs the GIL hundreds of times, and would wait the default 5 ms for each.
    sys.setswitchinterval(0.0002)
    application.setApplicationName("Wardgate")
    application.styleHints().colorSchemeChanged.connect(follow_system)
    follow_system()


def open_window(application: QApplication, path: Path | None = None) -> Shell:
    prepare(application)
    settings = QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "Wardgate", "window")
    last = None if os.environ.get("WARDGATE_WORKSPACE") else settings.value("workspace")
    shell = Window(Path(str(last)) if last else None, [path] if path else [])
    shell.opened.connect(lambda folder: settings.setValue("workspace", str(folder)))
    shell.resize(QSize(1280, 820).boundedTo(shell.screen().availableSize() - QSize(20, 50)))
    shell.show()
    return shell


def _log_if_unexpected(error: BaseException) -> None:
    if not isinstance(error, Refusal):
        log_failure(error)


def main(path: Path | None = None) -> None:
    application = QApplication(sys.argv[:1])
    if path and handover.hand_over(path, handover.default_folder()):
        return
    shell = open_window(application, path)
    receiver = handover.Receiver(shell, handover.default_folder(), shell.come_forward)
    application.aboutToQuit.connect(receiver.close)
    shell.worker.failed.connect(_log_if_unexpected)
    sys.excepthook = lambda kind, error, trace: shell.worker.failed.emit(error)
    application.exec()
