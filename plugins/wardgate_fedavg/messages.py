"""What travels, and what each party keeps. Weights are in the order of `Network.flat`."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate.api import modelling, specialised
from wardgate_fedavg.layout import Layout, Units
from wardgate_fedavg.products import Products
from wardgate_fedavg.scaling import Scaling
from wardgate_fedavg.synthetic import moments_of

WEIGHTS, SUMS, GRADIENTS, PRODUCTS = "weights", "sums", "gradients", "products"
VALIDATION, FINAL, PEERS, ROUNDS = "validation", "final", "peers", "rounds"
FEDERATED, OWN = "Federated", "The site's own"
FINAL_MODELS = (FEDERATED, "Local only", "Fine-tuned")
# The sites whose models every other site scores. With all of them, the work would grow as the roster's square.
MAX_PEERS = 8
Stop = Literal["settled", "no-gain", "most-rounds", "no-replies"]
Share = Annotated[float, Field(ge=0, le=1)]


class GradientTask(api.Record):
    scaling: Scaling
    weights: api.Floats  # on standardised inputs
    norm: float
    max_residual: float
    shares: dict[str, Share] = {}  # by site, where sites count equally


class Mean(api.Record):
    """An estimate of the mean outcome, in the units of the model's targets."""

    value: float
    variance: float

    def pooled(self, other: "Mean | None") -> "Mean":
        """By inverse variance."""
        if other is None or not self.variance:
            return self
        share = self.variance / (self.variance + other.variance)
        return Mean(value=self.value + share * (other.value - self.value), variance=share * other.variance)


class Final(api.Record):
    """The models to score, once training has ended."""

    weights: api.Floats
    reweighted: api.Floats | None  # the same under the other weighting
    peers: Annotated[dict[str, api.Floats], Field(max_length=MAX_PEERS)]
    rounds: tuple[api.Floats, ...]


class Task(api.Record):
    round: Annotated[int, Field(ge=1)] = 1
    weights: api.Floats  # the federated model so far
    units: dict[str, Units] = {}  # see `Result`
    describe: bool = False  # whether to send summaries of the variables
    asks_all: bool = True  # or only the trainers
    trainers: tuple[str, ...] = ()  # under consensus, those asked for their own model
    momentum: api.Floats | None = None
    degrees: dict[str, Share] = {}  # each site's non-IID degree
    sums: specialised.Glm | None = None
    gradients: GradientTask | None = None
    products: Scaling | None = None  # of the inputs, and then the outcome
    validate_round: bool = False
    best: api.Floats | None = None  # the earlier model that `weights` must beat in validation
    classes: tuple[int, ...] = ()  # roughly, the training patients in each
    final: Final | None = None


class Kept(api.Record):
    model_config = ConfigDict(extra="ignore")  # version 1 kept more

    fills: dict[str, api.Floats] | None = None
    units: dict[str, Units] = {}  # that the rest is in
    lower_shares: dict[int, float] | None = None  # by row, for those who count for less in training
    trained: dict[int, api.Floats] = {}  # by round. The first has seen only this site's patients
    tuned: api.Floats | None = None  # from the final model


class Round(api.Record):
    model_config = ConfigDict(extra="ignore")  # version 1 also held evaluations

    sites: tuple[str, ...]
    weights: api.Floats
    reweighted: api.Floats | None = None
    trainers: int = 0  # of the sites, those that sent weights
    from_sums: bool = False
    has_corrected_mean: bool = False
    is_average: bool = False  # of the sites' weights
    change: float | None = None  # under consensus
    validation_loss: float | None = None


class Result(api.Record):
    """Of a result of version 1, a site needs only the model, so the fields that have gone are ignored."""

    model_config = ConfigDict(extra="ignore")

    format: Literal[2] = 2
    units: dict[str, Units] = {}  # of the numbers that fill little of their range
    rounds: tuple[Round, ...] = ()
    chosen: int = 0  # the best round so far, from 1, and in the end that of the model
    stop: Stop | None = None
    size: int = 0  # the training patients, with noise
    class_sizes: tuple[int, ...] = ()
    is_learned: tuple[bool, ...] = ()  # for each input. The others' weights are zero
    thin_references: tuple[str, ...] = ()  # the categories whose first level too few patients have
    references: dict[str, int] = {}  # such a category → the input that is its reference level instead
    benchmark: str | None = None
    degrees: dict[str, float] = {}
    refused: dict[str, int] = {}  # site → the first round in which its weights did not fit the model
    withheld: dict[str, str] = {}  # site → the rule that last stopped its part
    final: ev.Evaluation | None = None
    of_peers: ev.Evaluation | None = None
    of_rounds: ev.Evaluation | None = None  # each round's federated model, and then the site's own of each round

    @property
    def weights(self) -> api.Array:
        return self.rounds[self.chosen - 1].weights

    @property
    def round_weights(self) -> tuple[api.Array, ...]:
        return tuple(round_.weights for round_ in self.rounds)

    @property
    def contributors(self) -> list[str]:
        return sorted({site for round_ in self.rounds[: self.chosen] for site in round_.sites})


class State(api.Record):
    task: Task
    result: Result = Result()
    step: int = 1  # the exchange
    summary: api.summaries.Summary = api.summaries.Summary(unit="patients", sites=(), tallies={})
    fitting: modelling.Fitting | None = None  # once there is a total of the regression's sums
    k: int = 0  # of that total
    totals: int = 0  # of gradients, so far
    products: Products | None = None
    mean: Mean | None = None  # of the outcome, from every noisy figure so far
    peers: dict[str, api.Floats] = {}
    stale: int = 0  # rounds in a row without a gain
    worse: bool = False  # whether the last model validated was clearly worse than the best

    def outcome_moments(self, layout: Layout) -> tuple[float, float]:
        """A number's mean and SD as far as they are known, in the units of the model's targets."""
        origin, unit = layout.target_units
        guess = self.products.outcome_sd * unit if self.products else 0
        mean, sd = moments_of(layout, self.summary, layout.options.outcome, guess=guess)
        return self.mean.value if self.mean else (mean - origin) / unit, sd / unit
