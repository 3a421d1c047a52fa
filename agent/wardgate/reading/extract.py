"""Read an extract into the study's variables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wardgate.progress import Progress, silent
from wardgate.study.schema import CategorySpec, Study, VariableSpec
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal
from wardgate_gate.record import digest


def _plain(value: object) -> str:
    text = str(value).strip().casefold()
    try:
        return f"{float(text):.15g}"
    except ValueError:
        return text


def patient_hash_of(text: str) -> int:
    return int(digest(text.strip().encode())[:16], 16)


def load(path: Path) -> Any:
    import pandas as pd

    return pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns=lambda name: name.strip().casefold())


def _column(table: Any, name: str) -> Any:
    if name.casefold() not in table:
        raise Refusal(f"The file has no column {name!r}. Add it to the export.")
    return table[name.casefold()]


def read_values(table: Any, variables: Mapping[str, VariableSpec]) -> dict[str, Array]:
    values = {}
    for name, spec in variables.items():
        index, texts = _column(table, spec.column or name).factorize()
        missing, found = {"", *map(_plain, spec.missing)}, list[float]()
        for at, text in enumerate(texts):
            try:
                if isinstance(spec, CategorySpec):
                    codes = {_plain(k): spec.levels.index(v) for k, v in spec.codes.items()}
                    codes = dict.fromkeys(missing, spec.missing_code) | codes
                    found.append(({_plain(v): i for i, v in enumerate(spec.levels)} | codes)[_plain(text)])
                else:
                    found.append(np.nan if _plain(text) in missing else float(text))
                    if found[-1] < spec.range[0] or found[-1] > spec.range[1]:
                        raise ValueError(text)
            except (KeyError, ValueError):
                where = f"Column {spec.column or name!r} holds {text!r} in row {np.argmax(index == at) + 2}"
                raise Refusal(f"{where}, which {name} does not allow. Correct the export.") from None
        values[name] = np.array(found, np.uint8 if isinstance(spec, CategorySpec) else float)[index]
    return values


def _extract(table: Any, study: Study, values: dict[str, Array]) -> Extract:
    rows = table[sorted(table.columns)].map(_plain).agg("\0".join, axis=1)
    rows += rows.groupby(rows).cumcount().astype(str)
    patients = _column(table, study.patient) if study.patient else None
    return Extract(
        variables=study.gate_variables(),
        values={name: column[table.index] for name, column in values.items()},
        sources={name: (spec.column or name).casefold() for name, spec in study.variables.items()},
        row_hash=np.array([patient_hash_of(row) for row in rows], np.uint64),
        patient_hash=None if patients is None else np.array([patient_hash_of(p) for p in patients], np.uint64),
        position=table.index.to_numpy(),
    )


def read_extract(path: Path, study: Study, *, matching: None = None, progress: Progress = silent) -> Extract:
    table = load(path)
    return _extract(table, study, read_values(table, study.variables))


def read_by_site(path: Path, study: Study, site_column: str, *, progress: Progress = silent) -> dict[str, Extract]:
    table = load(path)
    values = read_values(table, study.variables)
    return {site: _extract(rows, study, values) for site, rows in table.groupby(_column(table, site_column))}
