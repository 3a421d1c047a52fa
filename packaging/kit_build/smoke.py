"""Use a built kit as a site would, on an account whose own Python settings would break anything that obeyed them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from kit_build import PROJECT, BuildError, run
from kit_build.targets import Target
from kit_build.wheels import PIP, build_wheel

EXAMPLE = PROJECT / "examples" / "linear_regression"
METHODS = {"describe", "noniid", "fedavg", "stacking", "peal"}
# The tests that depend most on the system and on the libraries' versions.
DESKTOP_TESTS = (
    "tests/agent/gui/test_whole_study.py",
    "tests/agent/methods",
    "tests/agent/reading",
    "tests/agent/rounds/test_faults.py",
    "tests/agent/rounds/test_retention.py",
    "tests/agent/rounds/test_safekeeping.py",
    "tests/agent/test_failures.py",
    "tests/agent/test_files.py",
    "tests/agent/transport",
    "tests/gate/trust",
    "tests/released/test_released_files.py",
)
TEST_TOOLS = (
    "pytest",
    "pytest-qt",
    "pytest-socket",
    "colorama",
    "hypothesis",
    "installer",
    "msgforge",
    "openpyxl",
    "python-docx",
)
NOBODY = 65534
_ISOLATED = ("unshare", "--net", "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
_PASSED_ON = ("DISPLAY", "SYSTEMROOT", "COMSPEC", "APPDATA", "USERNAME", "PROCESSOR_ARCHITECTURE")
_IMPORT_ALL = """
import importlib, os, pkgutil, subprocess, sys, wardgate
del os.environ["PYTHONHOME"]
subprocess.run([sys.executable, "-P", "-c", "import sys, numpy; assert sys.flags.no_site"], check=True)
for module in pkgutil.walk_packages(wardgate.__path__, "wardgate."):
    importlib.import_module(module.name)
import pyarrow.dataset, pyarrow.parquet, pyreadstat, python_calamine, scipy.stats, sklearn.impute
print(len(sys.modules))
"""
_SHOW_WINDOW = """
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from wardgate.gui.app import open_window
application = QApplication([])
window = open_window(application)
QTimer.singleShot(3000, lambda: application.exit(0 if window.windowHandle().isExposed() else 1))
raise SystemExit(application.exec())
"""
_HASH = "from wardgate.methods.catalogue import find; print(find('linear_regression').hash())"


def expect(holds: object, what: str) -> None:
    if not holds:
        raise BuildError(f"FAILED: {what}")
    print(f"ok: {what}", flush=True)


def expect_demo(folder: Path, who: str) -> None:
    analyses = json.loads((folder / "results.json").read_bytes())["analyses"].values()
    worked = {one["method"] for one in analyses if len(one["contributors"]) >= 4 and "failure" not in one}
    expect(worked >= METHODS and (folder / "report.html").is_file(), f"{who} runs the demo, with every method")


class Desk:
    """One user's account, with the kit unpacked in it and a plugin on a stick."""

    def __init__(self, target: Target, archive: Path, work: Path, *, isolated: bool) -> None:
        self.target, self.home = target, work / "St Zoë's desk"
        shutil.unpack_archive(archive, self.home)
        (self.kit,) = self.home.iterdir()
        self.wheel = build_wheel(EXAMPLE, self.home / "stick")
        shutil.copy(EXAMPLE / "study.toml", self.home)
        (trap := self.home / "trap").mkdir()
        for name in ("sitecustomize", "usercustomize", "numpy"):
            (trap / f"{name}.py").write_text("import os; os._exit(9)", encoding="ascii")
        self._variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        self._variables |= dict.fromkeys(("PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE"), str(trap))
        self._variables |= dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), str(self.home))
        self._variables |= {"PYTHONWARNINGS": "error", "LANG": "C.UTF-8", "WARDGATE_PASSPHRASE": "a long passphrase"}
        if "XAUTHORITY" in os.environ:
            self._variables["XAUTHORITY"] = str(shutil.copy(os.environ["XAUTHORITY"], self.home))
        self._prefix = [shutil.which(word) or word for word in _ISOLATED] if isolated else []
        if isolated:
            run("chown", "-R", f"{NOBODY}:{NOBODY}", work)

    def program(self, name: str) -> Path:
        return self.kit / (self.target.python if name == "python" else name + ".exe" * self.target.is_windows)

    def run(self, name: str, *arguments: str | Path) -> str:
        return run(*self._prefix, self.program(name), *arguments, env=self._variables, cwd=self.home)

    def refusal(self, name: str, *arguments: str | Path) -> str:
        try:
            self.run(name, *arguments)
        except BuildError as error:
            return str(error)
        return ""

    def launcher_opens_window(self) -> bool:
        command = [*self._prefix, str(self.program("wardgate-window"))]
        with subprocess.Popen(command, env=self._variables, cwd=self.home) as window:
            try:
                return bool(run("timeout", "120", "xdotool", "search", "--sync", "--onlyvisible", "--name", "Wardgate"))
            finally:
                window.kill()


def try_kit(desk: Desk) -> None:
    expect("as built" in desk.run("wardgate-kit", "verify"), "the checksums agree")
    desk.run("wardgate", "demo")
    expect_demo(desk.home / "wardgate-demo", "the kit")
    _try_plugin(desk)
    expect(desk.run("python", "-IB", "-c", _IMPORT_ALL), "all of Wardgate imports, from the kit alone")
    desk.run("python", "-IB", "-c", _SHOW_WINDOW)
    expect(sys.platform != "linux" or desk.launcher_opens_window(), "the window opens")
    expect("in your menu" in desk.run("wardgate-kit", "register"), "it registers")
    desk.run("wardgate-kit", "unregister")
    expect("as built" in desk.run("wardgate-kit", "verify"), "none of that changed the kit")
    (desk.kit / "NOTICES.txt").write_bytes(b"")
    expect("changed: NOTICES.txt" in desk.refusal("wardgate-kit", "verify"), "a changed file is noticed")


def _try_plugin(desk: Desk) -> None:
    authors = desk.home / "author"
    run(*PIP, "install", "--no-index", "--no-deps", "--target", authors, desk.wheel)
    given = desk.run("python", "-IB", "-c", f"import sys; sys.path.append('author'); {_HASH}").strip()
    expect(given in desk.run("wardgate-kit", "add-plugin", desk.wheel), "a plugin installs, with its author's hash")
    desk.run("wardgate", "init", "Northgate", "--as", "analyst")
    expect("Approved" in desk.run("wardgate", "plugins", "approve", "linear_regression", given), "it is approved")
    study = (
        "rehearse",
        "study.toml",
        "wardgate-demo/sample/synthetic-visits.csv",
        "--site-column=hospital",
        "--out=out",
    )
    expect("5 of 5" in desk.run("wardgate", *study, "--plugin", "linear_regression", given), "it runs in a study")
    desk.run("wardgate-kit", "remove-plugin", "wardgate-linear-regression")
    expect(not any((desk.kit / "plugins").iterdir()), "it is removed")
