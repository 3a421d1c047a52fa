"""Models fitted to rows that one party holds: a site's round, its own and its fine-tuned model, and a pooled fit."""

from dataclasses import replace
from math import ceil

import numpy as np

from wardgate import api
from wardgate_fedavg import training
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.scaling import Scaling, level_scales

MAX_DENSE_CELLS = 2**24
# Precisions of normal priors, on a level's weight or on one standard deviation of a number.
OWN_PRECISION, OWN_INTERCEPT_PRECISION = 2.0, 0.05
FINE_TUNING_PRECISION, FINE_TUNING_INTERCEPT_PRECISION = 50.0, 4.0


def local_training(
    layout: Layout, rows: api.Rows, round_number: int = 1, degree: float = 0.0, momentum: api.Array | None = None
) -> training.LocalTraining:
    options = layout.options
    assert options.epochs and options.batch_size and options.learning_rate and options.learning_rate_factor
    gamma = (options.noniid_strength or 0) * degree
    decay = (options.weight_decay or 0) * layout.penalised
    if layout.hidden and options.recipe != "fedmann":  # the paper decays all weights alike
        means = sum(design.sum(axis=0) for _, design in layout.blank.designs(rows)) / max(len(rows), 1)
        layout.blank.blocks(decay)[0][:, :-1] *= level_scales(layout, np.asarray(means)) ** 2
    # Mime Lite's step, (1 − β)·gradient + β·momentum, is a shorter one with a constant drift.
    beta = options.momentum or 0
    return training.LocalTraining(
        epochs=options.epochs,
        batch_size=options.batch_size,
        rate=options.learning_rate * options.learning_rate_factor ** (round_number - 1) * (1 - beta),
        adam=options.optimiser == "adam",
        decay=decay + (gamma if options.noniid == "penalty" else 0) * layout.penalised,
        proximal=(options.proximal or 0) + (gamma if options.noniid == "proximal" else 0),
        drift=None if momentum is None else momentum * beta / (1 - beta),
    )


def train(
    layout: Layout,
    rows: api.Rows,
    start: api.Array,
    steps: training.LocalTraining,
    rng: np.random.Generator,
    shares: api.Array | None = None,
) -> api.Array:
    network = layout.network(start)
    weights = steps.run(network, layout.link, _batches(layout, rows), layout.targets(rows), rng, shares)
    if not layout.is_valid(weights):
        raise api.Refusal("Training ran away to very large weights. Ask the coordinator for a lower learning_rate.")
    return weights


def _batches(layout: Layout, rows: api.Rows) -> training.Batch:
    if len(rows) * len(layout.inputs) <= MAX_DENSE_CELLS:
        return np.ascontiguousarray(api.modelling.build(layout.inputs, rows)).__getitem__
    from scipy import sparse

    design = sparse.vstack([sparse.csr_array(part) for _, part in layout.blank.designs(rows)], format="csr")
    return lambda batch: design[batch].toarray()


def _converged(
    layout: Layout,
    rows: api.Rows,
    precisions: api.Array,
    decay: float = 0.0,
    centre: api.Array | None = None,
    shares: api.Array | None = None,
) -> api.Array:
    """The penalised fit, with numbers standardised. It is pulled toward `centre`, or else toward zero."""
    if not len(rows):
        return layout.first_weights() if centre is None else centre
    design = _batches(layout, rows)
    sample = np.arange(0, len(rows), ceil(len(rows) * len(layout.inputs) / MAX_DENSE_CELLS))
    scaling = Scaling.of(layout, design(sample), None if shares is None else shares[sample])
    start = scaling.first_weights(layout) if centre is None else scaling.standardise(layout, centre)
    penalty = precisions / len(rows) + decay * layout.penalised
    origin = None if centre is None else start
    network, target = layout.network(start), layout.targets(rows)
    weights = training.fit(
        network, layout.link, lambda batch: scaling.apply(design(batch)), target, penalty, origin, shares
    )
    return scaling.restore(layout, weights)


def alone(layout: Layout, rows: api.Rows, rng: np.random.Generator) -> api.Array:
    """The model that has seen only these patients."""
    if layout.is_consensus:
        return fit_near(layout, rows, None)
    return train(layout, rows, layout.first_weights(), local_training(layout, rows), rng)


def fit_near(layout: Layout, rows: api.Rows, shared: api.Array | None, shares: api.Array | None = None) -> api.Array:
    """The fit to these patients, drawn lightly toward any shared model."""
    precisions = np.where(layout.penalised, OWN_PRECISION, OWN_INTERCEPT_PRECISION)
    return _converged(layout, rows, precisions, layout.options.weight_decay or 0, shared, shares)


def fine_tuned(layout: Layout, rows: api.Rows, shared: api.Array, rng: np.random.Generator) -> api.Array:
    """Under consensus: the site's own level of risk, and its own effects as far as its patients insist on them."""
    if not layout.is_consensus:
        return train(layout, rows, shared, local_training(layout, rows), rng)
    precisions = np.full(layout.size, FINE_TUNING_PRECISION)
    layout.blank.blocks(precisions)[-1][:, -1] = FINE_TUNING_INTERCEPT_PRECISION
    return _converged(layout, rows, precisions, centre=shared)


def pooled(layout: Layout, rows: api.Rows, rounds: int) -> api.Array:
    """A network that sites train gets as many epochs as all the rounds had. Any other model is fitted to the end."""
    options = layout.options
    if layout.hidden and not layout.is_consensus:
        steps = local_training(layout, rows)
        steps = replace(steps, epochs=steps.epochs * rounds, proximal=0.0)
        return train(layout, rows, layout.first_weights(), steps, np.random.default_rng(options.seed))
    return _converged(layout, rows, (options.ridge or 0) * layout.penalised, options.weight_decay or 0)
