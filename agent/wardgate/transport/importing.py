"""Import all that is new for this workspace, from files and folders."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from wardgate.display.wording import grouped, listed
from wardgate.progress import Progress, silent
from wardgate.rounds.messages import Late, Received, Stale
from wardgate.system.files import plain_errors, read_file
from wardgate.transport.unpacking import MAX_BYTES, SUFFIXES, bundles_in
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.bundle import BUNDLE_SUFFIX, NotForUs, Opened
from wardgate_gate.trust.disk import long_path


@dataclass
class Imported:
    new: list[Received] = field(default_factory=list)
    known: list[Received] = field(default_factory=list)  # imported before
    refused: list[tuple[Path, str]] = field(default_factory=list)
    passed_over: list[tuple[Path, str]] = field(default_factory=list)  # stale or for others, and so no fault
    late: list[str] = field(default_factory=list)  # why, for those passed over that the coordinator should hear of

    @property
    def studies(self) -> set[str]:
        return {bundle.study for bundle in (*self.new, *self.known)}

    def problems(self) -> list[str]:
        """Each reason for a refusal once, after the files that it is about."""
        reasons = grouped((why, path.name) for path, why in self.refused)
        return [f"{listed(dict.fromkeys(names), 3)}: {why}" for why, names in reasons.items()]


def import_paths(workspace: Workspace, paths: Iterable[Path], progress: Progress = silent) -> Imported:
    """Each bundle is imported or refused by itself. A file that was named is refused if nothing in it is of use."""
    named = list(paths)
    files = list(dict.fromkeys(file for path in named for file in _files(path)))
    importer = _Importer(workspace)
    for number, file in enumerate(files):
        progress("Reading bundles", number / len(files))
        importer.read(file, is_named=file in named)
    importer.receive_new()
    return importer.outcome(named)


class _Importer:
    """New bundles wait until all the files are read, so that they can be taken in the order of their exchanges."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._imported = Imported()
        self._waiting: list[tuple[Path, Opened]] = []
        self._useful: set[Path] = set()
        self._late: dict[str, str] = {}  # site → why its bundle came too late

    def read(self, file: Path, *, is_named: bool) -> None:
        bundles: list[bytes] = []
        with self._noting_refusal(file):
            bundles = bundles_in(file.name, read_file(file, MAX_BYTES, "bundle"))
            if is_named and not bundles:
                raise Refusal(f"It holds no Wardgate bundle. Choose a {BUNDLE_SUFFIX} file, or the saved email or zip.")
        for bundle in bundles:
            with self._noting_refusal(file):
                opened = self._workspace.verify(bundle)
                if self._workspace.was_imported(opened.reference):
                    self._receive(file, opened)
                else:
                    self._waiting.append((file, opened))

    def receive_new(self) -> None:
        self._waiting.sort(key=lambda waiting: (waiting[1].header.exchange, waiting[1].header.kind == "notice"))
        for file, opened in self._waiting:
            with self._noting_refusal(file):
                self._receive(file, opened)

    def outcome(self, named: Iterable[Path]) -> Imported:
        imported = self._imported
        useless = set(named) - self._useful - {file for file, _ in imported.refused}
        imported.refused += {file: why for file, why in imported.passed_over if file in useless}.items()
        told = {why for _, why in imported.refused}
        imported.late = [why for why in self._late.values() if why not in told]
        return imported

    def _receive(self, file: Path, opened: Opened) -> None:
        try:
            received = self._workspace.receive(opened)
        except Late as refusal:
            self._late[opened.sender.name] = str(refusal)
            raise
        self._useful.add(file)
        if received.is_new:
            self._imported.new.append(received)
            self._late.pop(received.sender, None)  # it has caught up
        else:
            self._imported.known.append(received)

    @contextmanager
    def _noting_refusal(self, file: Path) -> Iterator[None]:
        try:
            yield
        except (Stale, NotForUs) as refusal:
            self._imported.passed_over.append((file, str(refusal)))
        except Refusal as refusal:
            self._imported.refused.append((file, str(refusal)))


def _files(path: Path) -> Iterator[Path]:
    with plain_errors("read", path):
        if not long_path(path).is_dir():
            yield path
            return
        next(long_path(path).iterdir(), None)  # os.walk would pass over a folder that cannot be read
        for folder, folders, names in os.walk(long_path(path)):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "$")))
            for file in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
                if file.suffix.lower() in SUFFIXES and long_path(file).is_file():
                    yield file
