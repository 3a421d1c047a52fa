"""Seeded fuzzing behind the signature, and of study and model files. Only a Refusal may be raised.

tests/gate/trust/test_fuzz.py does the same for the bytes of bundles and cards.
"""

import copy
import json
import random
import tracemalloc
from contextlib import suppress

from tests.agent.rounds.consortium import CENTRE, SEVERAL_EXCHANGES, SITES
from tests.gate.trust.helpers import mutations
from wardgate.study.file import load_study
from wardgate.study.model_file import MODEL_TYPE, parse_model
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.bundle import Opened
from wardgate_gate.trust.envelope import sign_alone

NORTH = SITES[0]
MAX_MEMORY = 50 << 20
ODD_VALUES = (None, True, -1, 0, 10**30, 1e308, float("nan"), "", "x" * 5000, [], [[]], {}, {"": {}}, [[0.5] * 3] * 2)


class UndoneError(Exception):
    pass


def altered_json(data, count):
    """Copies with one value replaced, dropped or repeated, and then with bytes changed."""
    rng, whole = random.Random(0), json.loads(data)
    for _ in range(count):
        node = changed = copy.deepcopy(whole)
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (node[key] and isinstance(node[key], dict | list)) or rng.random() < 0.15:
                break
            node = node[key]
        if (choice := rng.random()) < 0.2:
            del node[key]
        else:
            node[key] = [node[key]] * 2 if choice < 0.3 else rng.choice(ODD_VALUES)
        yield json.dumps(changed).encode()
    yield from mutations(data, count // 4, seed=0)
    yield b"[" * 100_000


def fuzz(read, inputs):
    inputs, refused = list(inputs), 0
    tracemalloc.start()
    try:
        for data in inputs:
            try:
                read(data)
            except Refusal:
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < MAX_MEMORY
    finally:
        tracemalloc.stop()
    assert refused > len(inputs) / 3


def fuzz_import(workspace, bundle):
    opened = workspace.verify(bundle.data)

    def read(payload):
        with suppress(UndoneError), workspace.store.transaction():
            workspace.receive(Opened(opened.header, opened.sender, payload, "mutated"))
            workspace.studies()
            raise UndoneError

    fuzz(read, altered_json(opened.payload, 120))
    assert workspace.receive(bundle.data).is_new


def test_every_payload_and_the_model(group):
    group.invite(SEVERAL_EXCHANGES.replace("max_rounds = 2", "max_rounds = 1"), [NORTH])
    fuzz_import(group[NORTH], group.centre.outgoing())
    group.join(NORTH)
    while not group.centre.course.finished:
        fuzz_import(group[CENTRE], group.release(NORTH))
        fuzz_import(group[NORTH], group.centre.advance(extra_exchange=False))
    fuzz_import(group[CENTRE], group.site(NORTH).give_notice("withdraws"))

    file = group.centre.results().models()["risk"]
    fuzz(parse_model, mutations(file, 300, seed=0))
    signed = (
        sign_alone(group[CENTRE].identity, MODEL_TYPE, one)
        for one in altered_json(parse_model(file)[0].to_bytes(), 400)
    )
    fuzz(parse_model, signed)


def test_the_study_file(tmp_path):
    def read(data):
        (tmp_path / "study.toml").write_bytes(data)
        load_study(tmp_path / "study.toml")

    fuzz(read, mutations(SEVERAL_EXCHANGES.encode(), 600, seed=0))
    for data in (b"a = " + b"[" * 100_000, b"a." * 5000 + b"b = 1", b"#" * (2 << 20)):
        fuzz(read, [data])
