"""What to take from a file, and in which of its columns to find it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from wardgate.reading import redcap
from wardgate.reading.matching import Matching
from wardgate.reading.meanings import Meanings
from wardgate.reading.table import Table
from wardgate.study.spelling import plain
from wardgate.study.variables import Spec


@dataclass(frozen=True)
class Request:
    variables: Mapping[str, Spec]
    matching: Matching
    patient: str | None = None  # the study's name for the column
    site: str | None = None
    hashed: bool = True  # whether it matters who each row is
    counts: Collection[str] = ()  # variables that are whole numbers

    def column(self, name: str) -> str:
        return self.matching.match(name).column or self.variables[name].column or name

    @property
    def patient_column(self) -> str | None:
        return (self.matching.patient or self.patient) if self.hashed else None

    @property
    def read(self) -> list[str]:
        """The variables that come straight from a column."""
        return [name for name, spec in self.variables.items() if not spec.inputs]

    def open(self, path: Path) -> Table:
        labels = [self.variables[name].description for name in self.read]
        wanted = [*map(self.column, self.read), *self.read, *labels, self.patient_column or "", self.site or ""]
        return Table(path, self.matching.layout, wanted)

    def find(self, table: Table, name: str) -> list[int]:
        """A variable's column: the analyst's, or else the study's, or else the one of its own name or description."""
        spec, found = self.variables[name], table.find(self.column(name))
        if found or self.matching.match(name).column:
            return found
        taken = {plain(self.column(other)) for other in self.read if other != name}
        unit = getattr(spec, "unit", "")
        others = [] if plain(name) in taken else [name, f"{self.column(name)} {unit}", f"{name} {unit}"]
        if spec.description and plain(spec.description) not in taken:  # a labelled export names its columns so
            others.append(spec.description)
        return next(filter(None, map(table.find, others)), [])

    def find_patient(self, table: Table) -> list[int]:
        found = table.find(self.patient_column) if self.patient_column else []
        if not found and self.patient_column and not self.matching.patient and redcap.is_labelled(table.columns):
            return [at] if (at := redcap.record_column(table.columns)) >= 0 else []
        return found

    def meanings(self, table: Table, name: str, column: str) -> Meanings:
        labels, worded = table.source.labels.get(column, {}), redcap.is_labelled(table.columns)
        return Meanings(name, self.variables[name], self.matching.match(name), labels, worded)
