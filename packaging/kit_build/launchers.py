"""The files that a person starts, and the icon in each system's format."""

import io
import shutil
import struct
import zipfile
from pathlib import Path

from kit_build import PACKAGING
from kit_build.targets import Target

LAUNCHERS = {"wardgate": "app", "wardgate-window": "window", "wardgate-kit": "tool"}


def write_launchers(target: Target, kit: Path) -> None:
    for name, entry in LAUNCHERS.items():
        if target.is_windows:
            stub = (
                kit / target.site_packages / "installer" / "_scripts" / ("w64.exe" if entry == "window" else "t64.exe")
            )
            (kit / f"{name}.exe").write_bytes(windows_launcher(stub.read_bytes(), entry))
        else:
            script = (PACKAGING / "launcher.sh").read_text("ascii").replace("@PYTHON@", target.python)
            (kit / name).write_text(script.replace("@ENTRY@", entry), encoding="ascii", newline="\n")
            (kit / name).chmod(0o755)
    shutil.copytree(PACKAGING / "wardgate_kit", kit / target.site_packages / "wardgate_kit")
    suffix, data = icon(target, (PACKAGING / "icon.png").read_bytes())
    (kit / f"wardgate{suffix}").write_bytes(data)


def windows_launcher(stub: bytes, entry: str) -> bytes:
    """The launcher that pip gives every command: a stub, the Python to start, and a zip for it to run.

    A .cmd file will not do, because cmd reads its arguments again, and takes the < of crp:<5=2.5 as a redirection.
    """
    python = "pythonw.exe" if entry == "window" else "python.exe"
    with zipfile.ZipFile(script := io.BytesIO(), "w") as archive:
        source = f"import sys\nsys.argv.insert(1, {entry!r})\nimport wardgate_kit.__main__\n"
        archive.writestr(zipfile.ZipInfo("__main__.py"), source)
    return stub + f"#!<launcher_dir>\\python\\{python} -I -B\n".encode() + script.getvalue()


def icon(target: Target, png: bytes) -> tuple[str, bytes]:
    """Both systems' formats can hold a PNG of 256 pixels as it is."""
    if target.is_windows:
        return ".ico", struct.pack("<3H4B2H2I", 0, 1, 1, 0, 0, 0, 0, 1, 32, len(png), 22) + png
    if target.sys_platform == "darwin":
        return ".icns", struct.pack(">4sI4sI", b"icns", len(png) + 16, b"ic08", len(png) + 8) + png
    return ".png", png
