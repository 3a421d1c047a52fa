import shutil
import subprocess
import sys
import zipfile

import pytest

from wardgate_gate.errors import Refusal
from wardgate_kit import checksums, desktop
from wardgate_kit.plugins import Plugins, installed_in


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "plugins"


@pytest.fixture
def plugins(folder, tmp_path, make_wheel):
    with zipfile.ZipFile(make_wheel("wardgate", method="peal")) as archive:
        archive.extractall(tmp_path / "site")
    plugins = Plugins(folder, tmp_path / "site")
    plugins.add([make_wheel("first", method="first", needs=["wardgate"])])
    return plugins


def test_a_plugin_is_replaced_and_removed_without_a_trace(plugins, folder, make_wheel):
    plugins.add([make_wheel("first", "2.0", files={"renamed.py": ""}, needs=["helper"]), make_wheel("helper")])
    assert {name: one.version for name, one in installed_in(folder).items()} == {"first": "2.0", "helper": "1.0"}
    assert not (folder / "first").exists()
    with pytest.raises(Refusal, match="first needs helper"):
        plugins.remove("helper")
    plugins.remove("First")
    plugins.remove("helper")
    assert not any(folder.iterdir())
    with pytest.raises(Refusal, match="No outside package"):
        plugins.remove("wardgate")


@pytest.mark.parametrize(
    ("name", "wheel", "message"),
    [
        ("wardgate", {"version": "9"}, "part of the kit"),
        ("other", {"called": "wardgate"}, "part of the kit"),
        ("other", {"method": "peal"}, "already a method called peal"),
        ("other", {"tag": "cp27-cp27m-win32"}, "another system"),
        ("other", {"files": {"first/__init__.py": ""}}, "overwrite another plugin"),
        ("other", {"files": {"../../escaped.py": ""}}, "not a sound wheel"),
        ("first", {"version": "2", "needs": ["wardgate>=2"]}, "first needs wardgate>=2"),
    ],
)
def test_a_refused_wheel_changes_nothing(plugins, tmp_path, make_wheel, name, wheel, message):
    path = make_wheel(name, **wheel)
    before = checksums.kit_hashes(tmp_path), checksums.kit_hashes(tmp_path / "plugins")
    with pytest.raises(Refusal, match=message):
        plugins.add([path])
    assert (checksums.kit_hashes(tmp_path), checksums.kit_hashes(tmp_path / "plugins")) == before


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: data.replace(b"version = ", b"version=  ")])
def test_a_damaged_wheel_is_refused(plugins, make_wheel, damage):
    wheel = make_wheel("other")
    wheel.write_bytes(damage(wheel.read_bytes()))
    with pytest.raises(Refusal, match="not a sound wheel"):
        plugins.add([wheel])


def test_verifying_names_what_is_added_changed_or_missing(tmp_path):
    for name in ("changed", "lost", "same é"):
        (tmp_path / name).write_bytes(b"1")
    checksums.write_sums(tmp_path / checksums.SUMS, checksums.kit_hashes(tmp_path))
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "--quiet", "--check", checksums.SUMS], cwd=tmp_path, check=True)
    (tmp_path / "changed").write_bytes(b"2")
    (tmp_path / "lost").rename(tmp_path / "new")
    assert checksums.differences(tmp_path) == ["changed: changed", "missing: lost", "added: new"]


@pytest.mark.skipif(sys.platform != "linux", reason="it would change this account's real menu")
def test_registering_quotes_the_kits_folder_and_can_be_undone(tmp_path, monkeypatch):
    from wardgate_gate.trust.bundle import BUNDLE_SUFFIX
    from wardgate_gate.trust.identity import CARD_SUFFIX

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    desktop.Desktop().register(tmp_path / "100% $kit")
    entry, types = tmp_path / "applications/wardgate.desktop", tmp_path / "mime/packages/wardgate.xml"
    assert rf'Exec="{tmp_path}/100%% \\$kit/wardgate-window" %f' in entry.read_text("utf-8")
    assert all(f'"*{suffix}"' in types.read_text("utf-8") for suffix in (BUNDLE_SUFFIX, CARD_SUFFIX))
    desktop.Desktop().unregister()
    assert not entry.exists() and not types.exists()
