import base64
import json
import zlib

import numpy as np
import pytest
from pydantic import ValidationError

from tests.support.forests import forest_of
from wardgate_gate.compression import MAX_BYTES, MAX_EXPANSION
from wardgate_gate.models.blend import Blend
from wardgate_gate.models.forest import Forest
from wardgate_gate.statistics.forest import TreesOutput

FOREST = forest_of(*(("age", cut, 0.01 * cut, ("sex", 1, -0.1, 0.2)) for cut in range(1, 30)), base=-1.25)


def compressed(content, padding=0):
    text = base64.b64encode(zlib.compress(content)).decode()
    return json.dumps({"kind": "forest", "squeezed": text.ljust(padding)}).encode()


@pytest.mark.parametrize("form", [{}, {"compressed": True}, {"packed": True}, {"packed": True, "compressed": False}])
def test_every_form_reads_back_as_the_same_model(form):
    blend = Blend(members=(FOREST, FOREST.replace(base=2.0)), weights=[0.5, 1 / 3])
    assert Blend.from_bytes(blend.to_bytes(**form)).to_bytes() == blend.to_bytes()


def test_compressed_text_is_deflated_json_and_is_parsed_once():
    written = FOREST.to_bytes(compressed=True)
    assert zlib.decompress(base64.b64decode(json.loads(written)["squeezed"])) == FOREST.to_bytes()
    assert len(written) < len(FOREST.to_bytes()) / 2
    assert Forest.from_bytes(written) is Forest.from_bytes(written)


def test_what_leaves_a_site_is_spelled_out_however_the_forest_came():
    output = TreesOutput(patients=50, forest=Forest.from_bytes(FOREST.to_bytes(packed=True)))
    output.to_bytes(packed=True)
    assert json.loads(output.to_bytes())["forest"]["value"] == FOREST.value.tolist()


@pytest.mark.parametrize("deep", [False, True])
def test_a_changed_copy_is_written_and_scored_as_itself(deep):
    written, blend = FOREST.to_bytes(packed=True), Blend(members=(FOREST,), weights=[1])
    assert FOREST.nodes.base == -1.25 and blend.uses
    copy = FOREST.model_copy(update={"base": 5.0}, deep=deep)
    assert Forest.from_bytes(copy.to_bytes(packed=True)).base == copy.nodes.base == 5
    assert FOREST.to_bytes(packed=True) == written and not blend.model_copy(update={"members": ()}, deep=deep).uses


def test_nothing_rides_along_in_compressed_text():
    roomy = compressed(json.dumps(json.loads(FOREST.to_bytes()), indent=1).encode(), padding=10_000)
    assert Forest.from_bytes(roomy).to_bytes(compressed=True) == FOREST.to_bytes(compressed=True)


def test_a_forest_that_would_shrink_too_far_is_padded_and_still_read():
    size = 3000
    zeros = np.zeros(size, int)
    leaves = Forest(
        features=("x" * 200_000,), base=0, roots=np.arange(size), feature=zeros - 1, value=zeros, cut=zeros,
        left=zeros, missing_left=zeros,
    )  # fmt: skip
    written = leaves.to_bytes(compressed=True)
    assert MAX_EXPANSION * len(written) >= len(leaves.to_bytes())
    assert Forest.from_bytes(written).to_bytes() == leaves.to_bytes()


@pytest.mark.parametrize(
    "text",
    [
        compressed(b" " * 10**7 + FOREST.to_bytes()),
        compressed(FOREST.to_bytes(compressed=True), padding=10_000),
        compressed(FOREST.to_bytes().replace(b'"roots":[0,', b'"roots":[1,'), padding=10_000),
        compressed(FOREST.to_bytes().replace(b'"base"', b'"note":"a patient","base"'), padding=10_000),
        FOREST.to_bytes(compressed=True).replace(b'"squeezed"', b'"note":"a patient","squeezed"'),
        FOREST.to_bytes(compressed=True)[:102] + b'"}',
        b'{"kind":"forest","squeezed":"not base64!"}',
        b'{"kind":"forest","squeezed":"AAAA"}',
        b'{"kind":"forest","squeezed":""}',
        b'{"kind":"forest","squeezed":[1]}',
        FOREST.to_bytes(compressed=True).replace(b'"forest"', b'"a patient"'),
        compressed(b" " * MAX_BYTES + FOREST.to_bytes(), padding=MAX_BYTES),
    ],
    ids=lambda text: str(len(text)),
)
def test_unsound_compressed_text_is_refused(text):
    with pytest.raises(ValidationError):
        Forest.from_bytes(text)
