"""Install outside plugins from wheels, with no network, and without running any of their code."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import Distribution, distributions
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.sources import WheelFile
from packaging.tags import sys_tags
from packaging.utils import canonicalize_name, parse_wheel_filename

from wardgate_gate.errors import Refusal
from wardgate_kit.requirements import unmet

MAX_BYTES = 2 * 10**9


def installed_in(folder: Path) -> dict[str, Distribution]:
    return {canonicalize_name(one.name): one for one in distributions(path=[str(folder)])}


class Plugins:
    def __init__(self, folder: Path, site_packages: Path) -> None:
        self._folder, self._own = folder, installed_in(site_packages)

    def add(self, wheels: Sequence[Path]) -> None:
        """A wheel replaces any other version of its package."""
        with self._changing() as staged:
            for wheel in wheels:
                try:
                    self._install(wheel, staged)
                except FileExistsError:
                    raise Refusal(
                        f"{wheel.name} would overwrite another plugin's file. Remove that one first."
                    ) from None
                except (ValueError, KeyError, zipfile.BadZipFile, InstallerError):
                    raise Refusal(f"{wheel.name} is not a sound wheel. Copy it again, under its own name.") from None

    def remove(self, package: str) -> None:
        present = installed_in(self._folder)
        if (name := canonicalize_name(package)) not in present:
            raise Refusal(f"No outside package is called {package!r}. Installed: {', '.join(present) or 'none'}.")
        with self._changing() as staged:
            _uninstall(name, staged)

    def _install(self, wheel: Path, staged: Path) -> None:
        name, _, _, tags = parse_wheel_filename(wheel.name)
        if tags.isdisjoint(sys_tags()):
            raise Refusal(f"{wheel.name} is for another system or Python. Ask for one that suits {next(sys_tags())}.")
        with zipfile.ZipFile(wheel) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise Refusal(
                    f"{wheel.name} unpacks to over {MAX_BYTES // 10**9} GB. Ask its author for a smaller one."
                )
            source = WheelFile(archive)
            source.validate_record()
            _uninstall(name, staged)
            # Its commands and headers have no use in a kit, and are thrown away.
            places = dict.fromkeys(("scripts", "headers", "data"), str(staged.with_name(f"unused-{name}")))
            places |= dict.fromkeys(("purelib", "platlib"), str(staged))
            installer.install(source, SchemeDictionaryDestination(places, "python", "posix"), {})
        # Wardgate trusts a method by its package's name, so go by the name inside, and not the file's.
        if taken := sorted(installed_in(staged).keys() & self._own.keys()):
            raise Refusal(f"{taken[0]} is part of the kit, and cannot be replaced. Leave out {wheel.name}.")

    @contextmanager
    def _changing(self) -> Iterator[Path]:
        """Work on a copy, so that a refusal changes nothing."""
        with tempfile.TemporaryDirectory(dir=self._folder.parent, ignore_cleanup_errors=True) as work:
            staged = Path(work, "staged")
            self._folder.mkdir(exist_ok=True)
            shutil.copytree(self._folder, staged)
            yield staged
            self._check(list(installed_in(staged).values()))
            self._folder.rename(Path(work, "old"))
            # A copy, because a temporary folder's files are for its owner alone on Windows.
            shutil.copytree(staged, self._folder)

    def _check(self, outside: list[Distribution]) -> None:
        every = [*self._own.values(), *outside]
        if lacking := unmet(every):
            raise Refusal(f"Nothing was changed, because {'; '.join(lacking)}. Add or keep those wheels too.")
        methods = [point.name for one in every for point in one.entry_points.select(group="wardgate")]
        if twice := [method for method in methods if methods.count(method) > 1]:
            raise Refusal(f"Nothing was changed: there is already a method called {twice[0]}. Tell the author.")


def _uninstall(name: str, folder: Path) -> None:
    if not (present := installed_in(folder).get(name)):
        return
    for path in [Path(file.locate()).resolve() for file in present.files or ()]:
        if path.is_relative_to(folder.resolve()):
            path.unlink(missing_ok=True)
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
