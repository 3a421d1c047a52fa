import json
import os
import re
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from PySide6.QtGui import QImage

from kit_build import PACKAGING, PROJECT, BuildError, inventory, launchers, run, trimming, wheels
from kit_build.targets import LINUX, TARGETS, WINDOWS
from wardgate_kit.checksums import file_hash, read_sums
from wardgate_kit.requirements import unmet

every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


@every_target
def test_each_dependency_has_a_pin_and_each_pin_a_hash(target):
    pinned = dict(pin.split("==") for pin in wheels.pins(target))
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
    for need in map(Requirement, project["dependencies"]):
        assert need.specifier.contains(pinned.get(canonicalize_name(need.name), "0")), f"add {need} to wheels.txt"
    locked = {(name, str(version)) for name, version, *_ in map(parse_wheel_filename, read_sums(wheels.HASHES))}
    assert set(pinned.items()) <= locked


def test_linux_refuses_the_plain_torch_before_fetching_it(tmp_path, monkeypatch):
    monkeypatch.setattr(wheels, "PINS", tmp_path / "wheels.txt")
    monkeypatch.setattr(wheels, "run", lambda *command: pytest.fail("it began to download"))
    wheels.PINS.write_text("torch==2.13.0", "utf-8")
    with pytest.raises(BuildError, match="CUDA build"):
        wheels.fetch_torch(LINUX, tmp_path)


@pytest.mark.parametrize("library", ["libtorch_cuda.so", "c10_cuda.dll", "libtorch_hip.so"])
def test_a_gpu_build_is_refused_whatever_its_version_says(make_wheel, library):
    files = {"torch/cuda/__init__.py": "", "torch/lib/libtorch_cpu.so": ""}
    wheels.refuse_gpu_build(make_wheel("torch", "2+cpu", files=files))
    with pytest.raises(BuildError, match="GPU build"):
        wheels.refuse_gpu_build(make_wheel("torch", "2+cpu", files=files | {f"torch/lib/{library}": ""}))


def test_a_new_wheel_needs_relocking_and_a_changed_one_is_never_taken(make_wheel, tmp_path):
    (lock := tmp_path / "lock").touch()
    with pytest.raises(BuildError, match="--relock"):
        wheels.check_hashes([wheel := make_wheel("a")], lock, relock=False)
    wheels.check_hashes([wheel], lock, relock=True)
    wheels.check_hashes([wheel], lock, relock=False)
    with pytest.raises(BuildError, match="differs"):
        wheels.check_hashes([make_wheel("a", needs=["b"])], lock, relock=True)


def test_requirements_are_those_of_the_target_with_their_extras(make_wheel):
    a = make_wheel("a", needs=["b[more]>=1", "colours; sys_platform == 'win32'", "unused; extra == 'tests'"])
    present = [wheels.distribution_of(one) for one in (a, make_wheel("b", needs=["a>=2; extra == 'more'"]))]
    assert unmet(present, LINUX.markers) == ["b needs a>=2"]
    assert unmet(present, WINDOWS.markers) == ["a needs colours", "b needs a>=2"]


def test_the_inventory_has_each_wheels_hash_and_licence(make_wheel):
    components = [inventory.component_of(make_wheel("app")), inventory.component_of(wheel := make_wheel("a_b", "2+c"))]
    (listed,) = json.loads(inventory.bill_of_materials(components))["components"]
    assert (listed["purl"], listed["hashes"][0]["content"]) == ("pkg:pypi/a-b@2%2Bc", file_hash(wheel))
    for expected in ("a-b 2+c: MIT", "The licence of a_b", "GNU LESSER GENERAL PUBLIC LICENSE"):
        assert expected in inventory.notices(components)


def test_the_notices_are_text_and_cover_what_is_inside_qt_and_torch(make_wheel):
    files = {
        "LICENSE.DOCX": "PK\3\4\0word/document.xml",
        "LICENSE.RTF": "{\\rtf1 x}",
        "doc/third-party-programs.txt": "Kernels",
    }
    text = inventory.notices([], [inventory.component_of(make_wheel("mkl", files=files))])
    assert "\0" not in text and "rtf1" not in text
    for expected in ("Inside torch: mkl", "Kernels", "The FreeType Project", "harfbuzz", "libpng", "pcre2"):
        assert expected in text
    assert {pin.partition("==")[0] for pin in WINDOWS.inside_torch} == {"onemkl-license", "intel-openmp"}
    with pytest.raises(BuildError, match="binary"):
        inventory.texts_of([b"PK\0"])


def test_the_windows_launcher_passes_arguments_on_without_a_shell(tmp_path):
    (package := tmp_path / "wardgate_kit").mkdir()
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text("import sys; print(sys.argv[1:])", "utf-8")
    (tmp_path / "wardgate.exe").write_bytes(launcher := launchers.windows_launcher(b"MZ", "app"))
    assert launcher.startswith(b"MZ#!<launcher_dir>\\python\\python.exe -I -B\n")
    printed = run(
        sys.executable, tmp_path / "wardgate.exe", "crp:<5=2.5", env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    assert printed.strip() == "['app', 'crp:<5=2.5']"


@every_target
def test_qt_reads_each_icon(target):
    suffix, data = launchers.icon(target, (PACKAGING / "icon.png").read_bytes())
    assert QImage.fromData(data, suffix[1:]).size().toTuple() == (256, 256)


def test_the_kit_keeps_every_qt_module_that_the_window_imports():
    source = "".join(path.read_text("utf-8") for path in (PROJECT / "agent").rglob("*.py"))
    assert {"Core"} <= set(re.findall(r"PySide6(?:\.| import )Qt(\w+)", source)) <= set(trimming.QT_MODULES)


def test_trimming_takes_only_what_is_unused(tmp_path):
    kept = {
        "PySide6/Qt6Widgets.dll",
        "PySide6/plugins/platforms/qwindows.dll",
        "numpy/testing/a.py",
        "torch/lib/c10.dll",
    }
    gone = {"PySide6/Qt6Quick.dll", "PySide6/plugins/tls/a.dll", "numpy/tests/a.py", "torch/lib/c10.lib"}
    folder = tmp_path / WINDOWS.site_packages
    for name in kept | gone:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    trimming.trim(WINDOWS, tmp_path)
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} == kept
