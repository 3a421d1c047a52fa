import importlib.util
import py_compile
import threading

import pytest

from tests.support.plugins import install_plugin
from wardgate.methods import catalogue
from wardgate.methods.contract import Nothing
from wardgate.methods.design import Design
from wardgate.methods.host import MethodError
from wardgate.methods.messages import Planned
from wardgate.methods.steps import Setting
from wardgate.progress import Cancelled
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
    def warm_up(cls):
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
    assert workspace.methods.call("outside", Nothing, "warm_up") == Nothing()


def test_a_worker_cannot_make_a_socket(workspace, install):
    install("socket.socket()")
    with pytest.raises(MethodError, match="tried to use the network"):
        workspace.methods.call("outside", Nothing, "warm_up")


def test_a_worker_that_dies_is_replaced(workspace, install):
    install("os._exit(1)")
    with pytest.raises(Refusal, match="ended unexpectedly"):
        workspace.methods.call("outside", Nothing, "warm_up")
    assert workspace.methods.describe("outside").about == "About the method."


def test_cancelling_ends_the_step(workspace, install):
    install("time.sleep(600)")
    workspace.methods.describe("outside")
    threading.Timer(0.5, workspace.methods.host.cancel).start()
    with pytest.raises(Cancelled):
        workspace.methods.call("outside", Nothing, "warm_up")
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
