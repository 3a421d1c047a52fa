"""The lock's algebra, without the masks, which cancel."""

import itertools
from collections import Counter
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardgate_gate.secret import derive, stream
from wardgate_gate.totals import lock as lock_module
from wardgate_gate.totals.lock import PRIME, Lock, Locks

TESTS = ("k or more", "none or k", "none", "several sites")


def should_open(test, counts, k):
    capped = sum(min(count, k - 2) for count in counts)
    return {
        "k or more": capped >= k,
        "none or k": capped == 0 or capped >= k,
        "none": capped == 0,
        "several sites": sum(count > 0 for count in counts) >= 3,
    }[test]


@given(
    st.lists(st.lists(st.sampled_from([0, 0, 1, 2, 3, 15, 10**6]), min_size=4, max_size=4), min_size=3),
    st.integers(3, 20),
)
def test_a_key_is_recovered_exactly_where_its_count_passes(counts, k):
    locks, shared = Locks([Lock.for_test(test, k) for test in TESTS]), partial(stream, derive(b"secret", k))
    closed = [locks.close(np.array(own), np.array(own), shared, first=site == 0) for site, own in enumerate(counts)]
    opened, keys, _ = locks.open(sum(rows for rows, _ in closed) % np.uint64(PRIME))
    expected = [should_open(test, column, k) for test, column in zip(TESTS, zip(*counts, strict=True), strict=True)]
    assert opened.tolist() == expected
    assert (keys == closed[0][1]).all(axis=1).tolist() == expected


def test_a_group_at_one_hospital_never_opens():
    locks, shared = Locks([Lock.for_test("k or more", 11)]), partial(stream, bytes(32))
    total = sum(locks.close(np.array([n]), np.array([n]), shared, first=n > 0)[0] for n in (5000, 0, 0)) % np.uint64(
        PRIME
    )
    assert not locks.open(total)[0].any()


def views(lock, total, prime):
    """How often the coordinator sees each set of rows, together with each key, over every possible group secret."""
    rows, forbidden = Locks([lock]).rows, lock.threshold
    orders = [(*order, 0)[:rows] for order in itertools.permutations(range(forbidden))]
    factors, shares = (itertools.product(range(size), repeat=rows) for size in (prime - 1, prime))
    secrets = np.array(list(itertools.product(orders, factors, shares)), np.uint64)
    # One copy of the lock for each secret. The rows that open at zero come after all the others.
    parts = [part[:, which] for part in secrets.swapaxes(0, 1) for which in (slice(forbidden), slice(forbidden, None))]
    words = np.concatenate([*(part.ravel() for part in parts), np.zeros(len(secrets), np.uint64)])
    totals = np.full(len(secrets), total)
    sent, keys = Locks([lock] * len(secrets), prime).close(totals, totals, lambda _: words, first=True)
    by_secret = np.hstack([part.reshape(len(secrets), -1) for part in np.split(sent, [forbidden * len(secrets)])])
    return Counter(zip(map(bytes, by_secret.astype(np.uint8)), keys[:, 0].tolist(), strict=True))


@pytest.mark.parametrize(
    ("lock", "prime", "closed", "opens"), [(Lock(3, 3), 5, (0, 1, 2), 3), (Lock(2, 2, opens_at_zero=True), 3, (1,), 2)]
)
def test_all_totals_under_k_look_alike_and_say_nothing_of_the_key(monkeypatch, lock, prime, closed, opens):
    monkeypatch.setattr(lock_module, "KEY_ELEMENTS", 1)
    monkeypatch.setattr(lock_module, "ROW", 2)
    monkeypatch.setattr(Locks, "_pad", lambda *_: np.uint64(0))  # as it is once the coordinator has taken it off
    first, *others = (views(lock, total, prime) for total in closed)
    assert all(other == first for other in others)
    rows = {view for view, _ in first}
    assert len(first) == len(rows) * prime and len(set(first.values())) == 1
    opened = views(lock, opens, prime)
    assert len(opened) == len({view for view, _ in opened})
