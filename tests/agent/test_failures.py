"""A start that fails under pythonw, where there is no terminal to print to."""

import sys

import pytest

from wardgate import cli
from wardgate.cli import output
from wardgate.gui import app
from wardgate.system import failures


@pytest.fixture
def dialogs(monkeypatch, tmp_path):
    shown = []
    monkeypatch.setattr(failures, "log_path", lambda: tmp_path / "failures.log")
    monkeypatch.setattr(failures.faulthandler, "enable", lambda log: log.close())
    monkeypatch.setattr(sys, "executable", "pythonw.exe")
    monkeypatch.setattr(output, "show_dialog", shown.append)
    return shown


def test_a_failed_start_gives_a_dialog_and_a_log_without_the_errors_text(dialogs, monkeypatch):
    monkeypatch.setattr(app, "main", lambda path: int("MRN" + str(4711 * 1000)))
    assert cli.run([]) == 1
    (message,), log = dialogs, failures.log_path().read_text(encoding="utf-8")
    assert "could not start" in message and str(failures.log_path()) in message
    assert "ValueError" in log and "test_failures.py, line" in log and "4711000" not in log + message


def test_a_library_that_is_blocked_is_named_in_the_log(dialogs, monkeypatch):
    monkeypatch.delitem(sys.modules, "wardgate.gui.app")
    monkeypatch.setitem(sys.modules, "PySide6.QtCore", None)
    assert cli.run([]) == 1
    assert "could not load one of its libraries" in dialogs[0]
    assert "PySide6.QtCore" in failures.log_path().read_text(encoding="utf-8")


def test_a_file_that_has_gone_gives_a_dialog(dialogs):
    assert cli.run(["absent.wgbundle"]) == 2 and "absent.wgbundle" in dialogs[0]
