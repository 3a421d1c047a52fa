"""Which predictors a model leans on, from its trees and terms alone: they hold no counts or gains."""

import numpy as np

from wardgate import api
from wardgate.api import specialised

_CODES = 256  # a cut is one byte


def importance(model: specialised.Blend, design: api.Design) -> dict[str, float]:
    """Each predictor's share of the differences in log-odds that the splits make, largest first.

    Splits of the same predictor at the same cut are added with their signs, so that the sites' noise cancels.
    A split one level down concerns only some of the patients, and counts half as much.
    """
    effects: dict[str, api.Array] = {}
    for weight, member in zip(model.weights, model.members, strict=True):
        if isinstance(member, api.Network):
            _add_terms(effects, member, weight, design)
        elif isinstance(member, specialised.Forest):
            _add_splits(effects, member, weight)
    sizes = {name: float(np.abs(by_cut).sum()) for name, by_cut in sorted(effects.items())}
    total = sum(sizes.values()) or 1
    return {name: round(size / total, 6) for name, size in sorted(sizes.items(), key=lambda item: -item[1])}


def _add_splits(effects: dict[str, api.Array], forest: specialised.Forest, weight: float) -> None:
    value, by_cut = forest.value.copy(), np.zeros((len(forest.features), _CODES))
    for depth, splits in reversed(list(enumerate(forest.levels()))):
        left, right = value[forest.left[splits]], value[forest.left[splits] + 1]
        value[splits] = (left + right) / 2
        np.add.at(by_cut, (forest.feature[splits], forest.cut[splits]), weight * (right - left) / 2**depth)
    for name, differences in zip(forest.features, by_cut, strict=True):
        effects[name] = effects.get(name, 0) + differences


def _add_terms(effects: dict[str, api.Array], terms: api.Network, weight: float, design: api.Design) -> None:
    """As the splits that would make the same differences. A number's line counts over four of its scales."""
    by_code: dict[str, api.Array] = {}
    for term, value in zip(terms.inputs, weight * terms.layers[0].weights[0], strict=True):
        assert isinstance(term, api.Value | api.Level)
        variable = design.variables[term.variable]
        values = by_code.setdefault(term.variable, np.zeros(variable.missing_code))
        if isinstance(term, api.Value) and isinstance(variable, api.Number):
            middles = np.convolve(variable.edges, [0.5, 0.5], "valid")
            origin, spread = term.units(variable)
            values += value * np.clip((middles - origin) / spread, -2, 2)
        elif isinstance(term, api.Level) and isinstance(variable, api.Category) and term.level:
            values[variable.levels.index(term.level)] = value
    for name, values in by_code.items():
        variable, by_cut = design.variables[name], effects.setdefault(name, np.zeros(_CODES))
        if isinstance(variable, api.Number) or variable.ordered:
            by_cut[1 : len(values)] += np.diff(values)
        else:
            by_cut[: len(values)] -= values - np.median(values)
