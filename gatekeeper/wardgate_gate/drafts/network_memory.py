"""Whether a network holds its patients themselves, as copies or by heart."""

from dataclasses import replace

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.drafts.base import TELL_AUTHOR, Context
from wardgate_gate.drafts.fitted import fits_loosely, not_memorised
from wardgate_gate.drafts.network_sample import Response, Sample
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.variables import MOST_CODES, Number

COPIED = Rule("copied-values", "blocked", "the weights are copies of patients' values")
KNOWS_ITS_OWN = Rule("knows-its-own", "passes", "the model fits its own patients better than others")
FEWEST_COPIES = 5


def _copied_values(sample: Sample, weights: Array) -> int:
    """Trained weights never equal a patient's value, or a level's code, to nine figures by chance."""
    weights = np.sort(weights[weights != 0])
    if not weights.size:
        return 0
    numbers = [v for name, v in sample.rows.values.items() if isinstance(sample.rows.variables[name], Number)]
    slack = 1e-9 * np.abs(weights)
    copied = np.zeros(len(weights), bool)
    for values in (np.arange(MOST_CODES + 1), *numbers, *sample.design.T[~sample.is_indicator], *sample.target.T):
        ordered = np.sort(values)
        copied |= np.searchsorted(ordered, weights - slack) < np.searchsorted(ordered, weights + slack, "right")
    return int(copied.sum())


def _copies_a_row(sample: Sample, unit: Array, moved: Array) -> bool:
    """Whether a unit's weights and bias are a multiple of one patient's inputs, more nearly than chance allows."""
    if moved.sum() < 3 or not (unit := unit * moved).any():
        return False
    design = sample.design
    lengths = np.einsum("ij,ij,j->i", design, design, moved[:-1].astype(float)) + moved[-1]
    along = (design @ unit[:-1] + unit[-1]) ** 2 / (unit @ unit)
    angle = np.clip((1e-7 / len(sample)) ** (1 / (moved.sum() - 1)), 1e-7, 1e-3)
    return bool(0 < np.count_nonzero(lengths - along < angle**2 * lengths) < sample.k)


def no_copies(start: Response, trained: Array) -> list[Finding]:
    """`trained` is in the order of `Network.flat`, before rounding."""
    sample, network = start.sample, start.network
    update = trained - network.flat
    moved = update != 0
    return COPIED.check(
        any(
            _copied_values(sample, weights[moved]) >= FEWEST_COPIES
            or any(
                _copies_a_row(sample, unit, its_moved)
                for unit, its_moved in zip(network.blocks(weights)[0], network.blocks(moved)[0], strict=True)
            )
            for weights in (trained, update)
        ),
        "These weights were not learned from many patients: they are copies of single patients' values.",
        TELL_AUTHOR,
    )


def not_by_heart(context: Context, end: Response) -> list[Finding]:
    sample = end.sample
    if sample.classes is not None:
        found = (not_memorised(context, *pair) for pair in zip(end.mean.T, sample.target.T > 0, strict=True))
        return next(filter(None, found), [])
    varies = np.ptp(end.mean) > 0 and np.ptp(sample.target) > 0
    return fits_loosely(context, np.corrcoef(end.mean[:, 0], sample.target[:, 0])[0, 1] ** 2 if varies else 0)


def seen_and_unseen(context: Context, end: Response) -> list[Finding]:
    """Only informs: at small sites this comparison raises too many false alarms to decide anything."""
    sample, parts = end.sample, context.cohort.parts
    held_out = [rows.having(sample.outcome).first for part, rows in parts.items() if part != "train"]
    if sum(map(len, held_out)) < sample.k:
        return []
    seen = end.losses
    unseen = np.concatenate(
        [Response(replace(sample, rows=rows, twins_tied=False), end.network).losses for rows in held_out]
    )
    error = np.sqrt(seen.var() / len(seen) + unseen.var() / len(unseen))
    return KNOWS_ITS_OWN.check(
        unseen.mean() > max(seen.mean() + 3 * error, 1.2 * seen.mean()),
        f"The model's error is {seen.mean():.2f} on the patients that it learned from, and {unseen.mean():.2f} on "
        "others. Such a gap can hint at who was in the training part. It also arises by chance at small sites.",
        "Nothing is required. If the gap is large in every exchange, ask the coordinator for a smaller model.",
    )
