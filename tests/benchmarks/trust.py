"""Bundles, the store and the ledger at their largest."""

import tempfile
from pathlib import Path

from tests.benchmarks import timing
from wardgate_gate.trust.bundle import open_bundle
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.sealing import seal
from wardgate_gate.trust.store import Store

PASSPHRASE = "only for this benchmark"


def bundles():
    sites = [Identity.generate(f"site {number}") for number in range(500)]
    cards = [site.card for site in sites]
    with timing.stopwatch() as cost:
        sealed = seal(sites[0], cards, b"task", kind="task", study="s", study_hash="h", exchange=1)
        for site in sites:
            open_bundle(sealed.data, [site], cards[:1])
    timing.show("Seal a bundle for 500 recipients, and open it at each", cost)


def ledger_of(folder, entries):
    with Store.create(folder, "analyst", PASSPHRASE) as store:
        ledger = Ledger(store, Identity.generate("site"))
        with timing.stopwatch() as appending, store.transaction():
            for number in range(entries):
                ledger.append("released", study="s", exchange=number)
        return appending, timing.timed(ledger.verify)[0], unlocking(folder)


def unlocking(folder):
    with timing.stopwatch() as cost:
        Store.open(folder, None, PASSPHRASE).close()
    return cost


def large_value(folder, size=2_200_000_000):
    with Store.create(folder, "analyst", PASSPHRASE) as store, timing.stopwatch() as cost:
        store.put("cohort", "", bytes(size))
        assert len(store.get("cohort")) == size
    timing.show(f"Store a cohort of {size / 1e9} GB, and read it back", cost)
    timing.show("Unlock that workspace", unlocking(folder))


def main():
    bundles()
    with tempfile.TemporaryDirectory() as folder:
        costs = [ledger_of(Path(folder, str(entries)), entries) for entries in (10_000, 100_000)]
        for work, small, large in zip(("Append", "Verify", "Unlock a workspace with"), *costs, strict=True):
            timing.show(f"{work} 100,000 ledger entries", large, "10,000", small, "0.1")
        large_value(Path(folder, "large"))
