"""An evaluation's figures, as a method stores them. Those of format 1 still parse."""

from typing import Annotated, Literal, Self

from pydantic import AliasChoices, ConfigDict, Field

from wardgate_gate.cohort.criteria import Part
from wardgate_gate.record import Record, added

Z = 1.959963984540054  # every interval is a 95% interval
MAIN = 0  # the position of the model that the others are compared with

Interval = Literal["delong", "bootstrap"]
SetName = Literal["held_out", "temporal", "external", "all"]
CurveName = Literal["roc", "calibration", "net_benefit"]
_OfOutcome = Literal["loss", "loss_difference", "accuracy", "mse", "mean_prediction"]
FigureName = Literal[_OfOutcome, "observed", "auc", "difference", "pr_auc", "brier", "intercept", "slope"]
Numbers = tuple[float, ...]


class _Stored(Record):
    model_config = ConfigDict(extra="ignore")  # format 1 also held steps of rounding, and exact tables


class Estimate(_Stored):
    """A figure without an interval has an `se` of 0. `noise` is the SD of the noise alone, which `se` includes."""

    value: float
    low: float
    high: float
    se: Annotated[float, Field(ge=0)] = 0.0
    noise: Annotated[float, Field(ge=0)] = added(0.0)

    @classmethod
    def around(cls, value: float, se: float = 0.0, noise: float = 0.0) -> Self:
        return cls(value=value, low=value - Z * se, high=value + Z * se, se=se, noise=noise)

    def within(self, lowest: float, highest: float) -> Self:
        return self.replace(**{end: min(max(getattr(self, end), lowest), highest) for end in ("value", "low", "high")})


class Classification(Record):
    """A patient is positive when their risk is at least the threshold. A noisy count under k is None."""

    threshold: float
    rates: dict[str, Estimate]  # sensitivity, specificity, ppv, npv and accuracy, where they are defined
    counts: dict[str, int | None]  # true_positive, false_positive, false_negative and true_negative


class Bin(Record):
    """The patients whose risk is at least `start`, and below the next bin's."""

    start: float
    risk: float  # their mean
    patients: int
    events: int


class Curve(Record):
    x: Numbers
    y: Numbers
    low: Numbers = ()
    high: Numbers = ()


class ModelResult(_Stored):
    """One model's figures for one level of the outcome, or without a level, for the outcome as a whole."""

    model: int
    level: int | None
    figures: dict[FigureName, Estimate] = {}
    thresholds: dict[str, Classification] = added({})  # "half", "youden", or a chosen risk such as "0.1"
    bins: tuple[Bin, ...] = added(())
    curves: dict[CurveName, Curve] = added({})


class Performance(_Stored):
    """The figures of one site, or of one validation set. `at_risk` and `events` have the levels that were scored."""

    part: Part
    outcome: str
    baseline: str | None = None
    interval: Interval = "delong"
    patients: int
    at_risk: dict[int, int] = {}
    events: dict[int, int] = {}
    scaling: tuple[float, float] | None = None  # a number's centre and scale. Its figures are in its own units
    results: tuple[ModelResult, ...] = Field(validation_alias=AliasChoices("results", "sheets"))  # as in format 1
    sites: int = added(1)  # how many are behind it
    is_total: bool = added(False)  # as opposed to a sum over the sites that were large enough to send their own

    def result(self, model: int, level: int | None) -> ModelResult:
        found = (result for result in self.results if (result.model, result.level) == (model, level))
        return next(found, None) or ModelResult(model=model, level=level)

    def figure(self, name: FigureName, model: int = MAIN, level: int | None = None) -> Estimate | None:
        return self.result(model, level).figures.get(name)


class Evaluation(Record):
    """`among` names a validation set. By default it is the first: the training sites' own patients, if any."""

    names: tuple[str, ...] = ()  # of the models, by position
    sets: dict[SetName, Performance] = {}
    sites: dict[str, Performance] = {}
    withheld: dict[str, str] = {}  # site → the rule that stopped all its own figures
    levels: tuple[int, ...] = ()  # of the outcome, that were to be scored

    def figure(
        self, name: FigureName, model: int = MAIN, level: int | None = None, among: SetName | None = None
    ) -> Estimate | None:
        """Here a level of None is the outcome as a whole. A number's "mse" is the root, in the number's own units."""
        scored = self.sets.get(among) if among else next(iter(self.sets.values()), None)
        return scored.figure(name, model, level) if scored else None

    def loss(self, model: int = MAIN, among: SetName | None = None) -> float | None:
        found = self.figure("loss", model, None, among)
        return found.value if found else None

    def loss_difference(self, model: int = 1, among: SetName | None = None) -> Estimate | None:
        """This model's mean loss less the first's, with `detail="loss"`. Above 0, the first is the better."""
        return self.figure("loss_difference", model, None, among)

    def auc(self, model: int = MAIN, level: int | None = None, among: SetName | None = None) -> Estimate | None:
        """Here and below, a level of None is the first that is scored."""
        return self.figure("auc", model, self._level(level), among)

    def site_auc(self, site: str, model: int = MAIN, level: int | None = None) -> Estimate | None:
        return self.sites[site].figure("auc", model, self._level(level)) if site in self.sites else None

    def _level(self, level: int | None) -> int | None:
        levels = self.levels or [each for site in self.sites.values() for each in site.events]  # format 1 lacks them
        return min(levels, default=None) if level is None else level
