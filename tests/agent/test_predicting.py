import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.support.exports import study_of
from wardgate.reading.matching import Matching
from wardgate.reading.predicting import predict
from wardgate.study.model_file import sign_model
from wardgate_gate.errors import Refusal
from wardgate_gate.models.columns import Level, Value
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.trust.identity import Identity

STUDY = study_of(
    """
    a = { type = "number", range = [0, 100], input_only = true }
    b = { type = "number", range = [1, 100], center = 10, scale = 2 }
    share = { type = "number", ratio = ["a", "b"], range = [0, 100], center = 0, scale = 1 }
    sex = { type = "category", levels = ["f", "m"] }
    stage = { type = "category", levels = ["1", "2", "3"] }
    died = { type = "category", levels = ["no", "=yes(),\\"x\\""] }
    """,
    'patient = "id"',
)
INPUTS = (Value(variable="share"), Level(variable="sex", level="m"))


@pytest.fixture
def score(tmp_path):
    def run(text, outcome="died", link="logit", inputs=INPUTS, out="out.csv", **options):
        network = Network(inputs=inputs, layers=(Layer(weights=np.array([[0.5, -1.0]]), bias=np.array([0.2])),))
        predictor = Predictor(outcome=outcome, link=link, models=(network,))
        (tmp_path / "m.wgmodel").write_bytes(sign_model(Identity.generate("Centre"), STUDY, "risk", predictor))
        (tmp_path / "in.csv").write_text(text)
        predict(tmp_path / "m.wgmodel", tmp_path / "in.csv", tmp_path / out, **options)
        return pd.read_csv(tmp_path / out, skip_blank_lines=False)

    return run


def test_only_the_predictors_are_needed(score):
    risks = score("SEX;a;b\nm;4,5;3\nf;1;\nm;4,5;3\n")
    assert list(risks) == ["p_no", 'p_=yes(),"x"']
    expected = expit([0.2 + 0.75 - 1, 0.2, 0.2 + 0.75 - 1])
    np.testing.assert_allclose(risks, np.column_stack([1 - expected, expected]))


def test_a_numeric_outcome_gives_means(score):
    assert score("sex,a,b\nf,4,2\n", "b", "identity").to_dict("list") == {"mean_b": [pytest.approx(10 + 2 * 1.2)]}


def test_rows_stay_beside_their_patients(score):
    matching = Matching().resolve("unknown-code", "", "drop").resolve("broken-row", "", "drop")
    risks = score("sex,a,b\nm,1,1\n,,\n\nx,1,1\nm,1\nf,1,1\n,,\n", matching=matching)
    assert risks.p_no.notna().tolist() == [True, False, False, False, True]


def test_bad_data_writes_nothing(score, tmp_path):
    with pytest.raises(Refusal, match=r"Column 'sex'.*'x' in row 2"):
        score("sex,a,b\nx,1,1\n")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("out", ["in.csv", "m.wgmodel"])
def test_an_input_is_never_overwritten(score, tmp_path, out):
    with pytest.raises(Refusal, match="would overwrite"):
        score("sex,a,b\nm,1,1\n", out=out)
    assert (tmp_path / "in.csv").read_text() == "sex,a,b\nm,1,1\n"


@pytest.mark.parametrize(
    "fault",
    [
        {"outcome": "unknown"},
        {"outcome": "stage"},
        {"outcome": "sex"},
        {"outcome": "b"},
        {"link": "identity"},
        {"link": "softmax"},
        {"inputs": (INPUTS[0], Value(variable="unknown"))},
        {"inputs": (INPUTS[0], Value(variable="sex"))},
        {"inputs": (INPUTS[0], Level(variable="sex", level="x"))},
    ],
)
def test_a_signed_but_inconsistent_model_is_refused(score, fault):
    with pytest.raises(Refusal, match="do not fit together"):
        score("sex,a,b\nm,1,1\n", **fault)
