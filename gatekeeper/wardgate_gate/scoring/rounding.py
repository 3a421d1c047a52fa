"""Rounding that a recipient cannot steer.

Plain rounding hides nothing from whoever chooses the model: they can put a figure on the edge between two steps, and
watch one patient tip it. So a figure is first moved by up to a step, by chance. The move has a triangular
distribution, which leaves the result unbiased and its variance the same wherever the figure lay. The chance comes
from the patients' secret keys and from the figure itself, so asking again gives the same answer.
"""

import hashlib
import math
import struct

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.scoring.figures import Figure
from wardgate_gate.scoring.sheets import Estimate, FigureName, Z

STEPS = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_ENOUGH_KEYS = 16
MOST_ERROR = 1.5  # in steps
# Past these, a figure says too little to be worth sending.
_COARSEST: dict[FigureName, float] = {
    "auc": 0.02,
    "brier": 0.02,
    "loss": 0.2,
    "mse": 0.2,
    "intercept": 0.2,
    "slope": 0.2,
}
_MOST_STEPS_A_PATIENT = 10  # with many more, a sum over a few patients could be read like the digits of a number


def steps_for(figure: Figure) -> list[float]:
    """The steps to which a figure may be rounded, finest first. A smaller part has coarser ones."""
    is_loss = figure.name in ("loss", "mse")
    finest = max(
        STEPS[0] if is_loss else 0.001,
        0.25 / figure.effects[0].shape[-1],
        *(np.abs(effect).max() / _MOST_STEPS_A_PATIENT for effect in figure.effects),
    )
    return [step for step in STEPS if finest <= step <= _COARSEST.get(figure.name, 0.05)]


def fingerprint(keys: Array, content: bytes) -> bytes:
    """It cannot be worked out away from the site, since the keys are secret."""
    return hashlib.sha256(keys[:_ENOUGH_KEYS].tobytes() + content).digest()


def round_by_chance(value: float, step: float, seed: bytes) -> float:
    first, second = struct.unpack_from("<2I", hashlib.sha256(seed + repr(step).encode()).digest())
    return round(round(value / step + (first - second) / 2**32) * step, 4)


def rounded(exact: Estimate, step: float, seed: bytes) -> Estimate:
    """The interval is rebuilt from its rounded margins, since its ends would be two more looks at the value.

    They are widened for the value's own rounding.
    """
    value = round_by_chance(exact.value, step, seed)
    if not exact.se:
        return Estimate(value=value, low=value, high=value, step=step)
    below, above = (
        math.hypot(max(round_by_chance(margin, step, seed + b"margin"), 0), Z * step / 2)
        for margin in (exact.value - exact.low, exact.high - exact.value)
    )
    # Where one end was cut short at 0 or 1, only the other margin tells the standard error.
    margin = max(below, above) if exact.low == 0 or exact.high == 1 else (below + above) / 2
    return Estimate(value=value, low=round(value - below, 4), high=round(value + above, 4), se=margin / Z, step=step)


def difference_of(main: Estimate, other: Estimate, paired: Estimate) -> Estimate:
    """The difference of two rounded AUCs, with the paired interval widened to cover their rounding."""
    value, slack = round(main.value - other.value, 4), MOST_ERROR * (main.step + other.step)
    below, above = (math.hypot(margin, slack) for margin in (paired.value - paired.low, paired.high - paired.value))
    low, high = round(value - below, 4), round(value + above, 4)
    return Estimate(value=value, low=low, high=high, se=(high - low) / (2 * Z), step=paired.step)
