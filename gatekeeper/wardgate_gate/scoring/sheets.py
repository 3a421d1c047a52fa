"""The figures of an evaluation, as they leave a site or show on its own screen."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wardgate_gate.cohort.criteria import Part
from wardgate_gate.drafts.base import Output
from wardgate_gate.record import Record
from wardgate_gate.words import counted

Z = 1.959963984540054  # every interval is a 95% interval

Detail = Literal["loss", "brief", "full"]
Interval = Literal["delong", "bootstrap"]
FigureName = Literal[
    "loss", "accuracy", "mse", "mean_prediction", "auc", "difference", "pr_auc", "brier", "intercept", "slope"
]
Cut = Literal["half", "youden"]
Name = Literal[FigureName, Cut, "bins"]
Count = Annotated[int, Field(ge=0)]


class Estimate(Record):
    """A figure without an interval has an `se` of 0. An exact one has a `step` of 0."""

    value: float
    low: float
    high: float
    se: Annotated[float, Field(ge=0)] = 0.0
    step: Annotated[float, Field(ge=0)] = 0.0  # the value is within one and a half of these of the exact one

    @classmethod
    def around(cls, value: float, se: float = 0.0) -> Self:
        return cls(value=value, low=value - Z * se, high=value + Z * se, se=se)

    def within(self, lowest: float, highest: float) -> Self:
        return self.replace(**{end: min(max(getattr(self, end), lowest), highest) for end in ("value", "low", "high")})


class Confusion(Record):
    """A patient is positive when their risk is at least the threshold."""

    threshold: float
    true_positive: Count
    false_positive: Count
    false_negative: Count
    true_negative: Count


class Bin(Record):
    """The patients whose risk is at least `start`, and below the next bin's."""

    start: float
    risk: float  # their mean
    patients: Annotated[int, Field(ge=1)]
    events: Count

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.events > self.patients:
            raise ValueError("a bin has more events than patients")
        return self


class Sheet(Record):
    """One model's figures for one level of the outcome, or without a level, for the outcome as a whole."""

    model: Count
    level: Count | None
    figures: dict[FigureName, Estimate] = {}
    tables: dict[Cut, Confusion] = {}
    bins: tuple[Bin, ...] = ()
    withheld: dict[Name, str] = {}  # → rule

    @property
    def cuts(self) -> list[float]:
        return [*(table.threshold for table in self.tables.values()), *(one.start for one in self.bins[1:])]


class ScoresOutput(Output):
    """`patients`, `at_risk` and `events` leave to the nearest ten. The last two have the levels that were scored."""

    kind: Literal["scores"] = "scores"
    part: Part
    outcome: str
    baseline: str | None = None
    interval: Interval = "delong"
    patients: Count
    at_risk: dict[int, Count] = {}
    events: dict[int, Count] = {}
    scaling: tuple[float, float] | None = None  # a number's centre and scale, from the study
    sheets: tuple[Sheet, ...]

    def sheet(self, model: int, level: int | None) -> Sheet:
        found = (sheet for sheet in self.sheets if (sheet.model, sheet.level) == (model, level))
        return next(found, None) or Sheet(model=model, level=level)

    def in_words(self) -> str:
        figures = sum(len(sheet.figures) for sheet in self.sheets)
        models = len({sheet.model for sheet in self.sheets})
        groups = sum(2 * len(sheet.tables) + len(sheet.bins) for sheet in self.sheets)
        counts = f", and the number of events in {groups} groups by predicted risk" if groups else ""
        return (
            f"{counted(figures, 'rounded figure')} on the predictions of {self.outcome} by "
            f"{counted(models, 'model')}, for about {self.patients} held-out patients{counts}."
        )
