"""Rules for where a network gives away its gradient, which is an exact sum over patients.

That happens when the gradient is sent, when training took one step or barely moved, and, at the trained
weights, whenever training converged. The gate works all this out from the weights, whatever the options say.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.drafts.base import is_thin
from wardgate_gate.drafts.isolation import ALL_OF_IT, MOST_OF_GROUP, isolates_nobody, span
from wardgate_gate.drafts.moments import MOST_OF_TOP_TWO
from wardgate_gate.drafts.network_sample import Response, Sample, near_twins
from wardgate_gate.findings import Finding, Rule

NARROW_MODEL = Rule("narrow-model", "held", "the model makes a few of the site's patients count for nearly everything")
EXACT_SUM = Rule("exact-sum", "held", "the update could be solved for a count of too few patients")
_ASK = "Hold this back. If it happens again, ask the coordinator why the model or its options are like this."


def _carried_by(count: int, sizes: Array, share: float) -> bool:
    return bool(sizes.any() and np.partition(sizes, -count)[-count:].sum() >= share * sizes.sum())


def weighs_many(response: Response) -> list[Finding]:
    """Saturated or extreme weights silence most patients, and leave the update to the rest."""
    k, variance = response.sample.k, response.variance.sum(axis=1)
    return NARROW_MODEL.check(
        np.count_nonzero(variance > 1e-4) < k
        or _carried_by(k - 1, variance, MOST_OF_GROUP)
        or _carried_by(2, (response.residual**2).sum(axis=1), MOST_OF_TOP_TWO),
        f"This model is certain or exact about all but fewer than {k} patients, so the weights would be "
        "mostly their records. A model can be built that way on purpose.",
        _ASK,
    )


def is_one_step(start: Response, update: Array, known: Sequence[Array]) -> bool:
    """Whether the update, with what the coordinator knows, gives the gradient at the start to the nearest count."""
    moved = update != 0
    gradient = start.gradient[moved]
    if not gradient.any():
        return False
    basis = span(np.column_stack([update, *known])[moved])
    error = gradient - basis @ (basis.T @ gradient)
    return bool(np.linalg.norm(error) < 0.2 * np.linalg.norm(gradient) and np.median(np.abs(error)) < 0.25)


def _partitions(sample: Sample, inputs: Array) -> list[Array]:
    """The patients' codes by each learned category, and by each other input that takes two values."""
    categories = sample.categories(inputs)
    codes = [sample.rows.codes(name).astype(np.intp) for name in categories]
    for position in np.flatnonzero(inputs).tolist():
        column = sample.design[:, position]
        if not sample.inputs[position].uses <= set(categories):
            highest = column == column.max()
            codes += [highest.astype(np.intp)] if (highest | (column == column.min())).all() else []
    return codes


def _has_thin_pair(pairs: Iterable[Sequence[Array]], k: int) -> bool:
    return any(is_thin(np.bincount(one * (other.max() + 1) + other), k).any() for one, other in pairs)


def _gives_thin_count(response: Response, inputs: Array, units: Array | None, *, chosen: bool) -> bool:
    """A level's gradient is its summed risks less its events. Where its risks are alike, the events follow.

    The coordinator knows a start that it has `chosen` beforehand, so that must leave half a count of doubt.
    A trained model is only held where a level's risks are all but equal, which makes it a table.
    """
    sample = response.sample
    if (classes := sample.classes) is None:
        return False
    everyone, partitions = np.ones(len(sample), bool), _partitions(sample, inputs)
    for members in (everyone, *(() if units is None else units.T)):
        for codes in (np.zeros(len(sample), np.intp), *partitions):
            sizes = np.bincount(group := codes[members])
            for output, risks in enumerate(response.mean[members].T):
                events = np.bincount(group, classes[members] == output + (sample.link == "logit"))
                if (thin := is_thin(events, sample.k) | is_thin(sizes - events, sample.k)).any():
                    mean = np.bincount(group, risks) / np.maximum(sizes, 1)
                    doubt = np.sqrt(np.bincount(group, (risks - mean[group]) ** 2))
                    least = 0.5 if chosen else np.clip(0.05 * mean * (1 - mean) * np.sqrt(sizes), 0.01, 0.25)
                    if (thin & (doubt < least)).any():
                        return True
    return False


def _differ_narrowly(one: Response, other: Response, inputs: Array) -> bool:
    """Two gradients can be subtracted. What remains is a sum over the patients whom the models treat differently."""
    sample, k = one.sample, one.sample.k
    change = ((one.mean - other.mean) ** 2).sum(axis=1)
    if _carried_by(2, change, MOST_OF_TOP_TWO) or _carried_by(k - 1, change, ALL_OF_IT):
        return True
    if any(near_twins(mine, theirs, k).any() for mine in one.active for theirs in other.active):
        return True
    # A change that follows one category alone counts that category's patients in the levels of every other.
    partitions = _partitions(sample, inputs)
    shift = (one.signals[-1] - other.signals[-1]).T
    for codes in partitions:
        sizes = np.maximum(np.bincount(codes), 1)
        rest = sum(np.var(column - (np.bincount(codes, column) / sizes)[codes]) for column in shift)
        if rest < 0.01 * shift.var(axis=1).sum() and _has_thin_pair([(codes, each) for each in partitions], k):
            return True
    return False


def sums_are_safe(
    response: Response, moved: Array, earlier: Sequence[Response], *, chosen: bool, exact: bool
) -> list[Finding]:
    """For the gradient of the moved weights. `earlier` is where this model's gradients were given away before.

    It is `exact` where it is sent or plainly follows, and `chosen` where the coordinator picked the weights.
    """
    sample, first = response.sample, response.network.blocks(moved)[0]
    inputs = np.asarray(first[:, :-1].any(axis=0))
    active = response.active[0][:, first.any(axis=1)] if chosen and response.active else None
    broken = _gives_thin_count(response, inputs, active, chosen=chosen)
    if exact:
        broken = broken or any(_differ_narrowly(response, other, inputs) for other in earlier)
    if exact and sample.link == "identity" and 2 * len(earlier) >= inputs.sum() - 1:
        # A linear model's gradients are X′Xw − X′y, so enough of them can be solved for X′X.
        broken = broken or _has_thin_pair(combinations(_partitions(sample, inputs), 2), sample.k)
    findings = EXACT_SUM.check(
        broken,
        "These weights amount to exact sums over patients. Alone, or beside those sent before, they could be "
        f"solved for a group of fewer than {sample.k}, such as the patients of one level who had the outcome.",
        _ASK,
    )
    if active is not None and not findings:
        findings += isolates_nobody(span(unit_sums(response, moved)), sample.rows, sample.k)
    return findings


def unit_sums(response: Response, moved: Array) -> Array:
    """A first-layer weight's gradient sums its input over the patients whom its unit responds to."""
    columns = np.column_stack([response.sample.design, np.ones(len(response.sample))])
    units, sources = np.nonzero(response.network.blocks(moved)[0])
    return np.column_stack([columns[:, -1], response.active[0][:, units] * columns[:, sources]])
