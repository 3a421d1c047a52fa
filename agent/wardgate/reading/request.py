"""What to take from a file, and in which of its columns to find it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from wardgate.reading import redcap
from wardgate.reading.matching import Matching
from wardgate.reading.meanings import Meanings
from wardgate.reading.problems import ProblemLog
from wardgate.reading.table import Table
from wardgate.study.design import suggestion
from wardgate.study.spelling import plain, shown
from wardgate.study.variables import Spec


@dataclass(frozen=True)
class Request:
    variables: Mapping[str, Spec]
    matching: Matching
    patient: str | None = None  # the study's name for the column
    site: str | None = None
    identify: bool = True  # whether it matters who each row is
    counts: Collection[str] = ()  # variables that are whole numbers

    def column(self, name: str) -> str:
        return self.matching.match(name).column or self.variables[name].column or name

    @property
    def patient_column(self) -> str | None:
        return (self.matching.patient or self.patient) if self.identify else None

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
        if not self.patient_column:
            return []
        found, record = table.find(self.patient_column), redcap.record_column(table.columns)
        if not found and not self.matching.patient and redcap.is_labelled(table.columns) and record >= 0:
            return [record]
        return found

    def meanings(self, table: Table, name: str, column: str) -> Meanings:
        labels, worded = table.source.labels.get(column, {}), redcap.is_labelled(table.columns)
        return Meanings(name, self.variables[name], self.matching.match(name), labels, worded)


class Positions:
    """Where the requested columns are. One that is missing is logged, and is −1, or is not among the `variables`."""

    def __init__(self, request: Request, table: Table, log: ProblemLog) -> None:
        self._table, self._log = table, log
        self.patient = self.site = -1
        self.variables: dict[str, int] = {}
        found = request.find_patient(table)
        if request.patient_column and (found or not request.matching.one_row_each):
            advice = "Name the column that identifies a patient, or affirm that each row is another person."
            self.patient = self._only(found, request.patient_column, "", advice, patient=None, one_row_each=None)
        if request.site:
            self.site = self._only(table.find(request.site), request.site, "", "Name the site's column.", site=None)
        advice = "Name its column, or say that the site does not record it."
        for name in request.read:
            if request.matching.match(name).absent:
                continue
            at = self._only(request.find(table, name), request.column(name), name, advice, column=None, absent=None)
            if at == self.patient >= 0:
                cause = f"Column {shown(table.columns[at])} identifies a patient, so it cannot be read as {name}."
                log.add("identifier-variable", name, table.columns[at], cause, advice, column=None, absent=None)
            elif at >= 0:
                self.variables[name] = at

    def _only(self, found: list[int], wanted: str, variable: str, advice: str, /, **settings: str | None) -> int:
        if len(found) == 1:
            return found[0]
        if found:
            cause = f"{self._table.name} has {len(found)} columns named {shown(self._table.columns[found[0]])}."
            advice, settings = "Rename or remove all but one.", {}
        else:
            purpose = "" if variable in ("", wanted) else f" for {variable}"
            others = [heading[:60] for heading in self._table.columns if heading]
            cause = f"{self._table.name} has no column {shown(wanted)}{purpose}. {suggestion(wanted, others)}"
        self._log.add("missing-column", variable, wanted, cause, advice, **settings)
        return -1
