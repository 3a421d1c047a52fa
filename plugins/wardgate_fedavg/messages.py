"""What travels, and what each party keeps. Weights are in the order of `Network.flat`."""

from typing import Annotated, Literal

from pydantic import Field

from wardgate import api
from wardgate.api import evaluation as ev

WEIGHTS, VALIDATION, TEST, FINAL = "weights", "validation", "test", "final"
FEDERATED, OWN = "Federated", "The site's own"
FINAL_MODELS = (FEDERATED, "Local only", "Fine-tuned")
# The sites whose models every other site scores. With all of them, the work would grow as the roster's square.
MOST_PEERS = 8
Stop = Literal["settled", "no-gain", "most-rounds", "no-replies"]


class Models(api.Record):
    """Those of one round."""

    round: int
    federated: api.Floats
    peers: Annotated[dict[str, api.Floats], Field(max_length=MOST_PEERS)]


class Task(api.Record):
    round: Annotated[int, Field(ge=1)] = 1
    weights: api.Floats  # the federated model so far
    trainers: tuple[str, ...] = ()
    momentum: api.Floats | None = None
    degrees: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    best: api.Floats | None = None  # the earlier model that `weights` must beat in validation
    to_score: tuple[Models, ...] = ()  # the last round, and in the last exchange all of them
    final: api.Floats | None = None  # the model chosen, once training has ended
    reweighted: api.Floats | None = None  # the same under the other weighting


class Kept(api.Record):
    inputs: api.Integers | None = None  # 1 for each input that this site can learn
    fills: dict[str, api.Floats] | None = None
    trained: dict[int, api.Floats] = {}  # by round
    tuned: api.Floats | None = None  # from the final model
    scored: tuple[int, ...] = ()  # rounds

    @property
    def local(self) -> api.Array | None:
        """The model that has seen only this site's patients."""
        return self.trained.get(1)


class Round(api.Record):
    sites: tuple[str, ...]
    weights: api.Floats
    reweighted: api.Floats
    change: float | None = None  # of consensus
    gradients: int = 0  # the sites that sent one
    peers: tuple[str, ...] = ()
    validation: ev.Evaluation = ev.Evaluation()
    test: ev.Evaluation = ev.Evaluation()  # of the federated model, the site's own, and each peer's


class Result(api.Record):
    rounds: tuple[Round, ...] = ()
    chosen: int = 0  # the best round so far, from 1, and in the end that of the model
    stop: Stop | None = None
    patients: dict[str, int] = {}  # of each contributor
    learned: tuple[int, ...] = ()  # for each input, the sites that learned it
    no_reference: tuple[str, ...] = ()  # predictors whose first level, or whose number, no such site had
    classes: dict[str, tuple[int, ...]] = {}  # site → training patients in each class
    benchmark: str | None = None
    degrees: dict[str, float] = {}
    refused: dict[str, int] = {}  # site → the first round in which its weights did not fit the model
    sat_out: dict[str, str] = {}  # site → rule
    final: ev.Evaluation | None = None

    @property
    def weights(self) -> api.Array:
        return self.rounds[self.chosen - 1].weights


class State(api.Record):
    task: Task
    result: Result = Result()
    latest: dict[str, api.WeightsOutput] = {}
    models: tuple[Models, ...] = ()
    asked: int = 1  # times, which is the rounds unless one brought no weights
    stale: int = 0  # rounds in a row without a gain
    worse: bool = False  # whether the last model validated was clearly worse than the best
