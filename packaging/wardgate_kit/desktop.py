"""The menu entry and file association, for this user alone. Each system has a `register` and an `unregister`."""

import os
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

SUFFIXES = (".wgbundle", ".wgcard")
KIND = "Wardgate file"
MEDIA_TYPE = "application/vnd.wardgate"


def _run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)


class Linux:
    def __init__(self) -> None:
        self._data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
        self._entry = self._data / "applications" / "wardgate.desktop"
        self._types = self._data / "mime" / "packages" / "wardgate.xml"

    def register(self, kit: Path) -> None:
        # A command is escaped twice over: as a quoted argument, and as a value of the file.
        quoted = "".join(f"\\{letter}" if letter in '"`$\\' else letter for letter in str(kit / "wardgate-window"))
        command, icon = (text.replace("\\", "\\\\") for text in (quoted.replace("%", "%%"), str(kit / "wardgate.png")))
        entry = (
            f'[Desktop Entry]\nType=Application\nName=Wardgate\nExec="{command}" %f\nIcon={icon}\n'
            f"Categories=Science;\nMimeType={MEDIA_TYPE};\nStartupWMClass=Wardgate\n"
        )
        globs = "".join(f'<glob pattern="*{suffix}"/>' for suffix in SUFFIXES)
        types = (
            '<?xml version="1.0"?>\n<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">'
            f'<mime-type type="{MEDIA_TYPE}"><comment>{KIND}</comment>{globs}</mime-type></mime-info>\n'
        )
        for path, text in ((self._entry, entry), (self._types, types)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        self._refresh()

    def unregister(self) -> None:
        self._entry.unlink(missing_ok=True)
        self._types.unlink(missing_ok=True)
        self._refresh()

    def _refresh(self) -> None:
        for tool, folder in (("update-mime-database", "mime"), ("update-desktop-database", "applications")):
            if shutil.which(tool) and (self._data / folder).is_dir():
                _run(tool, self._data / folder)


class MacOS:
    """The Finder sends a file as an event, which only an application can receive. So make a small one."""

    _SCRIPT = """
        on run
            do shell script {0} & " > /dev/null 2>&1 &"
        end run
        on open chosen
            do shell script {0} & " " & quoted form of POSIX path of item 1 of chosen & " > /dev/null 2>&1 &"
        end open
    """
    _SERVICES = (
        "/System/Library/Frameworks/CoreServices.framework/Frameworks/LaunchServices.framework/Support/lsregister"
    )

    def __init__(self) -> None:
        self._app = Path.home() / "Applications" / "Wardgate.app"

    def register(self, kit: Path) -> None:
        self.unregister()
        self._app.parent.mkdir(exist_ok=True)
        launcher = str(kit / "wardgate-window").replace("\\", "\\\\").replace('"', '\\"')
        _run("/usr/bin/osacompile", "-o", self._app, "-e", self._SCRIPT.format(f'(quoted form of "{launcher}")'))
        shutil.copy(kit / "wardgate.icns", self._app / "Contents" / "Resources")
        info = self._app / "Contents" / "Info.plist"
        about = plistlib.loads(info.read_bytes())
        about.pop("CFBundleIconName", None)
        kinds = {"CFBundleTypeName": KIND, "CFBundleTypeRole": "Viewer"}
        about["CFBundleDocumentTypes"] = [kinds | {"CFBundleTypeExtensions": [suffix[1:] for suffix in SUFFIXES]}]
        info.write_bytes(plistlib.dumps(about | {"CFBundleIconFile": "wardgate", "CFBundleIdentifier": "app.wardgate"}))
        _run("/usr/bin/codesign", "--force", "--sign", "-", self._app)
        _run(self._SERVICES, "-f", self._app)

    def unregister(self) -> None:
        if self._app.exists():
            shutil.rmtree(self._app)


if sys.platform == "win32":
    import ctypes
    import winreg
    from contextlib import suppress

    class Windows:
        _CLASSES, _NAME = "Software\\Classes\\", "Wardgate.File"
        _ARGUMENTS = "-I -B -m wardgate_kit window"
        # Paths go in as variables, so that no folder's name is read as code.
        _SHORTCUT = (
            "$s = (New-Object -ComObject WScript.Shell).CreateShortcut($env:LINK); $s.TargetPath = $env:PROGRAM; "
            "$s.Arguments = $env:ARGUMENTS; $s.IconLocation = $env:ICON; $s.WorkingDirectory = $HOME; $s.Save()"
        )

        def __init__(self) -> None:
            self._link = Path(os.environ["APPDATA"], "Microsoft", "Windows", "Start Menu", "Programs", "Wardgate.lnk")

        def _values(self, program: str = "", icon: str = "") -> dict[str, str]:
            """Each key comes after its parent."""
            return dict.fromkeys(SUFFIXES, self._NAME) | {
                self._NAME: KIND,
                f"{self._NAME}\\DefaultIcon": icon,
                f"{self._NAME}\\shell": "open",
                f"{self._NAME}\\shell\\open": "",
                f"{self._NAME}\\shell\\open\\command": f'"{program}" {self._ARGUMENTS} "%1"',
            }

        def register(self, kit: Path) -> None:
            program, icon = str(kit / "python" / "pythonw.exe"), str(kit / "wardgate.ico")
            for key, value in self._values(program, icon).items():
                winreg.SetValue(winreg.HKEY_CURRENT_USER, self._CLASSES + key, winreg.REG_SZ, value)
            self._refresh()
            shell = Path(os.environ["SYSTEMROOT"], "System32", "WindowsPowerShell", "v1.0", "powershell.exe")
            link = {"LINK": str(self._link), "PROGRAM": program, "ARGUMENTS": self._ARGUMENTS, "ICON": icon}
            _run(shell, "-NoProfile", "-NonInteractive", "-Command", self._SHORTCUT, **link)

        def unregister(self) -> None:
            for key in reversed(self._values()):
                with suppress(FileNotFoundError):
                    winreg.DeleteKey(winreg.HKEY_CURRENT_USER, self._CLASSES + key)
            self._link.unlink(missing_ok=True)
            self._refresh()

        def _refresh(self) -> None:
            ctypes.windll.shell32.SHChangeNotify(0x08000000, 0, None, None)  # SHCNE_ASSOCCHANGED

    Desktop = Windows
else:
    Desktop = MacOS if sys.platform == "darwin" else Linux
