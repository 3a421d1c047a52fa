"""Apply a model file to a table of patients."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from wardgate.display.spreadsheet import as_text
from wardgate.progress import Progress, silent
from wardgate.reading.converting import is_known
from wardgate.reading.deriving import cohort_values, complete
from wardgate.reading.matching import Matching
from wardgate.reading.problems import Problem, refuse_open
from wardgate.reading.request import Request
from wardgate.reading.scanning import Scan
from wardgate.reading.table import Table
from wardgate.study.model_file import ModelFile, load_model
from wardgate.system.files import write_file
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

ROWS_A_STEP = 20_000


def check_scoring(
    file: ModelFile, data: Path, *, matching: Matching | None = None, progress: Progress = silent
) -> list[Problem]:
    """Every problem and note that `predict` would find. Nothing is written."""
    return _read(file, data, matching, progress).log.problems


def _read(file: ModelFile, data: Path, matching: Matching | None, progress: Progress) -> Scan:
    """Notes the rows that are unlike any that the model learned from. One that lacks a needed value is dropped."""
    scan = Scan(data, Request(file.as_study().variables, matching or Matching(), identify=False), progress)
    complete(scan)
    predictor, scored = file.predictor, ~scan.dropped
    for name in sorted(predictor.uses & scan.values.keys()):
        spec, values = file.variables[name], scan.values[name]
        for level in predictor.unlearned.get(name, ()):
            rows = np.flatnonzero(scored & (values == getattr(spec, "levels", ()).index(level)))
            if len(rows):
                cause = f"Too few of the model's patients had this level of {name} for it to be learned"
                advice = "These rows are scored as if they had a common level, so treat their scores with caution."
                scan.log.add("unlearned", name, name, cause, advice).include_rows(scan.rows[rows], [level] * len(rows))
        lacking = scored & ~is_known(values, spec)
        if name in predictor.complete and lacking.any():
            cause = f"The model was fitted on patients who all had {name}, and it is missing"
            scan.report(scan.log.add("unscored", name, name, cause, "These rows are left blank."), lacking)
            scan.dropped[lacking] = True
    return scan


def predict(
    model: Path | ModelFile, data: Path, out: Path, *, matching: Matching | None = None, progress: Progress = silent
) -> list[Problem]:
    """One row out for each row in; a row that the analyst left out is blank. Gives the notes on the data."""
    refuse_overwriting(out, *(path for path in (data, model) if isinstance(path, Path)))
    file = load_model(model)[0] if isinstance(model, Path) else model
    scan = _read(file, data, matching, progress)
    refuse_open(scan.log.problems)
    scores = _scores(file, cohort_values(scan), len(scan.rows), progress)
    scores[scan.dropped] = np.nan
    write_file(out, _as_csv(file, _with_unread_rows(scores, scan.rows, scan.table)))
    return scan.log.problems


def refuse_overwriting(out: Path, *inputs: Path) -> None:
    for path in inputs:
        if out.exists() and path.exists() and out.samefile(path):
            raise Refusal(f"Writing {out} would overwrite {path.name}. Give the output another name.")


def _scores(file: ModelFile, values: Mapping[str, Array], size: int, progress: Progress) -> Array:
    steps = []
    for start in range(0, size, ROWS_A_STEP):
        progress("Predicting", start / size)
        step = {name: column[start : start + ROWS_A_STEP] for name, column in values.items()}
        steps.append(file.predict(step, min(ROWS_A_STEP, size - start)))
    return np.concatenate(steps)


def _with_unread_rows(scores: Array, rows: Array, table: Table) -> Array:
    """Blank rows for those that hold nothing or were broken, so that the others stay beside their patients."""
    inner = [row for row in table.blank_rows if row < rows[-1] or table.source.format not in ("text", "Excel")]
    spacers = table.source.spacers(inner) if inner else set()
    unread = sorted({*inner, *table.stray_rows, *(row for row, _ in table.source.broken)} - spacers)
    return np.insert(scores, np.searchsorted(rows, unread), np.nan, axis=0)


def _as_csv(file: ModelFile, scores: Array) -> bytes:
    outcome = file.predictor.outcome
    names = [f"p_{level}" for level in getattr(file.variables[outcome], "levels", ())] or [f"mean_{outcome}"]
    baseline = file.predictor.baseline
    if baseline:
        names.append(f"by_{baseline.time}")
        scores = np.column_stack([scores, np.where(np.isnan(scores[:, 0]), np.nan, baseline.by)])
    header, body = io.StringIO(), io.BytesIO()
    csv.writer(header, lineterminator="\n").writerow(map(as_text, names))
    # Excel needs the byte-order mark for any other letters, and some programs stumble over it.
    body.write(header.getvalue().encode("utf-8" if header.getvalue().isascii() else "utf-8-sig"))
    table = pa.table([pa.array(column, from_pandas=True) for column in scores.T], names)
    pyarrow.csv.write_csv(table, body, pyarrow.csv.WriteOptions(include_header=False))
    return body.getvalue()
