"""Build the Windows kit on Linux, and use and test it under Wine. Wine is not Windows, so this proves less."""

import argparse
import shutil
import sys
import time
import zipfile
from pathlib import Path

from kit_build import PACKAGING, PROJECT, BuildError, run, wheels
from kit_build.smoke import DESKTOP_TESTS, TEST_TOOLS, expect, expect_demo
from kit_build.targets import WINDOWS
from kit_build.wine import Wine, running

_FOR_PYTEST_QT = ("PySide6/QtTest.pyd", "PySide6/Qt6Test.dll")
_DIALOG_OF_FAILED_START = """
import ctypes, subprocess, sys, time
user32, text = ctypes.windll.user32, ctypes.create_unicode_buffer(1000)
with subprocess.Popen(sys.argv[1:]) as window:
    for _ in range(600):
        if (dialog := user32.FindWindowW("#32770", "Wardgate")) and user32.GetDlgItemTextW(dialog, 0xFFFF, text, 1000):
            break
        time.sleep(0.1)
    window.kill()
print(text.value)
"""


def unpack(archive: Path, wine: Wine) -> Path:
    desk = wine.drive / "St Zoë's desk"
    shutil.rmtree(desk, ignore_errors=True)
    shutil.unpack_archive(archive, desk)
    (kit,) = desk.iterdir()
    wine.fill_gaps(kit / WINDOWS.site_packages / "PySide6")
    return kit


def use_kit(wine: Wine, kit: Path) -> None:
    def succeeds(*command: str | Path) -> str:
        status, output = wine.run(*command, cwd=kit.parent)
        if status:
            raise BuildError(f"{' '.join(map(str, command))[:300]} failed:\n{output[-3000:]}")
        return output

    wardgate = kit / "wardgate.exe"
    expect("as built" in succeeds(kit / "wardgate-kit.exe", "verify"), "the checksums agree")
    deep = kit.parent.joinpath(*["Research and Development, shared folder of the department"] * 5)
    succeeds(wardgate, "demo", "--out", deep)
    expect_demo(deep, "at a path of over 260 characters, the kit")
    expect(not list(wine.drive.glob("users/*/**/Temp/wardgate-*")), "nothing is left in Temp")
    # Like PowerShell, Wine quotes only an argument that has a space in it.
    awkward = "crp:<5=2.5&b|c^%OS%"
    expect(awkward in wine.run(wardgate, awkward)[1], "the launcher passes an argument on as it was typed")

    library = kit / WINDOWS.site_packages / "PySide6" / "Qt6Widgets.dll"
    hidden = library.rename(library.with_suffix(".blocked"))
    try:
        shown = succeeds(kit / WINDOWS.python, "-IB", "-c", _DIALOG_OF_FAILED_START, kit / "wardgate-window.exe")
    finally:
        hidden.rename(library)
    logs = "".join(log.read_text("utf-8") for log in wine.drive.glob("users/*/AppData/Local/Wardgate/failures.log"))
    expect("could not load" in shown and "DLL load failed" in logs, "a failed start gives a dialog and a log")
    expect("as built" in succeeds(kit / "wardgate-kit.exe", "verify"), "none of that changed the kit")


def run_tests(wine: Wine, kit: Path, work: Path, arguments: list[str]) -> None:
    """The checkout's tests, on the kit's own code. This adds the test tools to the kit, and unseals its path."""
    packages, project, tools = kit / WINDOWS.site_packages, wine.drive / "project", wine.drive / "test-tools"
    with_dependencies = [option for option in WINDOWS.pip_options if option != "--no-deps"]
    if not tools.exists():
        run(*wheels.PIP, "install", *with_dependencies, "--no-compile", "--target", tools, *TEST_TOOLS)
    (pin,) = (pin for pin in wheels.pins(WINDOWS) if pin.startswith("pyside6"))
    run(*wheels.PIP, "download", *WINDOWS.pip_options, "--dest", work / "qt", pin)
    with zipfile.ZipFile(next(work.glob(f"qt/*-{pin.partition('==')[2]}-*.whl"))) as archive:
        archive.extractall(packages, _FOR_PYTEST_QT)
    for seal in kit.glob("python/*._pth"):
        seal.unlink()
    (packages / "test-tools.pth").write_text(wine.path(tools), encoding="utf-8")

    shutil.rmtree(project, ignore_errors=True)
    shutil.copytree(PROJECT / "tests", project / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(PROJECT / "pyproject.toml", project)
    # Wine does not pass QT_ variables on, so the window's platform is set inside.
    start = "import os, pytest; os.environ['QT_QPA_PLATFORM'] = 'windows'; raise SystemExit(pytest.main())"
    status, output = wine.run(kit / WINDOWS.python, "-c", start, "-q", "-rfEs", "--tb=short", *arguments, cwd=project)
    print(output[-20_000:])
    expect(status == 0, "the tests pass")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="A folder outside the checkout for the kit and the prefix: 3 GB.")
    parser.add_argument("tests", nargs="*", default=DESKTOP_TESTS, help="Other tests to run than the usual ones.")
    parser.add_argument("--no-build", action="store_true", help="Use the kit that the last run built.")
    options = parser.parse_args()
    work, began = options.work.resolve(), time.monotonic()
    work.mkdir(parents=True, exist_ok=True)
    with running(work) as wine:
        if not options.no_build:
            shutil.rmtree(work / "dist", ignore_errors=True)
            print(run(sys.executable, PACKAGING / "build.py", "--target", WINDOWS.name, "--out", work / "dist"))
        if not (archive := next(work.glob("dist/*.zip"), None)):
            raise BuildError(f"There is no kit in {work} yet. Leave out --no-build.")
        kit = unpack(archive, wine)
        use_kit(wine, kit)
        run_tests(wine, kit, work, list(options.tests))
    print(f"It took {(time.monotonic() - began) / 60:.0f} minutes.")


if __name__ == "__main__":
    try:
        main()
    except BuildError as error:
        sys.exit(str(error))
