import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest

from tests.support.scanner import held
from wardgate.system.files import file_name, read_file, require_new, temporary_folder, write_file
from wardgate_gate.errors import Refusal
from wardgate_gate.trust import disk


@pytest.mark.parametrize("name", ["St. Mary's (East)", "Guy’s & St Thomas’", "दिल्ली", "東京", "a" * 100])
def test_an_ordinary_site_name_is_its_own_file_name(name):
    assert file_name(name, dots=True) == name


def test_awkward_names_become_distinct_files_that_any_system_can_hold(tmp_path):
    names = [
        "..",
        ".a",
        "a.",
        "a/b",
        "a\\b",
        "a:b",
        "CON",
        "nul.txt",
        "aux .x",
        "-x",
        "a\u202eb",
        "東" * 200,
        "東" * 199,
    ]
    safe = [file_name(name, dots=True) for name in names]
    assert len(set(safe)) == len(names) and not set("".join(safe)) & set("./\\:\u202e") and not set(safe) & set(names)
    for one in safe:
        (tmp_path / f"{one}.{one}.not-gated.wgmodel").touch()
    assert "." not in file_name("risk.North")


def test_a_file_that_a_virus_scanner_holds_is_waited_for(tmp_path, monkeypatch):
    path = write_file(tmp_path / "report.html", b"old")
    with held(path, monkeypatch):
        write_file(path, b"new", verify=True)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"new", [path])


def test_a_file_that_stays_held_is_refused_and_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "HELD_FILE_WAIT_SECONDS", 0.1)
    path = write_file(tmp_path / "report.html", b"old")
    with held(path, monkeypatch, seconds=60), pytest.raises(Refusal, match="Could not write"):
        write_file(path, b"new")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


@pytest.mark.parametrize(("seconds", "removed"), [(0.2, True), (60, False)])
def test_a_held_file_in_a_temporary_folder_fails_no_finished_work(tmp_path, monkeypatch, seconds, removed):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(disk, "HELD_FILE_WAIT_SECONDS", 5 if removed else 0.1)
    with ExitStack() as scanner:
        with temporary_folder() as folder:
            scanner.enter_context(held(write_file(folder / "site" / "workspace.db", b""), monkeypatch, seconds))
        assert folder.exists() != removed


def test_a_killed_process_leaves_its_temporary_folder_only_until_the_next(tmp_path, monkeypatch):
    script = "import os, wardgate.system.files as f\nwith f.temporary_folder() as t: (t / 'db').touch(); os._exit(9)"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}, check=False)
    (left,) = tmp_path.iterdir()
    elsewhere = write_file(tmp_path / "other" / "x", b"").rename(
        tmp_path / "wardgate-000000-999999999-00000000.partial"
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with temporary_folder() as first, temporary_folder():
        assert first.exists() and elsewhere.exists() and not left.exists()


def test_a_path_of_over_260_characters(tmp_path):
    path = tmp_path.joinpath(*["Research and Development " * 2 + "folder"] * 6, "reply.wgbundle")
    assert read_file(write_file(require_new(path), b"data", verify=True), 100, "bundle") == b"data"
    assert disk.extended_form(r"C:\a\b") == disk.extended_form(r"\\?\C:\a\b") == r"\\?\C:\a\b"
    assert disk.extended_form(r"\\server\share\b") == r"\\?\UNC\server\share\b"
