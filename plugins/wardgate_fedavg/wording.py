"""What was done, in sentences."""

from wardgate.api.formatting import counted
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import Result

ALGORITHMS = {"consensus": "consensus", "fedavg": "federated averaging", "fedprox": "FedProx", "mime-lite": "Mime Lite"}
MODELS = {"poisson": "Poisson", "multinomial": "multinomial logistic"}


def model_name(layout: Layout) -> str:
    if layout.hidden:
        return f"neural network with {' and '.join(map(str, layout.hidden))} hidden ReLU units"
    return f"{MODELS.get(layout.options.model, layout.options.model)} regression"


def overview(layout: Layout, result: Result) -> str:
    options = layout.options
    why = {
        "settled": "another would hardly change the predictions",
        "no-gain": f"the validation loss had not improved for {counted(options.patience, 'round')}",
        "most-rounds": "the study allows no more",
        "no-replies": "the replies that the next one needed did not come",
    }[result.stop or "most-rounds"]
    text = (
        f"A {model_name(layout)} of {layout.design.label(options.outcome)} on "
        f"{counted(len(options.predictors), 'predictor')} was trained on about {result.size:,} patients at "
        f"{counted(len(result.contributors), 'site')}, by {ALGORITHMS[options.algorithm or '']}. Training ended after "
        f"{counted(len(result.rounds), 'round')}, because {why}."
    )
    if result.chosen < len(result.rounds):
        text += f" The model is that of round {result.chosen}, which did best in validation."
    return text


def _total(layout: Layout) -> str:
    return "a masked total" if layout.design.members else "a total"


def _consensus(layout: Layout, result: Result) -> str:
    options, chosen = layout.options, result.rounds[result.chosen - 1]
    if chosen.is_average:
        sent = "the weights of its own fit near the shared model, with noise, and they were averaged"
    elif chosen.trainers:
        sent = (
            "the weights of its own fit near the shared model, with noise, and one model was fitted to their "
            "predictions for synthetic patients like each site's"
        )
    elif chosen.from_sums:
        sent = "the likelihood's score and information into a masked total"
    else:
        sent = f"the sum of its patients' gradients, each bounded in length, into {_total(layout)} with noise"
    penalty = (
        f"The weight decay was {options.weight_decay:g}"
        if layout.hidden
        else f"The L2 penalty on the log-likelihood was {options.ridge:g}"
    )
    return f"In each round a site sent {sent}. {penalty}, with numbers standardised."


def _local_training(layout: Layout) -> str:
    options = layout.options
    settings = {
        "learning rate": options.learning_rate,
        "multiplied each round by": None if options.learning_rate_factor == 1 else options.learning_rate_factor,
        "weight decay": options.weight_decay,
        "proximal weight": options.proximal,
        "momentum": options.momentum,
    }
    listed = ", ".join(f"{name} {value:g}" for name, value in settings.items() if value is not None)
    text = (
        f"In each round a site ran {counted(options.epochs or 0, 'epoch')} of "
        f"{'Adam' if options.optimiser == 'adam' else 'stochastic gradient descent'} from the shared weights, "
        f"in batches of up to {options.batch_size} ({listed}), and sent its weights with noise."
    )
    if options.participation < 1:
        text += f" Sites took turns, {options.participation:.0%} of them in each round."
    return text


def _missing(layout: Layout) -> str:
    constants = "a missing number took its centre and a missing category its first level"
    if layout.options.missing == "level":
        return "Missing values had weights of their own."
    if layout.imputes:
        return f"Each site imputed its training part by chained equations. In evaluation, as in use, {constants}."
    return f"In training, evaluation and use, {constants}."


def methods_text(layout: Layout, result: Result) -> str:
    options = layout.options
    sentences = [
        overview(layout, result),
        _consensus(layout, result) if layout.is_consensus else _local_training(layout),
        "Sites were weighted " + ("by their training patients." if options.weighting == "size" else "equally."),
        "Numbers were centred and scaled by constants fixed in the study, and categories were one-hot encoded.",
        *(f"The sites' noisy summaries gave the constants for {layout.design.label(name)}." for name in layout.units),
        _missing(layout),
    ]
    if any(round_.trainers for round_ in result.rounds) and result.rounds[-1].trainers < len(result.rounds[-1].sites):
        sentences.append(f"Sites that could not send weights trained the model through {_total(layout)} of gradients.")
    elif not layout.is_consensus and not any(round_.trainers for round_ in result.rounds):
        sentences.append(f"No site could send usable weights, so all trained through {_total(layout)} of gradients.")
    if result.rounds[result.chosen - 1].has_corrected_mean:
        sentences.append("The mean prediction was corrected by sums of bounded residuals, with noise.")
    if result.degrees:
        term = "an L2 penalty" if options.noniid == "penalty" else "a proximal term"
        sentences.append(
            f"From the second round, each site added {term} of {options.noniid_strength:g} times its non-IID degree "
            f"from {result.benchmark}."
        )
    if layout.design.repeated:
        sentences.append("Each patient's first row was used.")
    return " ".join(sentences)
