"""Which predictors a model leans on, from the released trees alone: they hold no counts or gains."""

import numpy as np

from wardgate import api


def importance(model: api.Blend) -> dict[str, float]:
    """Each predictor's share of the differences in log-odds that the splits make, largest first.

    Splits of the same predictor at the same cut are added with their signs, so that the sites' noise cancels.
    A split one level down concerns only some of the patients, and counts half as much.
    """
    effects: dict[str, api.Array] = {}
    for weight, forest in zip(model.weights, model.members, strict=True):
        assert isinstance(forest, api.Forest)
        value, by_cut = forest.value.copy(), np.zeros((len(forest.features), 256))
        for depth, splits in reversed(list(enumerate(forest.levels()))):
            left, right = value[forest.left[splits]], value[forest.left[splits] + 1]
            value[splits] = (left + right) / 2
            np.add.at(by_cut, (forest.feature[splits], forest.cut[splits]), weight * (right - left) / 2**depth)
        for name, its in zip(forest.features, by_cut, strict=True):
            effects[name] = effects.get(name, 0) + its
    sizes = {name: float(np.abs(its).sum()) for name, its in sorted(effects.items())}
    total = sum(sizes.values()) or 1
    return {name: round(size / total, 6) for name, size in sorted(sizes.items(), key=lambda item: -item[1])}
