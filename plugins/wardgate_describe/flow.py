"""The network's flow of patients, from everyone in the extracts to those whom the table describes."""

from typing import Any

import numpy as np

from wardgate.api import Design, FlowOutput, Part, Record, Table

PARTS: dict[Part, str] = {
    "train": "Described here",
    "validation": "Set aside for validation",
    "test": "Set aside for testing",
}


class Count(Record):
    n: int | None  # None is under k
    exact: bool

    def text(self, k: int) -> str:
        if self.n is None:
            return f"<{k}"
        return f"{self.n:,}" if self.exact else f"≈{self.n:,}"


class PatientFlow(Record):
    k: int
    extracted: Count
    excluded: tuple[tuple[str, Count], ...]  # each criterion, in the order applied
    parts: dict[Part, Count]  # those that the study has

    @classmethod
    def of(cls, total: FlowOutput, design: Design) -> "PatientFlow":
        table, steps = total.table, len(total.criteria)
        counts = [
            Count(n=None if is_small else round(value), exact=exact and not is_small)
            for value, exact, is_small in zip(table.values.tolist(), table.exact.tolist(), total.small, strict=True)
        ]
        has_part = [any(design.has_part(site, part) for site in design.sites) for part in PARTS]
        used = np.array([True] * steps + has_part)
        everyone = round(table.values[used].sum())
        return cls(
            k=total.figures.k,
            extracted=Count(n=everyone if everyone >= total.figures.k else None, exact=bool(table.exact[used].all())),
            excluded=tuple(zip(total.criteria, counts, strict=False)),
            parts={part: count for part, count, has in zip(PARTS, counts[steps:], has_part, strict=True) if has},
        )

    @property
    def entry(self) -> dict[str, Any]:
        excluded = [{"criterion": criterion, **count.model_dump()} for criterion, count in self.excluded]
        return self.model_dump() | {"excluded": excluded}

    def tables(self) -> list[Table]:
        """None where everyone is described. It is detail, since the report draws the flow before Table 1."""
        if not self.excluded and len(self.parts) == 1:
            return []
        counts = [
            ("In the sites' extracts", self.extracted),
            *((f"Not eligible, which requires that {criterion}", count) for criterion, count in self.excluded),
            *((PARTS[part], count) for part, count in reversed(self.parts.items())),
        ]
        notes = ["A patient is counted under the first criterion that they fail."] if len(self.excluded) > 1 else []
        if not self.extracted.exact:
            notes.append(
                f"≈: has a little noise. <{self.k}: fewer than {self.k}, or a few more nearly all at one hospital."
            )
        rows = tuple((label, count.text(self.k)) for label, count in counts)
        return [
            Table(title="Flow of patients", columns=("", "Patients"), rows=rows, notes=tuple(notes), place="appendix")
        ]
