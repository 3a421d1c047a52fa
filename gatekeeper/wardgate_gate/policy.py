"""The site's policy. A study may ask for a stricter one, never a looser one."""

from typing import Annotated

from pydantic import Field

from wardgate_gate.record import Record, added

MinimumCell = Annotated[int, Field(ge=3, le=1000)]
PatientsPerTerm = Annotated[int, Field(ge=3, le=100)]
FewestMembers = Annotated[int, Field(ge=3, le=1000)]
TrainingAuc = Annotated[float, Field(ge=0.6, le=0.98)]


class Demands(Record):
    """What a study asks of every site."""

    k: MinimumCell | None = None
    patients_per_term: PatientsPerTerm | None = None
    most_training_auc: TrainingAuc | None = None
    second_reviewer: bool = False


class Waivers(Record):
    """What a study asks every site to allow. A reviewer accepts such a study only with a written reason."""

    k: MinimumCell | None = None  # a smaller minimum cell, for totals only
    exact_by_site: bool = False  # exact figures by site, where the lock's counts hold at that site alone

    def __bool__(self) -> bool:
        return self.k is not None or self.exact_by_site

    def in_words(self) -> list[str]:
        asked = [f"Network totals are exact from {self.k} patients."] if self.k else []
        if self.exact_by_site:
            asked.append(
                "This site's own figures leave without noise, wherever each group behind them is large enough."
            )
        return asked


class Policy(Record):
    k: MinimumCell = Field(11, description="The fewest patients behind any count or figure")
    patients_per_term: PatientsPerTerm = Field(3, description="The fewest patients for each term of a model")
    most_training_auc: TrainingAuc = Field(0.98, description="A model that fits its own patients better is held")
    second_reviewer: bool = Field(False, description="Whoever ran the analysis may not approve it")
    fewest_members: FewestMembers = added(3, description="The fewest sites in a total that this site adds to")

    def tightened(self, demands: "Demands | Policy") -> "Policy":
        return self.replace(
            k=max(self.k, demands.k or 0),
            patients_per_term=max(self.patients_per_term, demands.patients_per_term or 0),
            most_training_auc=min(self.most_training_auc, demands.most_training_auc or 1),
            second_reviewer=self.second_reviewer or demands.second_reviewer,
        )
