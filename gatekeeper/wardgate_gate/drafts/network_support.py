"""Which of a network's weights rest on enough patients to be learned. All others must stay as they came.

A weight moves by a sum over the patients that its input and its unit respond to. So these must be many,
and no combination of such sums may come down to a few.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.drafts.base import is_thin
from wardgate_gate.drafts.isolation import ALL_OF_IT, MOST_OF_PATIENT, in_exposed_handful, span
from wardgate_gate.drafts.moments import spread_is_shared
from wardgate_gate.drafts.network_sample import Response, Sample, near_twins
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.columns import Level

THIN_INPUT = Rule("thin-input", "held", "a weight was learned from too few patients")
THIN_UNIT = Rule("thin-unit", "held", "a hidden unit responds to too few patients")


def _singled_out(sample: Sample, inputs: Array) -> Array | None:
    """Flags for a few patients who carry some combination of these inputs and the intercept."""
    k, design = sample.k, sample.design
    flags = design[:, inputs & sample.is_indicator] > 0
    if (twins := np.argwhere(near_twins(flags, flags, k))).size:
        return flags[:, twins[0, 0]] * 1.0 - flags[:, twins[0, 1]]
    for name in sample.categories(inputs):
        levels = [isinstance(column, Level) and column.variable == name for column in sample.inputs]
        if is_thin(np.count_nonzero(rest := ~design[:, inputs & levels].any(axis=1)), k):
            return np.asarray(rest)
    basis = span(np.column_stack([np.ones(len(sample)), design[:, inputs]]))
    leverage = np.einsum("ij,ij->i", basis, basis)
    if leverage.max() > MOST_OF_PATIENT:
        return np.arange(len(sample)) == leverage.argmax()
    handful = in_exposed_handful(basis, sample.rows, k)
    return handful if handful.any() else None


def _spread(sample: Sample, position: int) -> list[Finding]:
    name = " by ".join(sorted(sample.inputs[position].uses))
    return spread_is_shared(sample.rows, sample.design[:, position], name, sample.k)


def learnable_inputs(sample: Sample) -> Array:
    """Flags for as many inputs as can pass together."""
    inputs = np.count_nonzero(sample.design, axis=0) >= sample.k
    inputs[inputs] = [not _spread(sample, int(position)) for position in np.flatnonzero(inputs)]
    while inputs.any() and (exposed := _singled_out(sample, inputs)) is not None:
        centred = sample.design[:, inputs] - sample.design[:, inputs].mean(axis=0)
        gram = centred.T @ centred
        combination = np.linalg.lstsq(gram, centred.T @ exposed, rcond=1e-10)[0]
        blame = np.abs(combination) * np.sqrt(np.diag(gram))
        # Where inputs all but repeat one another, sites that kept different ones would pull them apart without end.
        exact = np.var(centred @ combination) > ALL_OF_IT * np.var(exposed)
        inputs[inputs] = blame < blame.max() * (0.5 if exact else 1)
    return inputs


def inputs_are_supported(sample: Sample, inputs: Array) -> list[Finding]:
    counts = np.count_nonzero(sample.design, axis=0)
    numbers = np.flatnonzero(inputs & ~sample.is_indicator)
    return THIN_INPUT.check(
        (inputs & ((counts < sample.k) | sample.is_indicator & is_thin(len(sample) - counts, sample.k))).any()
        or _singled_out(sample, inputs) is not None,
        f"One of the model's numbers, or the difference between two, was learned from fewer than {sample.k} patients "
        "or mostly from one, such as those with a rare diagnosis. It would tell their outcomes.",
        "Hold this back, or ask the coordinator to drop or merge the rare predictor.",
    ) + [finding for position in numbers for finding in _spread(sample, int(position))]


def _sound_units(active: Array, among: Array, k: int) -> Array:
    """Units that respond to k patients or more, and differ by none or by k or more from everyone and each other."""
    counts = active.sum(axis=0)
    sound = among & (counts >= k) & ~is_thin(len(active) - counts, k)
    return sound & ~np.triu(near_twins(active, active, k))[sound].any(axis=0)


def movable(start: Response, ends: Sequence[Response], inputs: Array, units: Sequence[Array] = ()) -> Array:
    """Flags in the order of `Network.flat`, for training that begins at `start` and may finish at any of `ends`.

    Only the flagged `inputs` are considered, and the flagged `units` of each hidden layer if these are given.
    """
    sample, k = start.sample, start.sample.k
    flags, sources = [], inputs
    for depth, active in enumerate(start.active):
        sound = units[depth] if units else np.ones(active.shape[1], bool)
        for response in (start, *ends):
            sound = _sound_units(response.active[depth], sound, k)
        support = active.T.astype(float) @ (start.signals[depth] != 0)
        enough = support >= k
        if depth == 0:
            enough &= ~(sample.is_indicator & is_thin(active.sum(axis=0)[:, None] - support, k))
        flags.append(np.column_stack([sound[:, None] & sources & enough, sound]).ravel())
        sources = sound
    return np.concatenate([*flags, np.tile(np.append(sources, True), start.network.shape[-1])])


def units_are_supported(start: Response, end: Response, moved: Array) -> list[Finding]:
    blocks = start.network.blocks(moved)
    units = [np.asarray(into.any(axis=1) | out[:, :-1].any(axis=0)) for into, out in pairwise(blocks)]
    return THIN_UNIT.check(
        (moved & ~movable(start, [end], np.ones(len(start.sample.inputs), bool), units)).any(),
        f"One part of the network (a hidden unit) learned from fewer than {start.sample.k} patients, or differs from "
        "another by so few. Its numbers would give away their records. A model can be built that way on purpose.",
        "Hold this back, and tell the coordinator.",
    )
