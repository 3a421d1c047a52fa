"""Set up Wardgate in .venv beside this file, and run it.

python start.py demo      a synthetic study with every method, and its report
python start.py test      the tests; further arguments go to pytest
python start.py lint      ruff, mypy and import-linter
python start.py           the window; any other arguments go to `wardgate`
"""

import ctypes.util
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if sys.platform == "win32" else "bin")
# Installed first and alone, so that no other package chooses a different build.
TORCH = "torch==2.13.0"
# What Qt and LightGBM need from a Linux system, with Debian's names. A desktop has them all.
SYSTEM_LIBRARIES = {
    "EGL": "libegl1",
    "GL": "libgl1",
    "dbus-1": "libdbus-1-3",
    "fontconfig": "libfontconfig1",
    "glib-2.0": "libglib2.0-0",
    "gomp": "libgomp1",
    "xkbcommon": "libxkbcommon0",
}


def run(*command: str | Path, where: Path | None = ROOT) -> None:
    if status := subprocess.run(command, cwd=where).returncode:
        sys.exit(status)


def install_system_libraries() -> None:
    absent = [package for library, package in SYSTEM_LIBRARIES.items() if not ctypes.util.find_library(library)]
    if absent and os.geteuid() == 0 and shutil.which("apt-get"):
        run("apt-get", "update", "-qq")
        run("apt-get", "install", "-y", "-qq", *absent)
    elif absent:
        print(f"The window and its tests need these system packages: {' '.join(absent)}", file=sys.stderr)


def install(extras: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + f"{TORCH} {ROOT}".encode()).hexdigest()
    stamp = ENVIRONMENT / "installed.txt"
    if stamp.exists() and stamp.read_text(encoding="ascii") in (wanted + extras, wanted + "[dev]"):
        return
    print("Setting up .venv. This takes a few minutes, once.", flush=True)
    if Path(sys.prefix).resolve() != ENVIRONMENT:  # an activated environment cannot replace its own running Python
        venv.create(ENVIRONMENT, with_pip=True)
    pip = (PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    run(*pip, TORCH)
    run(*pip, "--editable", f".{extras}")
    stamp.write_text(wanted + extras, encoding="ascii")


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Wardgate needs Python 3.11 or later.")
    task = arguments[0] if arguments else ""
    if sys.platform == "linux":
        install_system_libraries()
    install("[dev]" if task in ("test", "lint") else "")
    if task == "test":
        # In their own order the slowest files start early, and no core waits for them at the end.
        in_parallel = ("-n", "auto", "--dist", "loadfile", "--no-loadscope-reorder")
        run(PROGRAMS / "python", "-m", "pytest", *in_parallel, *arguments[1:])
    elif task == "lint":
        for tool, *options in (("ruff", "check"), ("ruff", "format", "--check"), ("mypy",), ("lint-imports",)):
            run(PROGRAMS / tool, *options)
    else:
        run(PROGRAMS / "wardgate", *arguments, where=None)


if __name__ == "__main__":
    main(sys.argv[1:])
