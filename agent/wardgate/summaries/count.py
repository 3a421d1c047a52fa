"""A count of patients or visits, which may have noise, or be partly hidden."""

from dataclasses import dataclass
from typing import Any

ABOUT, AT_LEAST = "≈", "≥"


@dataclass(frozen=True)
class Count:
    """The ends differ where some or all of it is hidden."""

    at_least: int
    at_most: int
    variance: float  # of the noise
    is_of_visits: bool  # what is hidden is then the visits of a few patients, which may be many

    @property
    def n(self) -> int | None:
        return self.at_least if self.at_least == self.at_most else None

    @property
    def is_exact(self) -> bool:
        return self.n is not None and not self.variance

    @property
    def entry(self) -> dict[str, Any]:
        """For results.json."""
        at_most = self.n if self.is_of_visits else self.at_most
        return {"n": self.n, "at_least": self.at_least, "at_most": at_most, "exact": self.is_exact}

    def text(self, out_of: int = 0, *, marked: bool = True) -> str:
        """With its percentage, given `out_of`. `marked` puts ≈ before a count that has noise."""
        mark = ABOUT if self.variance and marked else ""
        if self.n is None:
            if not self.at_least:
                return f"<{self.at_most + 1:,}"
            mark = AT_LEAST
        share = f" ({min(self.at_least / out_of, 1):.1%})" if out_of and self.at_least else ""
        return f"{mark}{self.at_least:,}{share}"
