"""CPU time of bundles, the store and the ledger at their largest: python tests/benchmarks/trust.py"""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from wardgate_gate.trust.bundle import open_bundle
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.sealing import seal
from wardgate_gate.trust.store import Store

PASSPHRASE = "only for this benchmark"


@contextmanager
def timed(what, times=1):
    start = time.process_time()
    yield
    print(f"{what}: {(time.process_time() - start) / times * 1000:.2f} ms", flush=True)


def main(folder):
    sites = [Identity.generate(f"site {number}") for number in range(500)]
    cards = [site.card for site in sites]
    with timed("seal for 500 recipients"):
        sealed = seal(sites[0], cards, b"task", kind="task", study="s", study_hash="h", exchange=1)
    with timed("open it, mean over recipients", 500):
        for site in sites:
            open_bundle(sealed.data, [site], cards[:1])

    with timed("create a rehearsal workspace", 100):
        for number in range(100):
            Store.create(folder / str(number), "analyst", PASSPHRASE, rehearsal=True).close()
    Store.create(folder / "live", "analyst", PASSPHRASE).close()
    with timed("unlock a live workspace"):
        store = Store.open(folder / "live", None, PASSPHRASE)
    with store:
        ledger = Ledger(store, sites[0])
        for total in (10_000, 100_000):
            missing = total - ledger.head().count
            with timed(f"append, on the way to {total} entries", missing), store.transaction():
                for number in range(missing):
                    ledger.append("released", study="s", exchange=number)
            with timed(f"verify {total} entries"):
                ledger.verify()
        size = 2_200_000_000
        with timed("put and get 2.2 GB"):
            store.put("cohort", "", bytes(size))
            assert store.get("cohort").count(0) == size
    with timed("unlock that workspace"):
        Store.open(folder / "live", None, PASSPHRASE).close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
