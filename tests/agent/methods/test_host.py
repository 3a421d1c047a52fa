import importlib.util
import py_compile
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.plugins import install_plugin
from wardgate.methods import catalogue
from wardgate.methods.contract import Nothing
from wardgate.methods.host import MethodError
from wardgate.methods.messages import Planned
from wardgate.methods.steps import Setting
from wardgate.progress import Cancelled
from wardgate.study.design import Design
from wardgate.system.failures import log_path
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.variables import Number

SOURCE = """
import os, pathlib, socket, sys, time
from wardgate import api
pathlib.Path({marker!r}).touch()

class Outside(api.Method):
    "About the method."
    title = " ".join(sorted({{"PySide6", "torch", "lightgbm"}} & set(sys.modules))) or "Alone"
    Options = api.Nothing

    @classmethod
    def warm_up(cls, options):
        {action}

@api.hookimpl
def wardgate_method():
    return Outside
"""


@pytest.fixture
def workspace(tmp_path):
    with Workspace.create(tmp_path / "site", "site", "admin", "a long passphrase", rehearsal_seed=b"1") as workspace:
        yield workspace


@pytest.fixture
def install(tmp_path, monkeypatch, workspace):
    def install(action="print('noise')", approve=True):
        source = SOURCE.format(marker=str(tmp_path / "imported"), action=action)
        code = install_plugin(tmp_path, monkeypatch, "outside", source)
        if approve:
            workspace.methods.approve("outside", catalogue.find("outside").hash())
        return code

    return install


def test_an_outside_plugin_is_not_imported_before_it_is_approved(workspace, install, tmp_path):
    install(approve=False)
    with pytest.raises(Refusal, match="not approved"):
        workspace.methods.describe("outside")
    with pytest.raises(Refusal, match="do not have that hash"):
        workspace.methods.approve("outside", "0" * 64)
    assert not (tmp_path / "imported").exists()

    workspace.methods.approve("outside", catalogue.find("outside").hash())
    assert workspace.methods.describe("outside").title == "Alone"
    assert workspace.ledger.entries()[-1].event == "plugin approved"
    workspace.methods.revoke("outside")
    with pytest.raises(Refusal, match="not approved"):
        workspace.methods.describe("outside")


@pytest.mark.parametrize("name", ["__init__.py", "added.py"])
def test_a_changed_or_added_file_needs_approval_again(workspace, install, name):
    install().with_name(name).write_text("changed = True", encoding="utf-8")
    with pytest.raises(Refusal, match="has changed"):
        workspace.methods.describe("outside")


def test_bytecode_beside_the_approved_source_is_not_run(workspace, install, tmp_path):
    code = install()
    (other := tmp_path / "other.py").write_text("raise SystemExit", encoding="utf-8")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(other, importlib.util.cache_from_source(code), invalidation_mode=unchecked)
    assert workspace.methods.describe("outside").title == "Alone"


def test_what_a_method_prints_does_not_disturb_its_answer(workspace, install):
    install()
    assert workspace.methods.call("outside", Nothing, "warm_up", {}) == Nothing()


def test_a_worker_cannot_make_a_socket(workspace, install):
    install("socket.socket()")
    with pytest.raises(MethodError, match="tried to use the network"):
        workspace.methods.call("outside", Nothing, "warm_up", {})


def test_a_worker_that_dies_is_replaced(workspace, install):
    install("os._exit(1)")
    with pytest.raises(Refusal, match="ended unexpectedly, with status 0x1"):
        workspace.methods.call("outside", Nothing, "warm_up", {})
    assert workspace.methods.describe("outside").about == "About the method."


@pytest.mark.parametrize(
    ("setting", "value", "action", "limit"),
    [
        ("WARDGATE_STEP_GB", "0.25", "held = b'x' * 300_000_000; time.sleep(600)", "0.25 GB of memory"),
        ("WARDGATE_STEP_GB", "4", "bytes(1 << 60)", "4 GB of memory"),
        ("WARDGATE_STEP_MINUTES", "0.02", "time.sleep(600)", "0.02 minutes"),
    ],
)
def test_a_step_is_stopped_at_its_limit(workspace, install, monkeypatch, setting, value, action, limit):
    install(action)
    monkeypatch.setenv(setting, value)
    with pytest.raises(MethodError, match=f"limit of {limit}.*{setting}"):
        workspace.methods.call("outside", Nothing, "warm_up", {})
    monkeypatch.setenv(setting, "plenty")
    with pytest.raises(Refusal, match="must be a number"):
        workspace.methods.describe("outside")


@pytest.mark.parametrize("library", ["numpy", "heavy"])
def test_a_library_that_does_not_load_is_named_and_not_blamed_on_memory(workspace, install, tmp_path, library):
    """numpy is needed before the worker can answer at all, and a method imports its own libraries later."""
    install("import heavy")
    (tmp_path / f"{library}.py").write_text(f"raise OSError('A policy has blocked {library}.dll')", encoding="utf-8")
    with pytest.raises(Refusal, match="could not load one of its libraries") as refusal:
        workspace.methods.call("outside", Nothing, "warm_up", {})
    assert not isinstance(refusal.value, MethodError)  # or the site would sit out of the analysis
    assert f"blocked {library}.dll" in log_path().read_text(encoding="utf-8")


def test_a_busy_worker_ends_when_the_app_is_killed(install, tmp_path):
    busy = tmp_path / "busy"
    install(f"pathlib.Path({str(busy)!r}).touch()\n        while True: time.sleep(0.001)", approve=False)
    script = (
        "import sys; from wardgate.methods.host import Host; Host().call('outside', sys.argv[1:], None, 'warm_up', {})"
    )
    with subprocess.Popen([sys.executable, "-c", script, catalogue.find("outside").hash()]) as app:
        while not busy.exists():
            assert app.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(app.pid).children(recursive=True)
        app.kill()

    def still_busy():
        with suppress(psutil.NoSuchProcess):
            return [one for one in workers if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]

    deadline = time.monotonic() + 30
    while still_busy() and time.monotonic() < deadline:
        time.sleep(0.05)
    for survivor in (survivors := still_busy() or []):
        survivor.kill()
    assert workers and not survivors


def test_cancelling_ends_the_step(workspace, install):
    install("time.sleep(600)")
    workspace.methods.describe("outside")
    threading.Timer(0.5, workspace.methods.host.cancel).start()
    with pytest.raises(Cancelled):
        workspace.methods.call("outside", Nothing, "warm_up", {})
    assert workspace.methods.describe("outside").title == "Alone"


def test_a_plan_is_worked_out_once_for_each_distinct_request(host):
    def plan(*names):
        design = Design(variables={name: Number(range=(0, 1)) for name in names}, sites=("a",))
        return host.call("describe", (), Planned, "plan", Setting("table", {}, design))

    first = plan("age")
    assert plan("age") == first
    assert plan("age") is plan("age")
    assert plan("age", "weight").plan != first.plan


def test_a_misspelt_method_gets_the_nearest_name(workspace):
    with pytest.raises(Refusal, match="Did you mean 'fedavg'"):
        workspace.methods.describe("fedavrg")
