import pytest

from tests.gate.trust.helpers import PASSPHRASE
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.store import Store


@pytest.fixture(scope="session")
def coordinator():
    return Identity.generate("Coordinating Centre")


@pytest.fixture(scope="session")
def site():
    return Identity.generate("Northern General Hospital")


@pytest.fixture(scope="session")
def stranger():
    return Identity.generate("Coordinating Centre")


@pytest.fixture
def store(tmp_path):
    with Store.create(tmp_path / "workspace", "analyst", PASSPHRASE, rehearsal=True) as store:
        yield store
