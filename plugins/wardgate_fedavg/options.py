"""The options, and the two recipes that fill in what a study leaves unsaid."""

from typing import Annotated, Any, Literal

from pydantic import Field

from wardgate.api import Design, Record, Refusal, VariableName
from wardgate.api.formatting import suggestion

Algorithm = Literal["consensus", "fedavg", "fedprox", "mime-lite"]
Weighting = Literal["size", "equal"]
Width = Annotated[int, Field(ge=1, le=256)]


class Options(Record):
    outcome: VariableName = Field(description="What the model predicts")
    predictors: tuple[VariableName, ...] = Field(min_length=1, max_length=1000, description="What it predicts from")
    model: Literal["logistic", "linear", "poisson", "multinomial", "mlp"] = Field(
        "logistic", description="A regression, or a small neural network (mlp)"
    )
    hidden: Annotated[tuple[Width, ...], Field(min_length=1, max_length=4)] | None = Field(
        None, description="The units in each hidden layer of a neural network"
    )
    recipe: Literal["few-rounds", "fedmann"] = Field(
        "few-rounds", description="The defaults: those that need the fewest rounds, or the FedMann paper's"
    )
    algorithm: Algorithm | None = Field(
        None, description="Fit to the network's totals (consensus), or train at each site and average"
    )
    weighting: Weighting = Field("size", description="Whether a site counts by its patients, or all count equally")
    missing: Literal["level", "impute"] | None = Field(
        None, description="Give missing values a weight of their own, or impute them by chained equations"
    )
    max_rounds: Annotated[int, Field(ge=1, le=99)] | None = Field(None, description="The most rounds of training")
    patience: int = Field(2, ge=1, le=99, description="Stop after this many rounds with no gain in validation loss")
    participation: float = Field(1.0, gt=0, le=1, description="The share of the sites that train in each round")
    cross_evaluate: bool = Field(True, description="Show sites each other's models, to score them on their patients")
    interval: Literal["delong", "bootstrap"] = Field("delong", description="How the final AUCs get their intervals")
    warm_start: tuple[float, ...] | None = Field(None, description="Begin from these weights of an earlier study")
    seed: int = Field(0, ge=0, description="For a network's first weights, and the order in which sites take turns")
    ridge: Annotated[float, Field(ge=0, le=1000)] | None = Field(
        None, description="Consensus: the L2 penalty on the log-likelihood, with numbers standardised"
    )
    tolerance: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="Consensus: stop once a round changes the predictions by less than this share of their spread"
    )
    optimiser: Literal["adam", "sgd"] | None = Field(None, description="The sites' optimiser")
    epochs: Annotated[int, Field(ge=1, le=1000)] | None = Field(None, description="Passes over the patients a round")
    batch_size: Annotated[int, Field(ge=32)] | None = Field(None, description="The most patients in a step")
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = Field(None, description="The size of a step")
    learning_rate_factor: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="α, which multiplies the learning rate after each round"
    )
    weight_decay: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="The L2 penalty on the mean loss"
    )
    proximal: Annotated[float, Field(ge=0, le=10)] | None = Field(
        None, description="FedProx: μ, the pull toward the round's first weights"
    )
    momentum: Annotated[float, Field(ge=0, lt=1)] | None = Field(None, description="Mime Lite: its momentum")
    noniid: Literal["off", "penalty", "proximal"] | None = Field(
        None, description="Regularise each site by β times its non-IID degree: toward zero, or toward the shared model"
    )
    noniid_strength: Annotated[float, Field(ge=0, le=10)] | None = Field(None, description="Non-IID: β")
    benchmark: str | None = Field(None, description="Non-IID: the site to measure against; by default the largest")

    @property
    def uses_noniid_degree(self) -> bool:
        return self.noniid in ("penalty", "proximal")


_FEDMANN = {
    "optimiser": "adam",
    "epochs": 10,
    "batch_size": 64,
    "learning_rate": 0.01,
    "learning_rate_factor": 1.0,
    "weight_decay": 0.001,
    "noniid": "off",
}
_CONSENSUS_REGRESSION = {"ridge": 1.0, "tolerance": 0.05, "max_rounds": 3}
_CONSENSUS_NETWORK = {"weight_decay": 0.003, "tolerance": 0.05, "max_rounds": 5}
# With smaller batches, the mean risk swings by a fifth from one round to the next.
_FEW_ROUNDS_NETWORK = {"epochs": 20, "batch_size": 256, "weight_decay": 0.005, "max_rounds": 5}
_BY_ALGORITHM: dict[str, Any] = {"fedprox": {"proximal": 0.01}, "mime-lite": {"momentum": 0.5, "optimiser": "sgd"}}
_NEEDS = {
    "ridge": 'algorithm = "consensus", with a regression',
    "tolerance": 'algorithm = "consensus"',
    **dict.fromkeys(_FEDMANN, 'algorithm = "fedavg", "fedprox" or "mime-lite"'),
    "proximal": 'algorithm = "fedprox"',
    "momentum": 'algorithm = "mime-lite"',
    **dict.fromkeys(("noniid_strength", "benchmark"), 'noniid = "penalty" or "proximal"'),
}
MIN_MEMBERS = 3
# The totals hold a sum, and a lock, for each pair of inputs.
MAX_INPUTS_IN_TOTALS = 300


def _algorithm(options: Options, design: Design, inputs: int) -> Algorithm:
    """An option that only one algorithm has chooses it."""
    if options.algorithm:
        return options.algorithm
    if options.proximal is not None:
        return "fedprox"
    if options.momentum is not None:
        return "mime-lite"
    if options.ridge is not None or options.tolerance is not None:
        return "consensus"
    if options.recipe == "fedmann" or any(getattr(options, name) is not None for name in _FEDMANN):
        return "fedavg"
    has_totals = len(design.sites) - len(design.evaluate_only) >= MIN_MEMBERS
    return "fedavg" if inputs > MAX_INPUTS_IN_TOTALS or (options.model == "mlp" and not has_totals) else "consensus"


def with_defaults(options: Options, design: Design, inputs: int) -> Options:
    """With the training options that apply filled in, so that a site sees all that it accepts."""
    algorithm, is_network = _algorithm(options, design, inputs), options.model == "mlp"
    defaults: dict[str, Any] = {"algorithm": algorithm}
    if algorithm == "consensus":
        defaults |= _CONSENSUS_NETWORK if is_network else _CONSENSUS_REGRESSION
    else:
        defaults |= _FEDMANN | {"max_rounds": 8}
        if is_network and options.recipe == "few-rounds":
            defaults |= _FEW_ROUNDS_NETWORK
        defaults |= _BY_ALGORITHM.get(algorithm, {})
        if (options.optimiser or defaults["optimiser"]) == "sgd":
            defaults["learning_rate"] = 0.01 if options.model == "poisson" else 0.1
        if options.uses_noniid_degree:
            defaults |= {"noniid_strength": 0.01, "benchmark": None}
    for name, needs in _NEEDS.items():
        if name not in defaults and getattr(options, name) is not None:
            raise Refusal(f"{name}: this option would have no effect. Leave it out, or set {needs}.")
    if algorithm == "mime-lite" and options.optimiser == "adam":
        raise Refusal('optimiser: Mime Lite steps by "sgd", with shared momentum. Leave the option out.')
    if options.benchmark is not None and options.benchmark not in design.sites:
        hint = suggestion(options.benchmark, design.sites)
        raise Refusal(f"benchmark: {options.benchmark!r} is not on the roster. {hint}")
    return options.replace(**{name: value for name, value in defaults.items() if getattr(options, name) is None})
