"""The private Python: conda-forge's build, which finds its libraries relative to itself."""

import json
import os
import posixpath
import shutil
from pathlib import Path

from kit_build import BuildError, run
from kit_build.inventory import Component, texts_of
from kit_build.targets import PYTHON, Target

# Installers, a linker, Tk and line editing. Of these, readline and the linker are under the GPL.
_UNWANTED = (
    "pip",
    "setuptools",
    "wheel",
    "packaging",
    "ld_impl",
    "zstd",
    "tk",
    "readline",
    "ncurses",
    "ca-certificates",
)
# The system's own X client library, and Windows's own C library, must be the only ones.
_SYSTEMS_OWN = ("libxcb", "xorg-", "pthread-stubs", "ucrt")


def install_python(target: Target, kit: Path, work: Path) -> list[Component]:
    if not (micromamba := shutil.which("micromamba")):
        raise BuildError("The build takes its Python from conda-forge. Install micromamba, and put it on the path.")
    prefix = work / "conda"
    # Some libraries remember where they were installed, and look there for settings. Only an admin can write here.
    remembered = "C:/Program Files/Wardgate" if target.is_windows else "/opt/wardgate"
    options = ["--yes", "--no-pyc", "--override-channels", "--channel=conda-forge"]
    places = [f"--platform={target.conda_platform}", f"--prefix={prefix}", f"--relocate-prefix={remembered}"]
    environment = os.environ | dict([target.conda_system]) | {"MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false"}
    run(micromamba, "create", *options, *places, f"python={PYTHON}", *target.conda_extras, env=environment)

    components = []
    for record in (json.loads(path.read_bytes()) for path in sorted(prefix.glob("conda-meta/*.json"))):
        if record["name"].startswith(_UNWANTED + _SYSTEMS_OWN):
            continue
        for name in record["files"]:
            destination = kit / _place(target, name)
            destination.parent.mkdir(parents=True, exist_ok=True)
            if (prefix / name).is_file():  # a link to a folder is only a second name for it
                shutil.copy(prefix / name, destination, follow_symlinks=False)
        licences = Path(record["extracted_package_dir"], "info", "licenses")
        texts = texts_of(path.read_bytes() for path in sorted(licences.rglob("*")) if path.is_file())
        name, version = record["name"], record["version"]
        qualifiers = f"build={record['build']}&channel=conda-forge&subdir={record['subdir']}"
        purl = f"pkg:conda/{name}@{version}?{qualifiers}"
        components.append(Component(name, version, purl, record["sha256"], record.get("license") or "", texts))
    return components


def _place(target: Target, name: str) -> str:
    folder, file = posixpath.split(name)
    if folder == "Library/bin" and file.endswith(".dll"):  # beside python.exe, it needs no PATH
        return f"python/{file}"
    if folder == "lib" and file.startswith("libxcb-"):  # where Qt looks
        return f"{target.site_packages}/PySide6/Qt/lib/{file}"
    return f"python/{name}"


def seal_path(target: Target, kit: Path) -> None:
    """With a ._pth file, Python imports from these folders alone, in workers too. The launchers clear PYTHONHOME.

    It also runs no .pth file, so none of a plugin's code runs merely because it is installed.
    """
    folder = posixpath.dirname(target.python)
    places = (target.library, target.extensions, target.site_packages, "plugins")
    lines = "".join(f"{posixpath.relpath(place, folder)}\n" for place in places)
    # On Windows it is named for the library, and so holds for pythonw.exe too.
    name = f"python{PYTHON.replace('.', '')}._pth" if target.is_windows else f"python{PYTHON}._pth"
    (kit / folder / name).write_text(lines, encoding="ascii")
