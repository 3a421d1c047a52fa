"""A member and a coordinator written from docs/formats.md, in plain integers. Wardgate only writes the replies."""

import hashlib
import hmac
import json
import struct
from base64 import urlsafe_b64decode

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.support.cohorts import SECRET, make_cohort, masked_parts
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.variables import Category

P, K = 2**32 - 5, 11
SITES = [(30, 20, 1), (25, 9, 0), (14, 30, 3)]


def derive(key, *parts):
    return hmac.digest(key, "\0".join(map(str, parts)).encode(), "sha256")


def stream(key, size):
    return struct.unpack(
        f"<{size}Q", Cipher(algorithms.AES(key), modes.CTR((2).to_bytes(16))).encryptor().update(bytes(8 * size))
    )


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def numbers(text, code):
    data = urlsafe_b64decode(text)
    return struct.unpack(f"<{len(data) // struct.calcsize(code)}{code}", data)


def replies():
    variables = {"stage": Category(levels=("early", "late", "rare"))}
    cohorts = [make_cohort(variables, {"stage": np.repeat([0, 1, 2], counts)}) for counts in SITES]
    members, items = masked_parts(Counts(variables=("stage",)), cohorts)
    return json.loads(members.to_bytes()), {name: json.loads(item.output.to_bytes()) for name, item in items.items()}


def keys_of(rows, tests):
    thresholds = [
        2 * K,
        *({"k or more": K, "none or k": K, "none": 0, "several sites": 3, "twice k": 2 * K}[test] for test in tests),
    ]
    keys = []
    for threshold in thresholds:
        own, rows = rows[:threshold], rows[threshold:]
        is_open = own and all(a for a, *_ in own)
        keys.append([sum(b[i] * pow(a, -1, P) for a, *b in own) % P for i in range(4)] if is_open else None)
    at_zero = [number for number, test in enumerate(tests, 1) if test in ("none", "none or k")]
    guards = (key for key, test in zip(keys, ["twice k", *tests], strict=True) if test == "twice k")
    pad = iter(stream(derive(b"".join(struct.pack("<4I", *key) for key in guards), "zeros"), 5 * len(rows)))
    for number, row in zip(at_zero, rows, strict=True):
        a, *b = ((element - next(pad)) % P for element in row)
        keys[number] = keys[number] if a else b
    return [key and struct.pack("<4I", *key) for key in keys]


def test_the_coordinator_opens_a_total():
    sums = [reply["sums"] for reply in replies()[1].values()]
    *words, of_words = (
        sum(column) % 2**64 for column in zip(*(numbers(one["words"], "Q") for one in sums), strict=True)
    )
    *elements, of_elements = (
        sum(column) % P for column in zip(*(numbers(one["elements"], "I") for one in sums), strict=True)
    )
    weights = stream(derive(b"wardgate", "checksum"), max(len(words), len(elements)))
    assert sum(word * (weight | 1) for word, weight in zip(words, weights, strict=False)) % 2**64 == of_words
    assert sum(element * weight for element, weight in zip(elements, weights, strict=False)) % P == of_elements

    form = sums[0]["form"]
    network, *keys = keys_of(
        [elements[at : at + 5] for at in range(0, len(elements), 5)], [t for _, t in form["counts"]]
    )
    size, found = len(form["needs"]), []
    noisy = [
        (word - pad + 2**63) % 2**64 - 2**63
        for word, pad in zip(words, stream(derive(network, "noisy"), size), strict=False)
    ]
    for block, needs in enumerate(form["needs"]):
        is_open = all(keys[count] for count in needs)
        pad = is_open and stream(derive(network + b"".join(keys[count] for count in needs), "exact", block), 1)[0]
        found.append((words[size + block] - pad) % 2**64 if is_open else None)
    assert found == [132, 59, None, 0]
    assert np.allclose(noisy, [132, 59, 4, 0], atol=8)


def test_a_members_masks_are_as_specified():
    members, sent = replies()
    name = "site 0001"
    reply, members_hash = sent[name], hashlib.sha256(compact(members)).hexdigest()
    purpose = f"1 question\0analysis\0slot\0{hashlib.sha256(compact(reply['of'])).hexdigest()}"
    form_hash = hashlib.sha256(compact(sent["site 0000"]["sums"]["form"])).hexdigest()
    assert (reply["sums"]["form"], reply["sums"]["form_hash"]) == (None, form_hash)
    label = hashlib.sha256(f"{members_hash}\0{purpose}\0{form_hash}".encode()).hexdigest()
    words = list(numbers(reply["sums"]["words"], "Q"))
    for other in set(sent) - {name}:
        mask = stream(derive(derive(SECRET, *sorted((name, other))), "mask", f"task {label}"), len(words))
        words = [(word - part if name < other else word + part) % 2**64 for word, part in zip(words, mask, strict=True)]
    assert words[4:8] == [34, 9, 0, 0]
