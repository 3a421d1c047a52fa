"""A Wine prefix in which the Windows kit can run. All that fills Wine 8's gaps goes into the prefix, not the kit."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kit_build import BuildError, run

FONT = Path("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf")
_TOOLS = ("wine", "wineserver", "Xvfb", "objdump", "as", "objcopy", "ld", "micromamba")
_ICU = "78"


class Wine:
    def __init__(self, work: Path, display: str) -> None:
        self._work, self.drive = work, work / "prefix" / "drive_c"
        self._system = self.drive / "windows" / "system32"
        self._variables = {name: os.environ[name] for name in ("PATH", "HOME", "USER") if name in os.environ} | {
            "WINEPREFIX": str(self.drive.parent),
            "WINEDEBUG": "-all",
            # No offer to download .NET or a browser, no debugger's dialog, and the libraries of `fill_gaps`.
            "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d;ucrtbase,mscms=n,b",
            "DISPLAY": display,
            "LANG": "C.UTF-8",
            "KMP_AFFINITY": "disabled",  # Intel's OpenMP asks about processors in a way that Wine lacks
        }

    def path(self, path: Path) -> str:
        return "C:\\" + "\\".join(path.relative_to(self.drive).parts)

    def run(self, *command: str | Path, cwd: Path | None = None, **variables: str) -> tuple[int, str]:
        """The status, and all that it printed. Paths are given in Windows's form."""
        words = [self.path(word) if isinstance(word, Path) else word for word in command]
        # A file, since Wine's services inherit a pipe and would hold it open.
        with tempfile.TemporaryFile() as output:
            relay = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=output)
            done = subprocess.run(
                ["wine", *words],
                env=self._variables | variables,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=relay.stdin,
                stderr=subprocess.STDOUT,
            )
            try:
                relay.communicate(timeout=2)
            except subprocess.TimeoutExpired:
                relay.kill()
                relay.wait()
            output.seek(0)
            return done.returncode, output.read().decode(errors="replace")

    def create(self) -> None:
        if not self._system.exists():
            self.run("wineboot", "--init")
            self.run("winecfg", "-v", "win10")
        shutil.copy(FONT, self.drive / "windows" / "Fonts")

    def fill_gaps(self, qt: Path) -> None:
        """Windows 10 has a whole C runtime, ICU, colour management and ProcessPrng. Wine 8 does not."""
        self.stop()
        conda = self._work / "icu"
        if not conda.exists():
            options = ("--yes", "--override-channels", "--channel=conda-forge", "--platform=win-64")
            system = os.environ | {"CONDA_OVERRIDE_WIN": "10"}
            run("micromamba", "create", *options, f"--prefix={conda}", f"icu={_ICU}", "ucrt", env=system)
        for name in ("ucrtbase.dll", f"icuuc{_ICU}.dll", f"icudt{_ICU}.dll"):
            (self._system / name).unlink(missing_ok=True)
            shutil.copy(conda / "Library" / "bin" / name, self._system)
        icu = _imports(qt / "Qt6Core.dll", "icuuc.dll")
        self._forward("icuuc.dll", {name: f"icuuc{_ICU}.{name}_{_ICU}" for name in icu})
        # IsDebuggerPresent returns 0, which for each of these means that there is no colour profile.
        colours = _imports(qt / "plugins" / "platforms" / "qwindows.dll", "mscms.dll")
        self._forward("mscms.dll", dict.fromkeys(colours, "kernel32.IsDebuggerPresent"))
        self._forward("bcryptprimitives.dll", {"ProcessPrng": "advapi32.SystemFunction036"})

    def _forward(self, library: str, exports: Mapping[str, str]) -> None:
        """Link a library with no code of its own, whose every export is another library's."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            lines = [f"{export} = {target}" for export, target in exports.items()]
            (folder / "exports.def").write_text("\n".join(["EXPORTS", *lines, ""]), encoding="ascii")
            (folder / "empty.s").write_text(".data\n.long 0\n", encoding="ascii")
            run("as", "-o", "empty.o", "empty.s", cwd=folder)
            run("objcopy", "--output-target=pe-x86-64", "empty.o", "empty.obj", cwd=folder)
            (target := self._system / library).unlink(missing_ok=True)
            run("ld", "-m", "i386pep", "--shared", "--entry=0", "-o", target, "empty.obj", "exports.def", cwd=folder)

    def stop(self) -> None:
        """End this prefix's processes, and no others."""
        for option in ("--kill", "--wait"):
            subprocess.run(["wineserver", option], env=self._variables, capture_output=True)


def _imports(program: Path, library: str) -> list[str]:
    tables = run("objdump", "--private-headers", program).split("DLL Name: ")
    table = "".join(table.partition("\n\n")[0] for table in tables if table.lower().startswith(library))
    return re.findall(r"^\s+[0-9a-f]+\s.*\s(\w+)$", table, re.MULTILINE)


@contextmanager
def running(work: Path) -> Iterator[Wine]:
    """Wine, on a screen of its own that nobody sees."""
    if not (all(map(shutil.which, _TOOLS)) and FONT.exists()):
        raise BuildError("Install micromamba, and Debian's wine, wine64, xvfb, binutils and fonts-dejavu-core.")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as screen:
        assert screen.stdout
        wine = Wine(work, f":{screen.stdout.readline().strip()}")
        try:
            wine.create()
            yield wine
        finally:
            wine.stop()
            screen.terminate()
