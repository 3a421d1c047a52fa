"""Fetch exactly the listed wheels, and check them before anything is installed."""

import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement

from kit_build import PACKAGING, PROJECT, BuildError, run
from kit_build.targets import WINDOWS, Target
from wardgate_kit.checksums import file_hash, read_sums, write_sums
from wardgate_kit.requirements import unmet

PIP = (sys.executable, "-m", "pip")
PINS, HASHES = PACKAGING / "wheels.txt", PACKAGING / "wheels.sha256"
_GPU_LIBRARIES = ("cuda", "cudnn", "cublas", "torch_hip", "torch_xpu")


def pins(target: Target) -> list[str]:
    lines = (line.partition("#")[0].strip() for line in PINS.read_text("utf-8").splitlines())
    listed = [Requirement(line) for line in lines if line]
    return [f"{one.name}{one.specifier}" for one in listed if not one.marker or one.marker.evaluate(target.markers)]


def build_wheel(project: Path, folder: Path) -> Path:
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, project)
    (wheel,) = folder.glob("*.whl")
    return wheel


def fetch_torch(target: Target, folder: Path, index: str = "") -> Path:
    (pin,) = (pin for pin in pins(target) if pin.startswith("torch=="))
    if target.sys_platform == "linux" and not pin.endswith("+cpu"):
        raise BuildError(f"On Linux, {pin} is a CUDA build. In {PINS.name}, end its version with +cpu.")
    try:
        run(*PIP, "download", *target.pip_options, "--dest", folder, pin, *(["--index-url", index] if index else []))
    except BuildError as error:
        raise BuildError(f"{error}\nGive the address of PyTorch's index of CPU builds, with --torch-index.") from None
    (wheel,) = folder.glob("torch-*.whl")
    refuse_gpu_build(wheel)
    return wheel


def gather(target: Target, work: Path, *, torch_index: str = "", relock: bool = False) -> list[Path]:
    """Wardgate's own wheel comes first."""
    fetch_torch(target, folder := work / "wheels", torch_index)
    others = [pin for pin in pins(target) if not pin.startswith("torch==")]
    run(*PIP, "download", *target.pip_options, "--dest", folder, *others)
    wheels = sorted(folder.glob("*.whl"))
    check_hashes(wheels, HASHES, relock=relock)
    wheels.insert(0, build_wheel(PROJECT, work / "own"))
    if lacking := unmet([distribution_of(wheel) for wheel in wheels], target.markers):
        raise BuildError(f"Add or change these in {PINS.name}: {'; '.join(lacking)}.")
    return wheels


def fetch_for_notices(target: Target, work: Path, *, relock: bool = False) -> list[Path]:
    """PyTorch's wheel lacks these. Only their texts are used, so the wheels for Windows serve every target."""
    if not target.inside_torch:
        return []
    run(*PIP, "download", *WINDOWS.pip_options, "--dest", work / "notices", *target.inside_torch)
    check_hashes(found := sorted(work.glob("notices/*.whl")), HASHES, relock=relock)
    return found


def distribution_of(wheel: Path) -> PathDistribution:
    (info,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    return PathDistribution(info)


def refuse_gpu_build(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        libraries = [name for name in archive.namelist() if name.startswith("torch/lib/")]
    if found := [name for name in libraries if any(word in name for word in _GPU_LIBRARIES)]:
        raise BuildError(f"{wheel.name} is a GPU build: it holds {found[0]}. A kit takes only the CPU build.")


def check_hashes(wheels: list[Path], lock: Path, *, relock: bool) -> None:
    known, found = read_sums(lock), {wheel.name: file_hash(wheel) for wheel in wheels}
    if changed := [name for name in found if known.get(name, found[name]) != found[name]]:
        raise BuildError(f"{changed[0]} differs from the wheel of that name in {lock.name}. Do not use its source.")
    if relock:
        write_sums(lock, known | found)
    elif new := sorted(found.keys() - known.keys()):
        raise BuildError(f"{lock.name} lacks {', '.join(new)}. If that is meant, run prove.py wheels --relock.")


def install(target: Target, wheels: list[Path], kit: Path) -> None:
    folder = kit / target.site_packages
    run(*PIP, "install", *target.pip_options, "--no-index", "--no-compile", "--target", folder, *wheels)
