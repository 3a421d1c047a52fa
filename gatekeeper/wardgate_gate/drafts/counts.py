"""Counts: a table or histogram on the study's levels and grid."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Integers
from wardgate_gate.cohort.frozen import Cohort, Unit
from wardgate_gate.cohort.merging import Groups
from wardgate_gate.drafts.base import Context, Draft, Output, blur, enough_patients
from wardgate_gate.drafts.cells import no_implied_cell, no_thin_cell
from wardgate_gate.findings import Finding


class CountsOutput(Output):
    """`groups` holds, for each variable, the codes behind each position along its axis."""

    kind: Literal["counts"] = "counts"
    variables: tuple[str, ...]
    unit: Unit
    groups: tuple[Groups, ...]
    labels: tuple[tuple[str, ...], ...]
    counts: Integers
    rounded: bool

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if self.counts.shape != tuple(map(len, self.groups)) or (self.counts < 0).any():
            raise ValueError("the counts do not fit their groups")
        return self

    def in_words(self) -> str:
        counted = "visits, rounded," if self.rounded else "patients"
        return f"The number of {counted} in each of {self.counts.size} groups of {' by '.join(self.variables)}."


class Counts(Draft):
    """Patients are counted at their first row. Rows are rounded, since patients less visits is who missed one."""

    kind: Literal["counts"] = "counts"
    variables: Annotated[tuple[str, ...], Field(min_length=1, max_length=2)]
    unit: Unit = "patients"

    @property
    def uses(self) -> frozenset[str]:
        return frozenset(self.variables)

    def tables(self, cohort: Cohort) -> set[frozenset[str]]:
        return {self.uses} if len(self.uses) == 2 else set()

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        cohort, k = context.cohort, context.k
        rows = cohort.rows(self.unit)
        if too_few := enough_patients(rows, k):
            return None, too_few
        groups = tuple(cohort.groups(name, self.unit) for name in self.variables)
        shape, size = tuple(map(len, groups)), int(np.prod([len(axis) for axis in groups]))
        cells = np.ravel_multi_index([cohort.cells(name, self.unit) for name in self.variables], shape)
        counts = rows.tally(cells, size)
        findings = no_thin_cell(counts, self.variables, k) + no_implied_cell(context, self.tables(cohort))
        if rounded := rows.patients < len(rows):
            counts = np.array([blur(count, k) for count in np.bincount(cells, minlength=size)])
        labels = tuple(
            tuple(map(cohort.variables[name].label, axis)) for name, axis in zip(self.variables, groups, strict=True)
        )
        output = CountsOutput(
            variables=self.variables,
            unit=self.unit,
            groups=groups,
            labels=labels,
            counts=counts.reshape(shape),
            rounded=rounded,
        )
        return output, findings
