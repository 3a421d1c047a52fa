"""A mixed model's F as blocks with full noise: each patient's part clipped, and the most that it can then be."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.models.random_effects import PatientEffects
from wardgate_gate.protection.blocks import Block, Condition
from wardgate_gate.statistics.model_sums import ModelSums
from wardgate_gate.statistics.model_terms import Basis
from wardgate_gate.statistics.tables import size_of


def clipped_sums(patients: PatientEffects, contrast: Array, bounds: Array) -> Array:
    """F with the contrast's residuals as its last column, and no sum of their squares."""
    products, columns = patients.products, np.eye(len(bounds))[:-1]
    weights = 1 / (patients.squares(columns) / bounds[:-1, None] ** 2).max(axis=0, initial=1)
    plain = np.add.reduceat(products.design * (contrast @ products.design), products.rows.starts, axis=1)
    scores = plain - np.einsum("iam,im->am", products.zw, contrast @ patients.effects)
    limits = bounds[:, None] * bounds[-1]
    sums = patients.weighted_sums(weights)
    sums[-1] = sums[:, -1] = (scores * weights).clip(-limits, limits).sum(axis=1)
    sums[-1, -1] = 0
    return sums


def bounds_with_site(model: ModelSums, bounds: Array, site: Array) -> Array:
    """A patient's part is then of their columns less the site's predicted ones, which lie within the columns' range."""
    extremes = np.append(np.maximum(-model.low, model.high)[:-1], bounds[-1] / bounds[0])
    predicted = (bounds @ np.abs(site)).sum() * extremes
    if site[1:].any():
        return bounds + predicted
    # With an intercept alone, a column that is never negative and its prediction partly cancel.
    partly = np.where(model.low >= 0, np.hypot(bounds, predicted), bounds + predicted)
    return np.concatenate([bounds[:1], partly[1:-1], bounds[-1:] + predicted[-1:]])


def with_all_pairs(model: ModelSums) -> Basis:
    """Random effects link rows, so even two levels of one category have a product."""
    return model.basis.replace(pairs=np.array(list(combinations_with_replacement(range(len(model.terms)), 2))))


def pair_blocks(
    model: ModelSums,
    basis: Basis,
    sums: Array,
    bounds: Array,
    exact: Array | None = None,
    also_if: Sequence[Condition] = (),
) -> list[Block]:
    """One for each two terms. A patient's part is a positive matrix, so `bounds` on its diagonal bound the rest."""
    sample, blocks = model.sample, []
    names = [" × ".join([*term.factors, sample.spell(term.cell)]) for term in model.terms]
    needs = [None if exact is None else sample.conditions(term.cell, term.numbers) for term in model.terms]
    for (a, b), (rows, columns) in zip(basis.pairs.tolist(), basis.entries, strict=True):
        of_first, of_second = needs[a], needs[b]
        crossing = [] if exact is None else model.crossing_with_number(a, b)
        block = Block(
            name=f"sums: {names[a]} by {names[b]}",
            sums=sums[rows, columns],
            sensitivity=bounds[rows] * bounds[columns] * np.where(rows == columns, 1, 2) * math.sqrt(len(rows)),
            rests_on=[sample.count(model.terms[term].cell) for term in (a, b)],
            exact=None if exact is None or of_first is None or of_second is None else exact[rows, columns],
            exact_if=[*(of_first or ()), *(of_second or ()), *crossing, *also_if],
            grows_with=size_of(sample, model.cell_of(a, b)),
        )
        blocks.append(block)
    return blocks
