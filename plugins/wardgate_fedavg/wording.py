"""What was done, in sentences."""

from wardgate.api import counted
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import Result

ALGORITHMS = {
    "consensus": "curvature-weighted averaging with control variates",
    "fedavg": "federated averaging",
    "fedprox": "FedProx",
    "mime-lite": "Mime Lite",
}
MODELS = {"poisson": "Poisson", "multinomial": "multinomial logistic"}


def model_name(layout: Layout) -> str:
    if layout.hidden:
        return f"neural network with {' and '.join(map(str, layout.hidden))} hidden ReLU units"
    return f"{MODELS.get(layout.options.model, layout.options.model)} regression"


def overview(layout: Layout, result: Result) -> str:
    options = layout.options
    why = {
        "settled": "the last round hardly changed the predictions",
        "no-gain": f"the validation loss had not improved for {counted(options.patience, 'round')}",
        "most-rounds": "the study allows no more",
        "no-replies": "no site sent usable weights for the next",
    }[result.stop or "most-rounds"]
    back = f" The model is that of round {result.chosen}, which did best in validation."
    return (
        f"A {model_name(layout)} of {options.outcome} on {counted(len(options.predictors), 'predictor')} was trained "
        f"on {sum(result.patients.values()):,} patients at {counted(len(result.patients), 'site')}, by "
        f"{ALGORITHMS[options.algorithm or '']}. Training ended after {counted(len(result.rounds), 'round')}, "
        f"because {why}.{back * (result.chosen < len(result.rounds))}"
    )


def _local_work(layout: Layout) -> str:
    options = layout.options
    if options.algorithm == "consensus":
        return (
            "In each round a site fitted the model by Newton's method near the shared weights, and sent its weights, "
            f"its gradient and an outline of its curvature. The L2 penalty on the log-likelihood was {options.ridge:g}."
        )
    settings = {
        "learning rate": options.learning_rate,
        "multiplied each round by": None if options.learning_rate_factor == 1 else options.learning_rate_factor,
        "weight decay": options.weight_decay,
        "proximal weight": options.proximal,
        "momentum": options.momentum,
    }
    listed = ", ".join(f"{name} {value:g}" for name, value in settings.items() if value is not None)
    return (
        f"In each round a site ran {counted(options.epochs or 0, 'epoch')} of "
        f"{'Adam' if options.optimiser == 'adam' else 'stochastic gradient descent'} from the shared weights, "
        f"in batches of up to {options.batch_size} ({listed})."
    )


def methods_text(layout: Layout, result: Result) -> str:
    options = layout.options
    sentences = [
        overview(layout, result),
        _local_work(layout),
        "Sites were weighted " + ("by their training patients." if options.weighting == "size" else "equally."),
        "Numbers were centred and scaled by constants fixed in the study, and categories were one-hot encoded.",
        "Missing values had weights of their own."
        if options.missing == "level"
        else "Each site imputed its training part once by chained equations; for prediction, a missing number took "
        "the study's centre and a missing category its first level.",
        "A site left a weight unchanged where too few of its patients bore on it.",
    ]
    if options.participation < 1:
        sentences.append(f"Sites took turns, {options.participation:.0%} of them in each round.")
    if result.degrees:
        term = "an L2 penalty" if options.noniid == "penalty" else "a proximal term"
        sentences.append(
            f"From the second round, each site added {term} of {options.noniid_strength:g} times its non-IID degree "
            f"from {result.benchmark}."
        )
    if layout.design.repeated:
        sentences.append("Each patient's first row was used.")
    return " ".join(sentences)
