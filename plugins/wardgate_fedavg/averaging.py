"""From the sites' weights to the round's model."""

from collections.abc import Mapping

import numpy as np

from wardgate import api
from wardgate_fedavg import consensus
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import Round

Sent = Mapping[str, api.WeightsOutput]


def fits(output: api.WeightsOutput, layout: Layout) -> bool:
    """Whether every array has the shape that the study fixes, and a believable size."""
    if not 0 < output.patients < 10**10:
        return False
    shapes = [
        [(one.weights.shape, one.bias.shape) for one in layers] for layers in (output.layers, layout.blank.layers)
    ]
    if shapes[0] != shapes[1] or len(output.learned) != len(layout.inputs) or not layout.holds(output.flat):
        return False
    if output.gradient is not None and not layout.holds(output.gradient / output.patients):
        return False
    if layout.options.algorithm != "consensus":
        return True
    curvature = output.curvature
    return output.gradient is not None and curvature is not None and curvature.fits(layout.outputs, len(layout.inputs))


def average(layout: Layout, before: api.Array, fresh: Sent, latest: Sent) -> Round:
    """Both weightings from the same replies. Consensus also uses what absent sites said when they last trained."""
    by_size = layout.options.weighting == "size"
    change = None
    if layout.options.algorithm == "consensus":
        sizes = np.array([output.patients for output in latest.values()])
        shares = [np.ones(len(sizes)), sizes.mean() / sizes]
        models, curvature = consensus.agree(layout, list(latest.values()), shares if by_size else shares[::-1])
        change = consensus.change(layout, curvature, before, models[0])
    else:
        sizes = np.array([output.patients for output in fresh.values()])
        weights = [output.flat for output in fresh.values()]
        models = [np.average(weights, axis=0, weights=sizes), np.mean(weights, axis=0)][:: 1 if by_size else -1]
        # A network's weights begin at random, and must not stay so for an input that nobody has learned.
        unlearned = ~np.any([output.learned for output in latest.values()], axis=0)
        for model in models:
            layout.blank.blocks(model)[0][:, :-1][:, unlearned] = 0
    gradients = sum(output.gradient is not None for output in fresh.values())
    return Round(sites=tuple(fresh), weights=models[0], reweighted=models[1], change=change, gradients=gradients)


def next_momentum(layout: Layout, momentum: api.Array | None, before: api.Array, fresh: Sent) -> api.Array | None:
    """Mime Lite's m ← βm + (1 − β)·(the mean gradient at the round's first weights), from the sites that sent one."""
    options = layout.options
    sent = [(output.gradient, output.patients) for output in fresh.values() if output.gradient is not None]
    if options.momentum is None or (not sent and momentum is None):
        return None
    carried = 0 if momentum is None else options.momentum * momentum
    if not sent:
        return np.asarray(carried)
    shares = [patients if options.weighting == "size" else 1 for _, patients in sent]
    mean = np.average([gradient / patients for gradient, patients in sent], axis=0, weights=shares)
    return carried + (1 - options.momentum) * (mean + (options.weight_decay or 0) * layout.penalised * before)
