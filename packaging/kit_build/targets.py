"""All that differs between the kits."""

import platform
import sys
from dataclasses import dataclass

PYTHON = "3.11"
_MKL, _INTEL_OPENMP = "onemkl-license==2026.2.0", "intel-openmp==2026.3.1"


@dataclass(frozen=True)
class Target:
    name: str
    sys_platform: str
    system: str
    machine: str
    wheel_platforms: tuple[str, ...]
    conda_platform: str
    conda_system: tuple[str, str]  # the oldest system that it must run on
    conda_extras: tuple[str, ...]  # what the wheels expect of the system, and a desktop may lack
    inside_torch: tuple[str, ...] = ()  # Intel's wheels of what PyTorch has built in, fetched for their notices alone
    python: str = f"python/bin/python{PYTHON}"
    library: str = f"python/lib/python{PYTHON}"
    extensions: str = f"python/lib/python{PYTHON}/lib-dynload"

    @property
    def site_packages(self) -> str:
        return f"{self.library}/site-packages"

    @property
    def is_windows(self) -> bool:
        return self.sys_platform == "win32"

    @property
    def is_this_machine(self) -> bool:
        return (sys.platform, platform.machine()) == (self.sys_platform, self.machine)

    @property
    def markers(self) -> dict[str, str]:
        return {
            "sys_platform": self.sys_platform,
            "platform_system": self.system,
            "platform_machine": self.machine,
            "os_name": "nt" if self.is_windows else "posix",
            "python_version": PYTHON,
            "python_full_version": f"{PYTHON}.0",
            "extra": "",
        }

    @property
    def pip_options(self) -> list[str]:
        """pip never resolves anything, because it would do so for this machine, and could choose CUDA."""
        platforms = [f"--platform={one}" for one in self.wheel_platforms]
        return ["--no-deps", "--only-binary=:all:", f"--python-version={PYTHON}", *platforms]


LINUX = Target(
    "linux-x86_64",
    "linux",
    "Linux",
    "x86_64",
    (*(f"manylinux_2_{minor}_x86_64" for minor in range(34, 16, -1)), "manylinux2014_x86_64"),
    "linux-64",
    ("CONDA_OVERRIDE_GLIBC", "2.34"),
    ("libgomp", "xcb-util-cursor", "xcb-util-keysyms", "xcb-util-wm"),
    (_MKL,),
)
WINDOWS = Target(
    "windows-x86_64",
    "win32",
    "Windows",
    "AMD64",
    ("win_amd64",),
    "win-64",
    ("CONDA_OVERRIDE_WIN", "10"),
    ("vc14_runtime", "vcomp14"),
    (_MKL, _INTEL_OPENMP),
    python="python/python.exe",
    library="python/Lib",
    extensions="python/DLLs",
)
MACOS = Target(
    "macos-arm64",
    "darwin",
    "Darwin",
    "arm64",
    ("macosx_14_0_arm64",),
    "osx-arm64",
    ("CONDA_OVERRIDE_OSX", "14.0"),
    ("llvm-openmp",),
)
TARGETS = {target.name: target for target in (LINUX, WINDOWS, MACOS)}
