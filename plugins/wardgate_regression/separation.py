"""A large level in which the outcome almost never happens, or always does. Its coefficient has no finite estimate."""

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised

_NOISE_SDS = 3
_MIN_EXPECTED = 5  # times k: the events that a level must lack to count as large
_MAX_RATIO = 0.25  # of its events to those expected


def check_levels(design: api.Design, terms: modelling.Terms, model: specialised.Glm, sums: modelling.Sums) -> None:
    """From the first total. The other terms survive such a level, unless it is the largest or sites have intercepts."""
    if not sums.observed.values.size or not sums.observed.exact[0]:
        return
    size, observed = len(sums.columns), sums.observed
    change, weights = sums.change[:size, : len(terms.columns)], sums.information.values[0, :size]
    patients = weights / weights[0] * sums.rows
    outcomes = [observed.values, *([patients - observed.values] if model.family == "logistic" else [])]
    for (name, *others), positions in terms.positions.items():
        if others or not isinstance(category := design.variables[name], api.Category):
            continue
        indicators = np.column_stack([change[:, 0] - change[:, positions].sum(axis=1), change[:, positions]])
        for level, indicator in zip(category.levels, indicators.T, strict=True):
            doubt = _NOISE_SDS * np.sqrt(indicator**2 @ observed.variances)
            is_harmful = bool(doubt) and (model.site != "none" or bool(indicator[0]))
            for counts in outcomes if is_harmful else ():
                found, expected = indicator @ counts, indicator @ patients / sums.rows * counts[0]
                if found < min(sums.k + doubt, _MAX_RATIO * expected) and expected > _MIN_EXPECTED * sums.k + doubt:
                    raise api.Refusal(
                        f"Nearly all of the many patients with {design.label(name)} = {level} have the same "
                        f"{design.label(model.outcome)}, so the estimates grow without end (separation). Join that "
                        "level to another, or leave its patients out."
                    )
