"""Small networks and their drafts, for tests of the gate."""

from itertools import pairwise

import numpy as np

from tests.support.cohorts import roomy_slot
from wardgate_gate.models.network import Layer, Network


def network_of(inputs, hidden=(), outputs=1, rng=None):
    """With zero weights, or random ones."""
    draw = np.zeros if rng is None else lambda size: rng.normal(0, 0.5, size)
    widths = pairwise((len(inputs), *hidden, outputs))
    return Network(inputs=inputs, layers=tuple(Layer(weights=draw((n, m)), bias=draw(n)) for m, n in widths))


def slot_for(draft):
    return roomy_slot(draft, shape=(draft.network if draft.kind == "gradients" else draft.trained).shape)
