"""Masking 100,000 numbers at every site and opening their total, beside Flower's SecAgg+ with as many neighbours."""

import json
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from tests.benchmarks import timing
from wardgate_gate.protection.blocks import Block, Condition
from wardgate_gate.protection.noise import Noise
from wardgate_gate.totals import masking
from wardgate_gate.totals.masking import Member, OwnSums
from wardgate_gate.totals.masks import MAX_NEIGHBOURS, neighbours, pair_key
from wardgate_gate.totals.members import Members
from wardgate_gate.totals.opening import open_total

NUMBERS = 100_000


def ours(sites, exact):
    """With `exact`, both copies and their lock, as for a regression. Otherwise the noisy one, as for a network."""
    names, values = [f"site {n:03}" for n in range(sites)], np.random.default_rng(0).uniform(-1, 1, (sites, NUMBERS))
    keys, group, patients = (
        {name: X25519PrivateKey.generate() for name in names},
        os.urandom(32),
        [Condition("all", 50)],
    )
    public = {name: key.public_key() for name, key in keys.items()}
    members = Members(commitments={name: os.urandom(32).hex() for name in names}, dealer=names[0], repeat=1, k=11)
    parts = {}
    with timing.stopwatch() as cost:
        for name, sums in zip(names, values, strict=True):
            pairs = {other: pair_key(keys[name].exchange(public[other]), group) for other in neighbours(names, name)}
            masking._form.cache_clear()  # live sites do not share it
            block = Block(
                name="sums", sums=sums, sensitivity=1.0, rests_on=patients, grows_with=(), exact=sums, exact_if=patients
            )
            own, member = OwnSums.of([block], (), sites, exact=exact), Member(name, members, group, pairs, "task", 50)
            parts[name] = member.mask(own, ["sums"], Noise(os.urandom(32), 1), "sums")
        opened = open_total(members, parts)
    assert np.allclose(opened.values, values.sum(axis=0), atol=1e-6 if exact else 7)
    return cost


def flower(sites):
    python, program = os.environ.get("FLOWER_PYTHON", sys.executable), Path(__file__).with_name("masking_flower.py")
    return timing.Cost(*json.loads(timing.run(python, program, sites, NUMBERS, MAX_NEIGHBOURS)[1]))


def main(times=3):
    for sites in (10, 100):
        sides = partial(flower, sites), partial(ours, sites, False), partial(ours, sites, True)
        theirs, *costs = timing.medians(times, *sides)
        for copies, cost in zip(("with noise", "with noise and exactly"), costs, strict=True):
            work = f"Masking and opening {NUMBERS:,} numbers {copies}, {sites} sites"
            timing.show(work, cost, "Flower's SecAgg+", theirs, "5")
