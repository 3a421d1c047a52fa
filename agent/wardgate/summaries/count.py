"""A count of patients or visits, which may have noise, or be partly hidden."""

from dataclasses import dataclass
from operator import not_
from typing import Any

from pydantic import Field

from wardgate_gate.cohort.criteria import Part
from wardgate_gate.record import Record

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

    def text(self, out_of: int = 0, *, about: str = ABOUT) -> str:
        """With its percentage, given `out_of`. `about` goes before a count that has noise."""
        mark = about if self.variance else ""
        if self.n is None:
            if not self.at_least:
                return f"<{self.at_most + 1:,}"
            mark = AT_LEAST
        share = f" ({min(self.at_least / out_of, 1):.1%})" if out_of and self.at_least else ""
        return f"{mark}{self.at_least:,}{share}"


class FlowCount(Record):
    criterion: str = Field("", exclude_if=not_)  # that these patients fail
    n: int | None  # None is under k
    exact: bool

    def text(self, k: int, about: str = ABOUT) -> str:
        ends = (0, k - 1) if self.n is None else (self.n, self.n)
        return Count(*ends, variance=0 if self.exact else 1, is_of_visits=False).text(about=about)


class PatientFlow(Record):
    """The network's flow of patients. The report draws it from the key "flow" of an analysis's summary."""

    k: int
    extracted: FlowCount
    excluded: tuple[FlowCount, ...]  # by each criterion, in the order applied
    parts: dict[Part, FlowCount]  # those that the study has
