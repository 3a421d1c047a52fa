"""A model as a file of its own: signed, so that it can be passed on, and with all that is needed to read new data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ValidationError

from wardgate.study.schema import Study
from wardgate.study.variables import VariableSpec, check_inputs, for_gate, with_inputs
from wardgate.system.files import read_file
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.errors import Refusal
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.record import Record
from wardgate_gate.trust.envelope import MAX_ENVELOPE_BYTES, sign_alone, verify_alone
from wardgate_gate.trust.identity import Card, Identity
from wardgate_gate.variables import Category

MODEL_SUFFIX = ".wgmodel"
MODEL_TYPE = "application/vnd.wardgate.model+json"
_INCONSISTENT = "This model file is signed, but its parts do not fit together. Ask whoever made it for a new one."


class ModelFile(Record):
    format: Literal[1] = 1
    title: str
    analysis: str
    variables: dict[str, VariableSpec]
    predictor: Predictor
    adapted_at: str | None = None  # such a copy has passed no gate, and must stay at that site

    def predict(self, values: Mapping[str, Array], size: int) -> Array:
        """A signature says who made a model, and not that it is sound, so what it gives is checked."""
        variables, position = for_gate(self.variables), np.arange(size)
        rows = Rows(variables, values, position.astype(np.uint64), position.astype(np.uint64), position)
        try:
            with np.errstate(all="ignore"):
                scores, outcome = self.predictor.predict(rows), variables[self.predictor.outcome]
        except (KeyError, ValueError, IndexError, np.linalg.LinAlgError):
            raise Refusal(_INCONSISTENT) from None
        width = len(outcome.levels) if isinstance(outcome, Category) else 1
        if scores.shape != (size, width) or not np.isfinite(scores).all():
            raise Refusal(_INCONSISTENT)
        return scores

    def by(self, time: float) -> "ModelFile":
        """A survival model, set to give the risk by this time."""
        baseline = self.predictor.baseline
        if not baseline:
            raise Refusal("This is not a survival model, so its risks are not by any time. Leave the time out.")
        if not 0 < time <= baseline.times[-1]:
            last = f"{baseline.times[-1]:g} {getattr(self.variables[baseline.time], 'unit', '')}".strip()
            raise Refusal(f"This model gives no risk by {time:g}. Choose a time above 0 and up to {last}.")
        return self.replace(predictor=self.predictor.replace(baseline=baseline.replace(by=time)))

    def as_study(self) -> Study:
        """Just what a file needs to be scored, so that it can be matched as an extract is."""
        return Study.model_construct(title=self.title, variables=with_inputs(self.variables, self.predictor.uses))

    def check(self) -> None:
        """Refuse a model whose parts do not fit together, before any patient's data is read."""
        try:
            check_inputs(self.variables)
        except ValueError:
            raise Refusal(_INCONSISTENT) from None
        variables, predictor = for_gate(self.variables), self.predictor
        of_category = isinstance(variables.get(predictor.outcome), Category)
        baseline, unlearned = predictor.baseline, predictor.unlearned
        fits = [
            predictor.link == "log" or of_category == (predictor.link in ("logit", "softmax")),
            predictor.link == "logit" or len(predictor.models) == (len(baseline.hazards) if baseline else 1),
            predictor.outcome not in predictor.uses,
            not baseline or baseline.time in variables,
            *(set(unlearned[name]) <= set(getattr(variables.get(name), "levels", ())) for name in unlearned),
        ]
        if not all(fits):
            raise Refusal(_INCONSISTENT)
        trial = {
            name: np.zeros(2, np.uint8) if isinstance(variable, Category) else np.full(2, variable.origin)
            for name, variable in variables.items()
        }
        self.predict(trial, 2)


def sign_model(
    identity: Identity, study: Study, analysis: str, predictor: Predictor, adapted_at: str | None = None
) -> bytes:
    model = ModelFile(
        title=study.title, analysis=analysis, variables=study.variables, predictor=predictor, adapted_at=adapted_at
    )
    return sign_alone(identity, MODEL_TYPE, model.to_bytes(compressed=True))


def parse_model(data: bytes) -> tuple[ModelFile, Card]:
    """The model, and who signed it."""
    signer, payload = verify_alone(data, MODEL_TYPE, "model file")
    try:
        model = ModelFile.from_bytes(payload)
    except ValidationError:
        raise Refusal("This model file is malformed, or from a newer Wardgate. Update, or ask for it again.") from None
    model.check()
    return model, signer


def load_model(path: Path) -> tuple[ModelFile, Card]:
    return parse_model(read_file(path, MAX_ENVELOPE_BYTES, "model file"))
