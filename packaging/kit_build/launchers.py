"""The files that a person starts, and the icon in each system's format."""

import shutil
import struct
from pathlib import Path

from kit_build import PACKAGING
from kit_build.targets import Target

LAUNCHERS = {"wardgate": "app", "wardgate-window": "window", "wardgate-kit": "tool"}


def write_launchers(target: Target, kit: Path) -> None:
    for name, entry in LAUNCHERS.items():
        if target.is_windows:
            program = 'start "" "%~dp0python\\pythonw.exe"' if entry == "window" else '"%~dp0python\\python.exe"'
            script = f"@{program} -I -B -m wardgate_kit {entry} %*\n"
            (kit / f"{name}.cmd").write_text(script, encoding="ascii", newline="\r\n")
        else:
            script = (PACKAGING / "launcher.sh").read_text("ascii").replace("@PYTHON@", target.python)
            (kit / name).write_text(script.replace("@ENTRY@", entry), encoding="ascii", newline="\n")
            (kit / name).chmod(0o755)
    shutil.copytree(PACKAGING / "wardgate_kit", kit / target.site_packages / "wardgate_kit")
    suffix, data = icon(target, (PACKAGING / "icon.png").read_bytes())
    (kit / f"wardgate{suffix}").write_bytes(data)


def icon(target: Target, png: bytes) -> tuple[str, bytes]:
    """Both systems' formats can hold a PNG of 256 pixels as it is."""
    if target.is_windows:
        return ".ico", struct.pack("<3H4B2H2I", 0, 1, 1, 0, 0, 0, 0, 1, 32, len(png), 22) + png
    if target.sys_platform == "darwin":
        return ".icns", struct.pack(">4sI4sI", b"icns", len(png) + 16, b"ic08", len(png) + 8) + png
    return ".png", png
