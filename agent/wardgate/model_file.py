"""A model as a file of its own: signed, so that it can be passed on, and with all that is needed to read new data."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from wardgate.files import read_file
from wardgate.study.schema import Study, VariableSpec
from wardgate_gate.errors import Refusal
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.record import Record
from wardgate_gate.trust.envelope import MAX_ENVELOPE_BYTES, sign_alone, verify_alone
from wardgate_gate.trust.identity import Card, Identity

MODEL_SUFFIX = ".wgmodel"
MODEL_TYPE = "application/vnd.wardgate.model+json"


class ModelFile(Record):
    format: Literal[1] = 1
    title: str
    analysis: str
    variables: dict[str, VariableSpec]
    predictor: Predictor
    adapted_at: str | None = None  # such a copy has passed no gate, and must stay at that site


def sign_model(
    identity: Identity, study: Study, analysis: str, predictor: Predictor, adapted_at: str | None = None
) -> bytes:
    model = ModelFile(
        title=study.title, analysis=analysis, variables=study.variables, predictor=predictor, adapted_at=adapted_at
    )
    return sign_alone(identity, MODEL_TYPE, model.to_bytes())


def parse_model(data: bytes) -> tuple[ModelFile, Card]:
    """The model, and who signed it."""
    signer, payload = verify_alone(data, MODEL_TYPE, "model file")
    try:
        return ModelFile.from_bytes(payload), signer
    except ValidationError:
        raise Refusal("This model file is malformed, or from a newer Wardgate. Update, or ask for it again.") from None


def load_model(path: Path) -> tuple[ModelFile, Card]:
    return parse_model(read_file(path, MAX_ENVELOPE_BYTES, "model file"))
