"""The site's policy. A study may ask for a stricter one, never a looser one."""

from typing import Annotated

from pydantic import Field

from wardgate_gate.record import Record

MinimumCell = Annotated[int, Field(ge=3, le=1000)]
PatientsPerTerm = Annotated[int, Field(ge=3, le=100)]
TrainingAuc = Annotated[float, Field(ge=0.6, le=0.98)]


class Demands(Record):
    """What a study asks of every site."""

    k: MinimumCell | None = None
    patients_per_term: PatientsPerTerm | None = None
    most_training_auc: TrainingAuc | None = None
    second_reviewer: bool = False


class Policy(Record):
    k: MinimumCell = Field(11, description="The fewest patients behind any count or figure")
    patients_per_term: PatientsPerTerm = Field(3, description="The fewest patients for each term of a model")
    most_training_auc: TrainingAuc = Field(0.98, description="A model that fits its own patients better is held")
    second_reviewer: bool = Field(False, description="Whoever ran the analysis may not approve it")

    def tightened(self, demands: "Demands | Policy") -> "Policy":
        return Policy(
            k=max(self.k, demands.k or 0),
            patients_per_term=max(self.patients_per_term, demands.patients_per_term or 0),
            most_training_auc=min(self.most_training_auc, demands.most_training_auc or 1),
            second_reviewer=self.second_reviewer or demands.second_reviewer,
        )
