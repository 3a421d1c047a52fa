import gc
import os
import sys
from pathlib import Path

import pytest

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# Tests run in parallel, so each process keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Container images often forbid bytecode, and then each of hundreds of workers compiles Wardgate again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_configure(config):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries that load here stay to the end, so searching them for garbage is wasted."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def failure_log_outside_the_home_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = os.environ["LOCALAPPDATA"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data sets are not beside this checkout, in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def host():
    """One set of workers for all tests, so that torch and LightGBM load once."""
    from wardgate.methods.host import Host

    with Host() as host:
        yield host


@pytest.fixture
def site():
    from tests.support.sites import GatedSite

    with GatedSite() as site:
        yield site
