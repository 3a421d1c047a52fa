"""Import all that is new for this workspace, from files and folders."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from wardgate.files import plain_errors, read_file
from wardgate.progress import Progress, silent
from wardgate.report.wording import grouped, listed
from wardgate.rounds.messages import Late, Received, Stale
from wardgate.transport.unpacking import MOST_BYTES, SUFFIXES, bundles_in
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
        return {one.study for one in (*self.new, *self.known)}

    def problems(self) -> list[str]:
        """Each reason for a refusal once, after the files that it is about."""
        reasons = grouped((why, path.name) for path, why in self.refused)
        return [f"{listed(dict.fromkeys(names), 3)}: {why}" for why, names in reasons.items()]


def import_paths(workspace: Workspace, paths: Iterable[Path], progress: Progress = silent) -> Imported:
    """Each bundle is imported or refused by itself. A file that was named is refused if nothing in it is of use."""
    named = list(paths)
    files = list(dict.fromkeys(file for path in named for file in _files(path)))
    imported, useful, waiting = Imported(), set[Path](), list[tuple[Path, Opened]]()
    late: dict[str, str] = {}  # by site

    def attempt(file: Path, bundle: bytes | Opened) -> None:
        try:
            opened = workspace.verify(bundle) if isinstance(bundle, bytes) else bundle
            if opened is not bundle and not workspace.was_imported(opened.reference):
                return waiting.append((file, opened))  # until all are known, and can be taken in order
            received = workspace.receive(opened)
            (imported.new if received.is_new else imported.known).append(received)
            useful.add(file)
            if received.is_new:
                late.pop(received.sender, None)  # it has caught up
        except (Stale, NotForUs) as refusal:
            imported.passed_over.append((file, str(refusal)))
            if isinstance(refusal, Late):
                late[opened.sender.name] = str(refusal)
        except Refusal as refusal:
            imported.refused.append((file, str(refusal)))
        return None

    for number, file in enumerate(files):
        progress("Reading bundles", number / len(files))
        try:
            bundles = bundles_in(file.name, read_file(file, MOST_BYTES, "bundle"))
            if not bundles and file in named:
                raise Refusal(f"It holds no Wardgate bundle. Choose a {BUNDLE_SUFFIX} file, or the saved email or zip.")
        except Refusal as refusal:
            imported.refused.append((file, str(refusal)))
            continue
        for bundle in bundles:
            attempt(file, bundle)
    waiting.sort(key=lambda one: (one[1].header.exchange, one[1].header.kind == "notice"))
    for file, opened in waiting:
        attempt(file, opened)
    useless = set(named) - useful - {file for file, _ in imported.refused}
    imported.refused += dict(one for one in imported.passed_over if one[0] in useless).items()
    told = {why for _, why in imported.refused}
    imported.late = [why for why in late.values() if why not in told]
    return imported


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
