"""The files that commit b2b3a76 wrote, and what is read from them for comparison with expected.json."""

import csv
import hashlib
import tarfile
from collections import Counter
from functools import cache
from pathlib import Path

from wardgate.workspace import Workspace

FILES = Path(__file__).parent / "files"
# Encrypted rows do not compress, but a workspace's snapshots share most of them. Unlike a zip, this holds them once.
ARCHIVE = "workspaces.tar.xz"
PERSON, PASSPHRASE = "analyst", "four quite unrelated words"


@cache
def _archived():
    with tarfile.open(FILES / ARCHIVE) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


def unpack(name, folder):
    """A copy of a stored workspace, such as "mid-study/Northgate", or of the backup."""
    for member, data in _archived().items():
        if Path(member).is_relative_to(name):
            (folder / member).parent.mkdir(parents=True, exist_ok=True)
            (folder / member).write_bytes(data)
    return folder / name


def open_workspace(folder, host):
    return Workspace.open(folder, PERSON, PASSPHRASE, host=host)


def read_statuses(workspace):
    fields = {"study", "role", "title", "version", "coordinator", "exchange", "stage", "code", "sent_code"}
    return [
        status.model_dump(include=fields)
        | {"sites": {line.site: [line.state, list(line.replied)] for line in status.sites}}
        for status in workspace.studies()
    ]


def count_events(entries):
    return dict(Counter(entry.event for entry in entries))


def read_releases(workspace, study):
    releases = (workspace.desk.released(study, exchange) for exchange in workspace.desk.exchanges_released(study))
    return {
        str(release.exchange): {
            "reference": release.reference,
            "sha256": hashlib.sha256(release.bundle).hexdigest(),
            "outputs": output_kinds(release.content),
        }
        for release in releases
    }


def output_kinds(content):
    return {
        f"{analysis}/{slot}": output.kind
        for analysis, reply in content.analyses.items()
        for slot, output in reply.outputs.items()
    }


def read_predictions(path):
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return {column: [float(row[column]) for row in rows] for column in rows[0]}
