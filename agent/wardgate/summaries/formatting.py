"""Numbers and lists, written the same way in every table."""

import math
from collections.abc import Sequence

from wardgate.display import wording

NONE = "–"


def plain(value: float) -> float | None:
    """For results.json, which has no NaN. The last digits of a float would differ between machines."""
    return None if math.isnan(value) else float(f"{value:.10g}")


def count(value: float) -> str:
    return f"{value:,.0f}"


def fixed(value: float, decimals: int) -> str:
    """With a real minus sign, and no negative zero."""
    return f"{value:z,.{decimals}f}".replace("-", "−")


def decimals_for(spread: float, figures: int = 2) -> int:
    """The decimals that show a spread, such as an SD or a standard error, to some significant figures."""
    return max(0, figures - 1 - math.floor(math.log10(spread))) if spread > 0 else figures


def p_value(p: float) -> str:
    if p < 0.001:
        return "<0.001"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def listed(names: Sequence[str], most: int = 5) -> str:
    return wording.listed(names, most)
